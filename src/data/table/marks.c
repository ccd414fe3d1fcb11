/* Which decimal mark each column of a table has. */
#include "data/messages.h"
#include "data/table/layout.h"
#include "features/cell.h"

#include <inttypes.h>

/* The cells that are numbers under only one of the marks. */
typedef struct evidence {
    int64_t points, commas;
} evidence;

static char verdict(evidence found, char otherwise) {
    if (found.points + found.commas == 0)
        return otherwise;
    return found.commas > found.points ? ',' : '.';
}

static evidence weigh_column(keel_layout *layout, int64_t index) {
    const keel_sample *sample = &layout->sample;
    keel_layout_column *column = &layout->columns[index];
    evidence found = {0};
    int64_t numbers = 0, texts = 0;
    for (int64_t row = layout->first_row; row < sample->rows.count; row++) {
        keel_span cell = keel_span_of(keel_sample_cell(sample, row, index));
        double with_point = 0, with_comma = 0;
        bool point = keel_read_number(cell, '.', &with_point),
             comma = !(sample->is_packed && keel_packed_point(cell)) &&
                     keel_read_number(cell, ',', &with_comma);
        numbers += point || comma;
        texts += !point && !comma && keel_cell_absence(cell) == KEEL_PRESENT;
        found.points += point && !comma;
        found.commas += comma && !point;
        if (point && comma && with_point != with_comma && !column->ambiguous) {
            column->ambiguous = cell.text;
            column->ambiguous_line = sample->rows.items[row].line;
        }
    }
    if (numbers <= texts) {
        column->ambiguous = NULL;
        return (evidence){0};
    }
    column->has_own_marks = column->ambiguous || verdict(found, 0);
    column->mark = verdict(found, 0);
    return found;
}

/* Those who group thousands with points separate cells with semicolons, as a rule. */
bool keel_mark_is_point(char separator, keel_span cell) {
    return separator == ',' || (separator != ';' && !memchr(cell.text, ',', cell.length));
}

/* Packed numbers are given the mark that their column's texts have, so no later text may change it.
 */
static void fix_mark(keel_layout *layout, int64_t index) {
    keel_layout_column *column = &layout->columns[index];
    column->mark = column->mark == ',' ? ',' : '.';
    column->has_own_marks = true;
    for (int64_t row = layout->first_row; row < layout->sample.rows.count; row++) {
        char *point =
            keel_packed_point(keel_span_of(keel_sample_cell(&layout->sample, row, index)));
        if (point)
            *point = column->mark;
    }
}

void keel_find_marks(keel_layout *layout, const keel_layout_hints *hints) {
    evidence all = {0};
    for (int64_t i = 0; i < layout->width; i++) {
        evidence own = weigh_column(layout, i);
        all.points += own.points;
        all.commas += own.commas;
    }
    char separator = layout->sample.separator, common = verdict(all, '?');
    for (int64_t i = 0; i < layout->width; i++) {
        keel_layout_column *column = &layout->columns[i];
        if (hints->decimal != KEEL_DECIMAL_AUTO) {
            column->mark = hints->decimal == KEEL_DECIMAL_COMMA ? ',' : '.';
            column->has_own_marks = true;
        } else if (!column->mark) {
            column->mark = common;
        }
        bool is_clear =
            column->mark != '?' ||
            (column->ambiguous && keel_mark_is_point(separator, keel_span_of(column->ambiguous)));
        if (is_clear && column->ambiguous && column->mark == '?')
            column->mark = '.';
        if (is_clear)
            column->ambiguous = NULL;
        if (layout->sample.is_packed)
            fix_mark(layout, i);
    }
}

bool keel_refuse_mark(keel_memory *memory, const char *path, int64_t line, const char *name,
                      keel_span cell) {
    return KEEL_BAD_DATA(
        memory,
        "%s:%" PRId64 ": column \"%s\": \"%.*s\" is ambiguous: its mark may be a decimal one, or "
        "group thousands. Say which with --decimal point or --decimal comma.",
        path, line, name, (int)cell.length, cell.text);
}

bool keel_check_mark(const keel_layout *layout, const char *path, int64_t column) {
    const keel_layout_column *own = &layout->columns[column];
    return !own->ambiguous || keel_refuse_mark(layout->sample.memory, path, own->ambiguous_line,
                                               layout->names[column], keel_span_of(own->ambiguous));
}
