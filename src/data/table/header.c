/* Telling a table's titles, header and data apart. */
#include "base/integer.h"
#include "data/encoding.h"
#include "data/images/list.h"
#include "data/table/layout.h"
#include "features/cell.h"

#include <math.h>

enum {
    MOST_LEADING_ROWS = 100,
    MOST_STUDIED_CELLS = 100,
    FEWEST_NAMED_ROWS = 3,
    SPACES_IN_SENTENCE = 3,
    LONGEST_USUAL_NAME = 30
};

/* What counts toward a header's fitness, above its distinct cells. */
enum {
    UNCOMMENTED = 1 << 10,
    FITTING = 1 << 11,
    KNOWN = 1 << 12
};

/* What a row has, set against the columns. */
typedef struct traits {
    int64_t numbers, words; /* in numeric columns */
    int64_t fractions;      /* among those numbers */
    int64_t spoilt;         /* among those words, such as 5cm */
    int64_t texts;          /* in the other columns */
    int64_t recurring;      /* those that a row of data has too */

    bool counts_up; /* its numbers go up by one, as years or pandas' names do */
} traits;

static bool recurs(const keel_sample *sample, int64_t row, int64_t column) {
    const char *cell = keel_sample_cell(sample, row, column);
    for (int64_t other = row + 1; other < sample->rows.count; other++) {
        if (strcmp(keel_sample_cell(sample, other, column), cell) != 0)
            continue;
        /* A header that comes again is no sign of data. */
        for (int64_t i = 0; i < sample->width; i++)
            if (strcmp(keel_sample_cell(sample, other, i), keel_sample_cell(sample, row, i)) != 0)
                return true;
    }
    return false;
}

static traits study(const keel_layout *layout, int64_t row) {
    const keel_sample *sample = &layout->sample;
    traits found = {.counts_up = true};
    double last = 0;
    for (int64_t column = 0; column < sample->rows.items[row].count; column++) {
        const char *cell = keel_sample_cell(sample, row, column);
        bool is_numeric = layout->columns[column].is_numeric;
        double value = keel_any_number(keel_span_of(cell));
        if (!isnan(value) && is_numeric) {
            found.counts_up &= found.numbers++ == 0 || value == last + 1;
            found.fractions += value != floor(value);
            last = value;
        } else if (isnan(value) && keel_cell_absence(keel_span_of(cell)) == KEEL_PRESENT) {
            found.words += is_numeric;
            found.spoilt += is_numeric && (unsigned)(*cell - '0') < 10;
            found.texts += !is_numeric;
            found.recurring += !is_numeric && recurs(sample, row, column);
        }
    }
    found.counts_up &= found.numbers >= 3 && found.fractions == 0;
    return found;
}

/* A few cells are enough to tell, and a wide table has thousands. */
static int64_t studied_cells(const keel_layout *layout, int64_t row) {
    return keel_smaller(layout->sample.rows.items[row].count, MOST_STUDIED_CELLS);
}

/* Whether the row has most of a model's names, or the target's name. A number in --target is more
 * likely a column's position. */
static bool has_known_names(const keel_layout *layout, const keel_layout_hints *hints,
                            int64_t row) {
    int64_t known = 0, filled = 0;
    for (int64_t column = 0; column < studied_cells(layout, row); column++) {
        const char *cell = keel_sample_cell(&layout->sample, row, column);
        filled += *cell != '\0';
        known += (hints->has_model || !keel_is_number(cell)) &&
                 keel_find_name(hints->names, hints->name_count, cell) >= 0 &&
                 (hints->has_model || !recurs(&layout->sample, row, column));
    }
    return 2 * known > keel_smaller(filled, hints->name_count) &&
           (filled > 1 || layout->width <= 2);
}

static bool spans_table(const keel_layout *layout, int64_t row) {
    const keel_sample_row *cells = &layout->sample.rows.items[row];
    bool lacks_only_first = cells->filled == 1 && cells->reach == 2 && layout->width == 2;
    return 2 * cells->filled > layout->width || lacks_only_first;
}

static bool has_numeric_column(const keel_layout *layout) {
    for (int64_t column = 0; column < layout->width; column++)
        if (layout->columns[column].is_numeric)
            return true;
    return false;
}

static bool reads_like_sentence(const char *cell) {
    int64_t spaces = 0;
    for (const char *at = cell; (at = strchr(at, ' ')); at++)
        spaces++;
    return spaces >= SPACES_IN_SENTENCE || (spaces > 0 && strchr(".?!", cell[strlen(cell) - 1])) ||
           strlen(cell) > LONGEST_USUAL_NAME;
}

/* Texts do not recur, but the label beside one does. A survey's header may be a sentence too, so
 * that alone tells only where there is no other column. No header names a picture. */
