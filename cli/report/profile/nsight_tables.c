/* Reports have changed their names from version to version, and in CSV have none. So a table is
 * known by its columns. */
#include "base/spans.h"
#include "features/cell.h"
#include "report/profile/nsight.h"

#include <stdlib.h>

#define NO_WORK KEEL_WORK_KINDS

static const char *const headings[KEEL_NSIGHT_COLUMNS] = {
    [KEEL_NSIGHT_NAME] = "|name|operation|",
    [KEEL_NSIGHT_RANGE] = "|range|",
    [KEEL_NSIGHT_TIME] = "|total time|duration|",
    [KEEL_NSIGHT_SIZE] = "|total|bytes|",
    [KEEL_NSIGHT_START] = "|start|",
    [KEEL_NSIGHT_PERCENT] = "|time|",
    [KEEL_NSIGHT_COUNT] = "|count|operations|num calls|calls|",
    [KEEL_NSIGHT_INSTANCES] = "|instances|",
    [KEEL_NSIGHT_CATEGORY] = "|category|",
    [KEEL_NSIGHT_DEVICE] = "|device|",
    [KEEL_NSIGHT_STREAM] = "|strm|corrid|",
    [KEEL_NSIGHT_FOREIGN] = "|source|kernel name|nvtx range|"};

/* In nanoseconds or bytes; 0 if there is none. */
static double unit_of(keel_span heading) {
    static const struct {
        const char *name;
        double size;
    } units[] = {{"(ns)", 1},          {"(nsec)", 1},   {"(us)", 1e3},      {"(\xCE\xBCs)", 1e3},
                 {"(\xC2\xB5s)", 1e3}, {"(usec)", 1e3}, {"(ms)", 1e6},      {"(msec)", 1e6},
                 {"(s)", 1e9},         {"(sec)", 1e9},  {"(B)", 1},         {"(KB)", 1e3},
                 {"(MB)", 1e6},        {"(GB)", 1e9},   {"(KiB)", 1 << 10}, {"(MiB)", 1 << 20},
                 {"(GiB)", 1 << 30}};
    for (int i = 0; i < KEEL_COUNT(units); i++)
        if (keel_span_holds(heading, units[i].name))
            return units[i].size;
    return 0;
}

static bool has(const keel_nsight_tables *self, keel_nsight_column column) {
    return self->columns[column] >= 0;
}

static keel_span cell(const keel_nsight_tables *self, keel_nsight_column column) {
    return keel_row_cell(&self->row, self->columns[column]);
}

static void find_columns(keel_nsight_tables *self) {
    for (int column = 0; column < KEEL_NSIGHT_COLUMNS; column++) {
        self->columns[column] = -1;
        for (int64_t i = 0; i < self->row.count && self->columns[column] < 0; i++) {
            keel_span heading = self->row.cells[i], name = heading;
            const char *bracket = memchr(name.text, '(', name.length);
            name = bracket ? keel_trim(keel_span_between(name.text, bracket)) : name;
            if (!keel_span_among(name, headings[column]))
                continue;
            self->columns[column] = i;
            self->units[column] = unit_of(heading);
        }
        if (self->units[column] == 0)
            self->units[column] = 1;
    }
    /* Before sizes had their unit in the header, they were in KiB. */
    if (keel_span_is(cell(self, KEEL_NSIGHT_SIZE), "Total"))
        self->units[KEEL_NSIGHT_SIZE] = 1 << 10;
}

static bool take_header(keel_nsight_tables *self, keel_span line) {
    if (!(keel_span_holds(line, "Total") || keel_span_holds(line, "Duration")) ||
        !(keel_span_holds(line, "Name") || keel_span_holds(line, "Operation") ||
          keel_span_holds(line, "Range")))
        return false;
    char separator = keel_row_separator(self->input->memory, &self->row, line);
    keel_row_split(self->input->memory, &self->row, line, separator);
    keel_nsight_tables next = *self;
    find_columns(&next);
    bool counts = has(&next, KEEL_NSIGHT_COUNT) || has(&next, KEEL_NSIGHT_INSTANCES);
    bool is_summary = counts && (has(&next, KEEL_NSIGHT_TIME) ||
                                 (has(&next, KEEL_NSIGHT_SIZE) && next.row.count >= 6));
    bool is_trace = has(&next, KEEL_NSIGHT_START) && has(&next, KEEL_NSIGHT_TIME) &&
                    has(&next, KEEL_NSIGHT_STREAM);
    if (!(is_summary || is_trace) ||
        !(has(&next, KEEL_NSIGHT_NAME) || has(&next, KEEL_NSIGHT_RANGE)))
        return false;
    *self = next;
    self->separator = separator;
    self->width = self->row.count;
    self->ruler.count = 0;
    self->in_table = true;
    self->table++;
    self->totals->format = separator == KEEL_AT_WIDE_GAPS || separator == '|'
                               ? "Nsight Systems text"
                               : "Nsight Systems CSV";
    return true;
}

