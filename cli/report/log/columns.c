#include "report/log/columns.h"

#include "base/spans.h"
#include "features/cell.h"

#include <stdlib.h>

enum {
    LONGEST_CELL = 64,
    MOST_ALIGNED_COLUMNS = 256
};

static bool is_aligned(const keel_log_header *header) {
    return header->separator == KEEL_AT_SPACES || header->separator == KEEL_AT_WIDE_GAPS;
}

/* It may be a place with its total, as in "3/100". */
static bool read_cell(keel_span cell, keel_log_value *value) {
    char text[LONGEST_CELL];
    if (cell.length == 0 || cell.length >= sizeof text)
        return false;
    memcpy(text, cell.text, cell.length);
    text[cell.length] = '\0';
    const char *end = keel_read_log_value(text, value);
    if (end && *end == '/')
        end = keel_read_log_value(end + 1, &(keel_log_value){0});
    if (end && !*end)
        return true;
    *value = (keel_log_value){keel_any_number(cell), .decimal = NAN};
    return memchr(cell.text, ' ', cell.length) && !isnan(value->number);
}

static bool is_blank(keel_span cell) {
    return cell.length == 0 || keel_span_among(cell, "|-|--|none|n/a|na|null|no log|");
}

static bool is_header(const keel_row *names) {
    int64_t named = 0, known = 0;
    for (int64_t i = 0; i < names->count; i++) {
        if (read_cell(names->cells[i], &(keel_log_value){0}))
            return false;
        keel_role role = keel_role_of(names->cells[i]);
        named += names->cells[i].length > 0;
        known += role == KEEL_ROLE_STEP || role == KEEL_ROLE_EPOCH ||
                 (role == KEEL_ROLE_LOSS && !keel_span_among(names->cells[i], "|cost|tel|"));
    }
    return named >= 2 && known > 0;
}

/* Columns may be set to the left or to the right. */
static int64_t distance(const keel_row *names, int64_t column, const keel_row *row, int64_t cell) {
    keel_span name = names->cells[column], value = row->cells[cell];
    int64_t starts = (name.text - names->line.items) - (value.text - row->line.items);
    int64_t ends = starts + (int64_t)name.length - (int64_t)value.length;
    return llabs(starts) < llabs(ends) ? llabs(starts) : llabs(ends);
}

/* Where cells are blank, a value goes under the nearest name that leaves room for the rest. */
static int64_t column_of(const keel_log_header *header, const keel_row *row, int64_t cell,
                         int64_t first) {
    const keel_row *names = &header->names;
    if (!is_aligned(header))
        return cell;
    int64_t best = first;
    for (int64_t column = first + 1; column <= names->count - (row->count - cell); column++)
        if (distance(names, column, row, cell) < distance(names, best, row, cell))
            best = column;
    return best;
}

static bool fits(const keel_log_header *header, const keel_row *row) {
    int64_t numbers = 0, others = 0, columns = header->names.count;
    for (int64_t i = 0; i < row->count; i++) {
        bool is_number = read_cell(row->cells[i], &(keel_log_value){0});
        numbers += is_number;
        others += !is_number && !is_blank(row->cells[i]);
        if (!is_number && is_aligned(header) &&
            (i == 0 || memchr(row->cells[i].text, '=', row->cells[i].length)))
            return false;
    }
    if (!is_aligned(header))
        return numbers >= 2 && (row->count == columns || (row->count < columns && others == 0));
    return numbers >= 2 && columns <= MOST_ALIGNED_COLUMNS &&
           (row->count == columns ? others < numbers : row->count < columns && others == 0);
}

static bool take_row(keel_log_columns *self, const keel_log_header *header, keel_log_entry *entry,
                     keel_span line) {
    keel_row *row = &self->row;
    if (header->names.count == 0)
        return false;
    keel_row_split(entry->memory, row, line, header->separator);
    if (header->separator == KEEL_AT_WIDE_GAPS && !fits(header, row))
        keel_row_split(entry->memory, row, line, KEEL_AT_SPACES);
    if (!fits(header, row))
        return false;
    for (int64_t cell = 0, column = 0; cell < row->count; cell++, column++) {
        column = column_of(header, row, cell, column);
        keel_log_value value;
        keel_span name = header->names.cells[column], text = row->cells[cell];
        if (!read_cell(text, &value)) {
            keel_entry_add_text(entry, name, text);
            entry->is_damaged |= !is_blank(text) && keel_is_metric(keel_role_of(name));
            continue;
        }
        keel_log_item *item = keel_entry_add(entry, name, value);
        /* Steps are whole, so where semicolons part the cells, "1.490" has a group of thousands. */
        if (item && item->role == KEEL_ROLE_STEP && header->separator == ';' &&
            keel_read_number(text, ',', &value.number))
            item->value = (keel_log_value){value.number, .decimal = NAN};
    }
    return true;
}

/* Names may hold single spaces, unless the row shows that those part them. */
static bool take_first_row(keel_log_columns *self, keel_log_entry *entry, keel_span line) {
    keel_span candidate = {self->candidate.items, (size_t)self->candidate.count};
    const char separators[] = {keel_row_separator(entry->memory, &self->trial.names, candidate),
                               KEEL_AT_WIDE_GAPS, KEEL_AT_SPACES};
    for (int i = 0; i < KEEL_COUNT(separators); i++) {
        self->trial.separator = separators[i];
        keel_row_split(entry->memory, &self->trial.names, candidate, separators[i]);
        if (is_header(&self->trial.names) && take_row(self, &self->trial, entry, line)) {
            keel_log_header earlier = self->header;
            self->header = self->trial;
            self->trial = earlier;
            return true;
        }
    }
    return false;
}

/* A quick test, which spares the lines of other logs from being split. */
static bool may_be_header(keel_span line) {
    for (size_t i = 0; i < line.length; i++) {
        bool starts_number =
            keel_is_digit(line.text[i]) && (i == 0 || strchr(" :", line.text[i - 1]));
        if (line.text[i] == '=' ||
            (starts_number && (i + 1 == line.length || strchr(" .0123456789", line.text[i + 1]))))
            return false;
    }
    return true;
}

bool keel_columns_take_line(keel_log_columns *self, keel_log_entry *entry, keel_span line) {
    if (keel_is_rule(line))
        return false;
    bool is_row = (self->candidate.count > 0 && take_first_row(self, entry, line)) ||
                  take_row(self, &self->header, entry, line);
    self->candidate.count = 0;
    if (!is_row && may_be_header(line))
        keel_text_add(entry->memory, &self->candidate, line.text, line.length);
    return is_row;
}

void keel_columns_free(keel_memory *memory, keel_log_columns *self) {
    keel_row_free(memory, &self->header.names);
    keel_row_free(memory, &self->trial.names);
    keel_row_free(memory, &self->row);
    keel_free(memory, self->candidate.items);
}