static bool is_row_of_texts(const keel_layout *layout, int64_t row, const traits *found) {
    for (int64_t column = 0; column < studied_cells(layout, row); column++)
        if (keel_has_image_name(keel_sample_cell(&layout->sample, row, column)))
            return true;
    if (layout->width == 1)
        return reads_like_sentence(keel_sample_cell(&layout->sample, row, 0));
    bool has_phrase = false;
    for (int64_t column = 0; column < studied_cells(layout, row); column++) {
        const char *cell = keel_sample_cell(&layout->sample, row, column);
        has_phrase |= strchr(cell, ' ') || keel_count_ascii(keel_span_of(cell)) < strlen(cell);
    }
    return found->recurring > 0 && has_phrase;
}

static bool is_data(const keel_layout *layout, const keel_layout_hints *hints, int64_t row,
                    bool follows_header) {
    const keel_sample *sample = &layout->sample;
    const keel_sample_row *cells = &sample->rows.items[row];
    if (cells->count < layout->width || cells->reach > sample->width ||
        (!follows_header && has_known_names(layout, hints, row)))
        return false;
    traits found = study(layout, row);
    bool only_words = !has_numeric_column(layout);
    if (found.numbers == 0 && found.words > 0)
        return follows_header && found.spoilt == found.words;
    /* Where a model's first row has gaps for all its numbers, no word says that it is a header. */
    if (hints->owes_rows && !follows_header && found.numbers + found.texts == 0 &&
        spans_table(layout, row))
        return true;
    if (found.numbers == 0)
        return spans_table(layout, row) &&
               (2 * found.recurring > found.texts ||
                (hints->has_texts && is_row_of_texts(layout, row, &found)) ||
                (only_words && (follows_header || (hints->has_model && !hints->model_had_header))));
    if (follows_header || found.recurring > 0 || found.fractions > 0)
        return true;
    bool next_counts_up = row + 1 < sample->rows.count && study(layout, row + 1).counts_up;
    return found.words == 0 && (hints->has_model || !found.counts_up || next_counts_up);
}

static int64_t count_distinct(const keel_layout *layout, int64_t row) {
    int64_t distinct = 0;
    for (int64_t column = 0; column < studied_cells(layout, row); column++) {
        const char *cell = keel_sample_cell(&layout->sample, row, column);
        int64_t earlier = 0;
        while (strcmp(keel_sample_cell(&layout->sample, row, earlier), cell) != 0)
            earlier++;
        distinct += earlier == column && *cell;
    }
    return distinct;
}

/* Of the rows above the data, the header is the one that fits the table best. Rows of groups or of
 * units repeat themselves more than it does. */
static int64_t fitness(const keel_layout *layout, const keel_layout_hints *hints, int64_t row) {
    const keel_sample_row *cells = &layout->sample.rows.items[row];
    const char *first = keel_sample_cell(&layout->sample, row, 0);
    bool is_known = has_known_names(layout, hints, row),
         is_comment = first[0] == '#' && (first[1] == ' ' || !first[1]);
    bool fits = cells->count >= layout->width && cells->reach <= layout->sample.width;
    if ((!spans_table(layout, row) && !(is_known && fits)) ||
        (is_comment && !fits && cells->filled != layout->width + !first[1]))
        return 0;
    return is_known * KNOWN + fits * FITTING + !is_comment * UNCOMMENTED +
           count_distinct(layout, row);
}

/* Where each row is owed a prediction, a few dashes are gaps. */
static bool is_underline(const keel_sample *sample, const keel_layout_hints *hints, int64_t row) {
    size_t shortest = SIZE_MAX, longest = 0;
    for (int64_t column = 0; column < sample->rows.items[row].count; column++) {
        const char *cell = keel_sample_cell(sample, row, column);
        size_t length = strspn(cell, "-=+:");
        if (cell[length])
            return false;
        shortest = length < shortest ? length : shortest;
        longest = length > longest ? length : longest;
    }
    return !hints->owes_rows || longest > 2 || (shortest == 2 && sample->width > 1);
}

const char *keel_kind_in_model(const keel_layout *layout, const keel_layout_hints *hints,
                               int64_t column) {
    if (hints->model_had_header && layout->header_row >= 0) {
        int64_t own = keel_find_name(hints->names, hints->name_count,
                                     keel_sample_cell(&layout->sample, layout->header_row, column));
        return own >= 0 ? hints->kinds[own] : "";
    }
    int subset = keel_find_subset(hints, layout->sample.width);
    for (int64_t i = 0; subset >= 0 && i < hints->name_count; i++)
        if (keel_is_in_subset(hints->kinds[i], subset) && column-- == 0)
            return hints->kinds[i];
    return "";
}

/* Whether the row has a word where the model needs a number, or among numbers that it does not use.
 */