/* Blank cells show only in where the others stand. The last takes the rest of the line. */
static void split_by_ruler(keel_nsight_tables *self) {
    keel_row *row = &self->row;
    if (self->ruler.count == 0 ||
        !KEEL_RESERVE(self->input->memory, &row->scanner.cells, self->width))
        return;
    row->cells = row->scanner.cells.items;
    const char *ruler = self->ruler.items, *at = row->line.items, *end = at + row->line.count - 1;
    for (row->count = 0; row->count < self->width && at < end; row->count++) {
        size_t characters = strspn(ruler, " ");
        characters += strspn(ruler + characters, "-");
        ruler += characters;
        const char *start = at;
        for (; at < end && (characters > 0 || row->count == self->width - 1); characters--)
            for (at++; (*at & 0xC0) == 0x80;)
                at++;
        row->cells[row->count] = keel_trim(keel_span_between(start, at));
    }
}

/* Numbers follow the locale. Percentages and sizes always have decimals, and so show the mark. */
static void learn_decimal_mark(keel_nsight_tables *self, keel_span number) {
    for (size_t i = 0; i < number.length; i++)
        if (number.text[i] == '.' || number.text[i] == ',')
            self->decimal_mark = number.text[i];
}

static double read_cell(const keel_nsight_tables *self, keel_nsight_column column) {
    keel_span text = cell(self, column);
    double value, unit = self->units[column];
    /* With no mark to go by, a point before three digits of a whole number groups them. */
    bool groups = unit == 1 && text.length > 4 && text.text[text.length - 4] == '.';
    int mark = self->decimal_mark ? self->decimal_mark : groups ? ',' : '.';
    if (!keel_read_number(text, (char)mark, &value))
        value = keel_any_number(text);
    return round(value * unit);
}

static keel_work_kind kind_of_row(const keel_nsight_tables *self, keel_span name) {
    if (has(self, KEEL_NSIGHT_FOREIGN))
        return NO_WORK;
    if (has(self, KEEL_NSIGHT_RANGE))
        return KEEL_WORK_RANGE;
    if (keel_span_starts(name, "[CUDA ") && keel_span_holds(name, "memcpy"))
        return KEEL_WORK_COPY;
    if (keel_span_starts(name, "[CUDA ") && keel_span_holds(name, "memset"))
        return KEEL_WORK_FILL;
    if (has(self, KEEL_NSIGHT_CATEGORY)) {
        keel_span category = cell(self, KEEL_NSIGHT_CATEGORY);
        return keel_span_is(category, "CUDA_KERNEL") ? KEEL_WORK_KERNEL
               : keel_span_is(category, "CUDA_API")  ? KEEL_WORK_API
                                                     : NO_WORK;
    }
    if (has(self, KEEL_NSIGHT_INSTANCES) || has(self, KEEL_NSIGHT_DEVICE))
        return KEEL_WORK_KERNEL;
    /* The system's calls come in a table with the same columns. */
    bool is_cuda = keel_span_starts(name, "cuda") ||
                   (keel_span_starts(name, "cu") && name.length > 2 && name.text[2] <= 'Z');
    return is_cuda ? KEEL_WORK_API : NO_WORK;
}

/* It ends like "NVIDIA RTX A4500 (0)". */
static int64_t device_of_row(const keel_nsight_tables *self) {
    keel_span device = cell(self, KEEL_NSIGHT_DEVICE);
    const char *bracket = memrchr(device.text, '(', device.length);
    return bracket ? strtol(bracket + 1, NULL, 10) : 0;
}

