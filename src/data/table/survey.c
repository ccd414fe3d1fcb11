#include "data/table/survey.h"

#include "base/ascii.h"
#include "data/messages.h"
#include "data/table/table.h"

enum {
    FEWEST_WORDS_OF_PROSE = 3,
    MOST_WORDS_OF_LABEL = 6,
    LONGEST_NUMBER = 64,
    FEWEST_COUNTED_ROWS = 5,
    MOST_NAMED = 6
};

/* Thai, Chinese and Japanese, by the first byte of their characters. */
static bool has_no_spaces(const unsigned char *at) {
    return (*at >= 0xE3 && *at <= 0xE9) || (*at == 0xE0 && at[1] >= 0xB8 && at[1] <= 0xBB);
}

static int64_t count_words(const char *cell) {
    int64_t halves = 2;
    for (const unsigned char *at = (const unsigned char *)cell; *at; at++)
        halves += *at <= ' ' && at[1] > ' ' ? 2 : has_no_spaces(at);
    return halves / 2;
}

static keel_column_survey survey_column(const keel_survey *survey, int64_t column) {
    keel_column_survey found = {0};
    keel_vocabulary seen = {0};
    double last = -1;
    bool counts_up = true;
    for (int64_t row = survey->first_row; row < survey->cells->rows.count; row++) {
        keel_span cell = keel_span_of(keel_sample_cell(survey->cells, row, column));
        bool is_short = cell.length <= LONGEST_NUMBER;
        if (is_short && keel_cell_absence(cell) == KEEL_MISSING)
            continue;
        double value = is_short ? keel_any_number(cell) : NAN;
        uint64_t hash = keel_hash(cell);
        keel_vocabulary_add(survey->memory, &seen, (keel_span){(const char *)&hash, sizeof hash});
        counts_up &= value == last + 1 || (found.filled == 0 && value == 1);
        last = value;
        found.filled++;
        found.numbers += !isnan(value);
        found.dates += is_short && isnan(value) && keel_looks_like_date(cell.text);
        found.words += count_words(cell.text);
    }
    found.distinct = keel_vocabulary_count(&seen);
    found.is_identifier = (counts_up && found.filled >= FEWEST_COUNTED_ROWS) ||
                          (2 * found.distinct > found.filled &&
                           (keel_has_identifier_name(survey->layout->names[column]) ||
                            (column == 0 && survey->layout->header_row >= 0 &&
                             found.numbers == found.filled && !*survey->layout->columns[0].title)));
    keel_vocabulary_free(survey->memory, &seen);
    return found;
}

bool keel_survey_columns(keel_survey *survey) {
    survey->columns = keel_allocate_zeroed(survey->memory, (size_t)survey->layout->width,
                                           sizeof *survey->columns);
    for (int64_t i = 0; survey->columns && i < survey->layout->width; i++)
        survey->columns[i] = survey_column(survey, i);
    return survey->columns && keel_sound(survey->memory);
}

bool keel_survey_by_options(keel_survey *survey, const keel_dataset_options *options) {
    const keel_layout *layout = survey->layout;
    const char *ignored = options->ignore;
    if (options->target)
        survey->target = keel_need_column(layout, survey->path, "--target", options->target);
    if (!keel_sound(survey->memory) || !keel_survey_columns(survey))
        return false;
    for (int64_t found;
         (found = keel_next_listed_column(layout, survey->path, "--ignore", &ignored)) >= 0;) {
        if (found == survey->target)
            return KEEL_BAD_DATA(survey->memory,
                                 "%s: --ignore names column \"%s\", which is the target",
                                 survey->path, layout->names[found]);
        survey->columns[found].is_ignored = true;
    }
    return keel_sound(survey->memory);
}

bool keel_is_target_name(const char *name) {
    static const char *const names[] = {"label", "labels", "target", "class"};
    return keel_find_name(names, KEEL_COUNT(names), name) >= 0;
}

/* Whether a column could be of some use. Each list of these goes from likely to possible. */
typedef bool test(const keel_survey *survey, const keel_column_survey *column, const char *name);

static bool has_numbers(const keel_column_survey *column) {
    return 2 * column->numbers > column->filled;
}

static bool has_labels(const keel_column_survey *column) {
    return column->distinct > 1 && 2 * column->distinct <= column->filled &&
           column->words < MOST_WORDS_OF_LABEL * column->filled;
}

static bool is_anything(const keel_survey *survey, const keel_column_survey *column,
                        const char *name) {
    return true;
}

static bool is_named_as_target(const keel_survey *survey, const keel_column_survey *column,
                               const char *name) {
    return keel_is_target_name(name);
}

static bool has_words(const keel_survey *survey, const keel_column_survey *column,
                      const char *name) {
    return !has_numbers(column) && !is_named_as_target(survey, column, name);
}

static bool has_varied_words(const keel_survey *survey, const keel_column_survey *column,
                             const char *name) {
    return has_words(survey, column, name) && 2 * column->distinct > column->filled;
}