static bool has_misplaced_word(const keel_layout *layout, const keel_layout_hints *hints,
                               int64_t row) {
    for (int64_t column = 0; column < studied_cells(layout, row); column++) {
        const char *cell = keel_sample_cell(&layout->sample, row, column),
                   *kind = keel_kind_in_model(layout, hints, column);
        if (keel_cell_absence(keel_span_of(cell)) == KEEL_PRESENT && !keel_is_number(cell) &&
            (strcmp(kind, "number") == 0 ||
             (strcmp(kind, "category") != 0 && layout->columns[column].is_numeric)))
            return true;
    }
    return false;
}

/* A model that was trained without a header takes a row for one only if it cannot be data, or if it
 * stands over an index as pandas writes one. */
static bool header_may_be_data(const keel_layout *layout, const keel_layout_hints *hints) {
    const keel_sample *sample = &layout->sample;
    int64_t row = layout->header_row;
    if (!hints->owes_rows || hints->model_had_header || hints->header == KEEL_HEADER_YES ||
        has_known_names(layout, hints, row) || keel_find_subset(hints, sample->width) < 0)
        return false;
    bool has_index = !*keel_sample_cell(sample, row, 0) && row + 2 < sample->rows.count &&
                     strcmp(keel_sample_cell(sample, row + 1, 0), "0") == 0 &&
                     strcmp(keel_sample_cell(sample, row + 2, 0), "1") == 0;
    return !has_index && !has_misplaced_word(layout, hints, row);
}

/* A row under the header with no number but several words where numbers belong gives their units.
 * Any other is data, so that what is wrong with it gets reported. */
static void find_first_row(keel_layout *layout, const keel_layout_hints *hints, int64_t latest) {
    layout->first_row = layout->header_row + 1;
    if (layout->first_row + 1 < layout->sample.rows.count &&
        is_underline(&layout->sample, hints, layout->first_row))
        layout->first_row++;
    for (; layout->first_row < latest; layout->first_row++) {
        traits found = study(layout, layout->first_row);
        if (found.numbers > 0 || found.words < 2 ||
            (hints->owes_rows && !has_misplaced_word(layout, hints, layout->first_row)))
            break;
    }
}

/* Words that differ, or whole numbers that rise. */
static bool first_column_names_rows(const keel_layout *layout) {
    double last = 0;
    for (int64_t row = layout->first_row; row < layout->sample.rows.count; row++) {
        double value = keel_any_number(keel_span_of(keel_sample_cell(&layout->sample, row, 0)));
        if (isnan(value) ? recurs(&layout->sample, row, 0) : value <= last || value != floor(value))
            return false;
        last = isnan(value) ? last : value;
    }
    return layout->sample.rows.count - layout->first_row >= FEWEST_NAMED_ROWS;
}

static int find_shift(const keel_layout *layout) {
    const keel_sample_row *header = &layout->sample.rows.items[layout->header_row];
    if (header->reach == layout->width + 1 &&
        strcmp(keel_sample_cell(&layout->sample, layout->header_row, 0), "#") == 0)
        return 1;
    /* R's write.table gives the names of the rows no name. */
    return header->count == layout->width - 1 && first_column_names_rows(layout) ? -1 : 0;
}

/* Returns the first row of data, or the count of rows if none is found. A title may have a number
 * in it, so a row that is mostly empty starts the data only if no header follows. */
static int64_t walk_leading_rows(keel_layout *layout, const keel_layout_hints *hints,
                                 int64_t *best) {
    int64_t rows = layout->sample.rows.count, sparse = rows;
    for (int64_t row = 0; row < keel_smaller(rows, MOST_LEADING_ROWS); row++) {
        bool has_header = *best >= FITTING,
             looks_like_data = is_data(layout, hints, row, has_header);
        if (looks_like_data && (has_header || spans_table(layout, row)))
            return keel_smaller(row, sparse);
        int64_t score = looks_like_data ? 0 : fitness(layout, hints, row);
        sparse = looks_like_data ? keel_smaller(row, sparse) : score > *best ? rows : sparse;
        layout->header_row = score > *best ? row : layout->header_row;
        *best = keel_larger(score, *best);
    }
    return sparse;
}

int keel_find_header(keel_layout *layout, const keel_layout_hints *hints) {
    if (layout->sample.rows.items[0].line == KEEL_LINE_OF_KEYS) {
        layout->header_row = 0;
        layout->first_row = 1;
        return 0;
    }
    int64_t best = 0;
    layout->header_row = -1;
    int64_t data = walk_leading_rows(layout, hints, &best),
            start = data < layout->sample.rows.count ? data : 0;
    if (layout->header_row < 0 && hints->header == KEEL_HEADER_YES)
        layout->header_row = start;
    if (layout->header_row < 0 || hints->header == KEEL_HEADER_NO ||
        header_may_be_data(layout, hints)) {
        layout->first_row = best >= FITTING ? layout->header_row : start;
        layout->header_row = -1;
        return 0;
    }
    find_first_row(layout, hints, data);
    return find_shift(layout);
}