/* Several reports tell of the same work, so a figure comes from the first table that has it. */
static bool is_source(keel_nsight_tables *self, keel_work_kind kind, keel_nsight_column column) {
    int64_t *source = &self->sources[kind][column == KEEL_NSIGHT_SIZE];
    if (has(self, column) && *source == 0)
        *source = self->table;
    return *source == self->table;
}

static void add_row(keel_nsight_tables *self, keel_work work) {
    self->totals->events++;
    work.kind = kind_of_row(self, work.name);
    if (work.kind == NO_WORK)
        return;
    bool gives_time = is_source(self, work.kind, KEEL_NSIGHT_TIME);
    bool gives_size = is_source(self, work.kind, KEEL_NSIGHT_SIZE);
    if (!gives_time && has(self, KEEL_NSIGHT_TIME))
        keel_input_warn(self->input, "more than one table tells of the same kind of work; the "
                                     "figures are those of the first");
    if (!gives_time && !gives_size)
        return;
    int64_t other = self->sources[work.kind][gives_time];
    work.amount.count = other == 0 || other == self->table ? work.amount.count : 0;
    work.amount.time = gives_time ? work.amount.time : NAN;
    work.amount.bytes = gives_size ? work.amount.bytes : NAN;
    keel_totals_add(self->input, self->totals, &work);
}

static bool take_row(keel_nsight_tables *self, keel_span line) {
    keel_row *row = &self->row;
    keel_row_split(self->input->memory, row, line, self->separator);
    if (isnan(keel_any_number(keel_row_cell(row, self->separator == '|'))) &&
        (row->count != self->width || isnan(read_cell(self, KEEL_NSIGHT_TIME))) &&
        !has(self, KEEL_NSIGHT_FOREIGN))
        return false;
    if (self->separator == KEEL_AT_WIDE_GAPS && row->count != self->width)
        split_by_ruler(self);
    learn_decimal_mark(self, cell(self, KEEL_NSIGHT_PERCENT));
    if (self->units[KEEL_NSIGHT_SIZE] > 1 && !has(self, KEEL_NSIGHT_PERCENT))
        learn_decimal_mark(self, cell(self, KEEL_NSIGHT_SIZE));
    keel_nsight_column counter =
        has(self, KEEL_NSIGHT_COUNT) ? KEEL_NSIGHT_COUNT : KEEL_NSIGHT_INSTANCES;
    keel_work work = {
        .name = cell(self, has(self, KEEL_NSIGHT_RANGE) ? KEEL_NSIGHT_RANGE : KEEL_NSIGHT_NAME),
        .amount = {has(self, counter) ? read_cell(self, counter) : 1,
                   read_cell(self, KEEL_NSIGHT_TIME), read_cell(self, KEEL_NSIGHT_SIZE)},
        .start = read_cell(self, KEEL_NSIGHT_START),
        .device = device_of_row(self)};
    bool has_amount = !isnan(has(self, KEEL_NSIGHT_TIME) ? work.amount.time : work.amount.bytes);
    if (work.name.length > 0 && !isnan(work.amount.count) && has_amount)
        add_row(self, work);
    else if (!has(self, KEEL_NSIGHT_FOREIGN))
        keel_count_bad_line(self->input, &self->bad);
    return true;
}

bool keel_nsight_take_line(keel_nsight_tables *self, keel_span line) {
    if (self->in_table && keel_is_rule(line)) {
        if (self->ruler.count == 0 && keel_span_holds(line, "--"))
            keel_text_add(self->input->memory, &self->ruler, line.text, line.length);
        return true;
    }
    if (take_header(self, line))
        return true;
    /* With no table to show, this is all that nsys prints. */
    if (!self->totals->format && keel_span_starts(line, "SKIPPED: ") &&
        keel_span_holds(line, " does not contain "))
        self->totals->format = "Nsight Systems text";
    /* The rows of a table that is not known must not pass for those of the one before it. */
    self->in_table = self->in_table && take_row(self, line);
    return self->in_table;
}

void keel_nsight_tables_close(keel_nsight_tables *self) {
    keel_warn_of_bad_lines(self->input, self->bad, "left out, as it lacks its name or a number");
    keel_row_free(self->input->memory, &self->row);
    keel_free(self->input->memory, self->ruler.items);
}