static bool has_prose(const keel_survey *survey, const keel_column_survey *column,
                      const char *name) {
    return has_words(survey, column, name) && !has_labels(column) &&
           (column->distinct > 1 || column->filled == 1) &&
           column->words >= FEWEST_WORDS_OF_PROSE * column->filled;
}

static bool has_targets(const keel_survey *survey, const keel_column_survey *column,
                        const char *name) {
    return has_labels(column) || (has_numbers(column) && column->distinct > 1);
}

static bool is_open(const keel_survey *survey, int64_t index) {
    const keel_column_survey *column = &survey->columns[index];
    for (int64_t i = 0; i < survey->input_count; i++)
        if (survey->inputs[i] == index)
            return false;
    return index != survey->target && column->filled > 0 && !column->is_identifier &&
           !column->is_ignored && 2 * column->dates <= column->filled;
}

typedef struct candidates {
    int64_t count, columns[MOST_NAMED];
} candidates;

/* The columns that pass the first test that any passes. */
static candidates find_candidates(const keel_survey *survey, test *const *tests) {
    candidates found = {0};
    for (; found.count == 0 && *tests; tests++)
        for (int64_t i = 0; i < survey->layout->width && found.count < MOST_NAMED; i++)
            if (is_open(survey, i) &&
                (*tests)(survey, &survey->columns[i], survey->layout->names[i]))
                found.columns[found.count++] = i;
    return found;
}

static bool refuse_several(const keel_survey *survey, const candidates *found, const char *use,
                           const char *advice) {
    keel_text list = {0};
    for (int64_t i = 0; i < found->count; i++)
        keel_text_append(survey->memory, &list, "%s\"%.100s\"",
                         i == 0                  ? ""
                         : i + 1 == found->count ? " or "
                                                 : ", ",
                         survey->layout->names[found->columns[i]]);
    if (list.items)
        (void)KEEL_BAD_DATA(survey->memory, "%s: %s could be %s. %s", survey->path, use, list.items,
                            advice);
    keel_free(survey->memory, list.items);
    return false;
}

/* As sentence1 and sentence2 are, or text_a and text_b. */
static bool are_named_as_pair(const char *first, const char *second) {
    size_t length = strlen(first);
    if (keel_same_name(first, "premise", false) && keel_same_name(second, "hypothesis", false))
        return true;
    return length > 1 && strlen(second) == length && memcmp(first, second, length - 1) == 0 &&
           strchr("1aA", first[length - 1]) && second[length - 1] == first[length - 1] + 1;
}

static bool take_named_texts(keel_survey *survey, const char *named) {
    const keel_layout *layout = survey->layout;
    for (int64_t found;
         (found = keel_next_listed_column(layout, survey->path, "--text", &named)) >= 0;) {
        if (survey->input_count == KEEL_MOST_INPUTS)
            return KEEL_BAD_DATA(survey->memory, "%s: --text takes one column, or two for pairs",
                                 survey->path);
        if (found == survey->target || (survey->input_count > 0 && found == survey->inputs[0]))
            return KEEL_BAD_DATA(survey->memory, "%s: --text names column \"%s\"%s", survey->path,
                                 layout->names[found],
                                 found == survey->target ? ", which is the target" : " twice");
        survey->inputs[survey->input_count++] = found;
    }
    return keel_sound(survey->memory) &&
           (survey->input_count > 0 ||
            KEEL_BAD_DATA(survey->memory, "%s: --text names no column", survey->path));
}

bool keel_choose_texts(keel_survey *survey, const char *named) {
    if (named)
        return take_named_texts(survey, named);
    const keel_layout *layout = survey->layout;
    candidates found = layout->width == 1
                           ? (candidates){.count = 1}
                           : find_candidates(survey, (test *const[]){has_prose, has_varied_words,
                                                                     has_words, NULL});
    if (found.count == 0)
        return KEEL_BAD_DATA(survey->memory, "%s: no column holds text; --text names one",
                             survey->path);
    if (found.count > KEEL_MOST_INPUTS ||
        (found.count == KEEL_MOST_INPUTS &&
         (layout->header_row < 0 ||
          !are_named_as_pair(layout->names[found.columns[0]], layout->names[found.columns[1]]))))
        return refuse_several(survey, &found, "the text",
                              "Name one with --text, or for pairs two, as in --text A,B.");
    for (; survey->input_count < found.count; survey->input_count++)
        survey->inputs[survey->input_count] = found.columns[survey->input_count];
    return true;
}

bool keel_choose_target(keel_survey *survey) {
    if (survey->target >= 0)
        return true;
    candidates found = find_candidates(
        survey, (test *const[]){is_named_as_target, has_targets, is_anything, NULL});
    if (found.count == 0)
        return KEEL_BAD_DATA(
            survey->memory, "%s: no column beside \"%s\" holds labels or numbers to learn%s",
            survey->path, survey->layout->names[survey->inputs[0]],
            survey->layout->width > survey->input_count ? "; --target names one" : "");
    if (found.count > 1)
        return refuse_several(survey, &found, "the target", "Name one with --target.");
    survey->target = found.columns[0];
    return true;
}
