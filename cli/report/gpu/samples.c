#include "report/gpu/samples.h"

#include "base/spans.h"
#include "features/cell.h"
#include "report/gpu/polls.h"

#include <inttypes.h>
#include <strings.h>

#define MOST_GPUS 1024

/* Of two names for a column in one header, the first counts. */
static const char *const headings[KEEL_GPU_COLUMNS] = {
    [KEEL_GPU_UTILIZATION] = "|utilization.gpu|gpu_utilization_percent|sm|",
    [KEEL_GPU_MEMORY] = "|memory.used|gpu_memory_used_mib|fb|",
    [KEEL_GPU_POWER] = "|power.draw|power.draw.average|power.draw.instant|gpu_power_w|pwr|",
    [KEEL_GPU_COMMAND_MEMORY] = "|command_gpu_mib|",
    [KEEL_HOST_CPU] = "|cpu_percent|",
    [KEEL_HOST_MEMORY] = "|rss_mib|",
    [KEEL_GPU_INDEX] = "|index|gpu|minor_number|",
    [KEEL_GPU_UUID] = "|uuid|gpu_uuid|",
    [KEEL_GPU_BUS] = "|pci.bus_id|gpu_bus_id|pci.bus|serial|gpu_serial|",
    [KEEL_GPU_NAME] = "|name|gpu_name|",
    [KEEL_GPU_SECONDS] = "|time_s|",
    [KEEL_GPU_TIMESTAMP] = "|timestamp|"};

void keel_gpu_reader_open(keel_gpu_reader *self, keel_report_input *input,
                          keel_gpu_samples *samples) {
    *self = (keel_gpu_reader){input, samples, .first_time = NAN, .latest_time = NAN};
    keel_timestamps_init(&self->timestamps, input->memory);
    keel_regex_compile(&self->title_row, input->memory, KEEL_REGEX_ANY_BYTES,
                       "\\| ++(\\d++) ++([^|]{1,60}?) ++[^ |]++ *+\\| *+[[:xdigit:]]++:\\w\\w:");
    keel_regex_compile(&self->figure_row, input->memory, KEEL_REGEX_ANY_BYTES,
                       "\\|[^|]{0,60}? (\\S++) ++/[^|]*+\\| *+(\\S++)[^|]*+\\| *+(\\S++)");
}

void keel_gpu_samples_free(keel_memory *memory, keel_gpu_samples *samples) {
    for (int64_t i = 0; i < samples->gpus.count; i++)
        for (int figure = 0; figure < KEEL_GPU_FIGURES; figure++)
            keel_free(memory, samples->gpus.items[i].figures[figure].items);
    keel_free(memory, samples->gpus.items);
    keel_free(memory, samples->host_cpu.items);
    keel_free(memory, samples->host_memory.items);
    keel_vocabulary_free(memory, &samples->ids);
    keel_vocabulary_free(memory, &samples->names);
}

/* Without its unit. nvidia-smi puts words such as [N/A] where it knows none. */
static double read_figure(keel_span cell) {
    while (cell.length > 0 && !keel_is_digit(cell.text[cell.length - 1]))
        cell.length--;
    return keel_any_number(cell);
}

static void add_point(keel_memory *memory, keel_points *points, double x, double value) {
    if (isfinite(value) && isfinite(x))
        (void)KEEL_PUSH(memory, points, (keel_point){x, value});
}

static void add_to_gpu(keel_gpu_reader *self, keel_span id, const keel_gpu_row *row) {
    keel_memory *memory = self->input->memory;
    keel_gpu_samples *samples = self->samples;
    int64_t number = keel_vocabulary_find(&samples->ids, id);
    if (number < 0 && samples->gpus.count == MOST_GPUS) {
        keel_input_warn(self->input, "GPUs past the limit of %d are left out", MOST_GPUS);
        return;
    }
    if (number < 0) {
        if (!KEEL_RESERVE(memory, &samples->gpus, samples->gpus.count + 1) ||
            (number = keel_vocabulary_add(memory, &samples->ids, id)) < 0)
            return;
        samples->gpus.items[samples->gpus.count++] = (keel_sampled_gpu){row->name};
    }
    keel_sampled_gpu *gpu = &samples->gpus.items[number];
    gpu->samples++;
    for (int figure = 0; figure < KEEL_GPU_FIGURES; figure++)
        add_point(memory, &gpu->figures[figure],
                  isfinite(row->seconds) ? row->seconds : (double)gpu->samples,
                  row->figures[figure]);
}

/* `cells` has one for each column. `seconds` may be NaN. */
static void add_sample(keel_gpu_reader *self, const keel_span *cells, double seconds,
                       bool is_kept) {
    keel_memory *memory = self->input->memory;
    keel_span id = {0},
              called = cells[cells[KEEL_GPU_NAME].length > 0 ? KEEL_GPU_NAME : KEEL_GPU_UUID];
    for (int column = KEEL_GPU_BUS; column >= KEEL_GPU_INDEX; column--)
        id = cells[column].length > 0 && *cells[column].text != '[' ? cells[column] : id;
    keel_gpu_row row = {seconds, .name = keel_vocabulary_add(memory, &self->samples->names, called),
                        self->samples->headers, .is_kept = is_kept};
    for (int figure = 0; figure < KEEL_GPU_FIGURES; figure++)
        row.figures[figure] = read_figure(cells[figure]);
    if (row.name >= 0 && !id.text)
        (void)KEEL_PUSH(memory, &self->waiting, row);
    else if (row.name >= 0 && is_kept)
        add_to_gpu(self, id, &row);
}

/* A GPU's id is its name if that is enough, and else its place in a poll, which is its index. */
static void add_waiting_rows(keel_gpu_reader *self, int64_t told) {
    if (self->waiting.count == 0)
        return;
    const keel_vocabulary *names = &self->samples->names;
    int64_t gpus = keel_find_polls(self->waiting.items, self->waiting.count, told);
    if (gpus == 0 && !self->samples->over_seconds)
        keel_input_warn(self->input, "its rows have no index or timestamp, so those of one name "
                                     "count as one GPU's; --gpus says how many take turns");
    for (int64_t i = 0; i < self->waiting.count; i++) {
        const keel_gpu_row *row = &self->waiting.items[i];
        keel_span name = keel_vocabulary_span(names, row->name);
        char slot[24];
        keel_format(slot, sizeof slot, "%" PRId64, row->slot);
        if (row->is_kept)
            add_to_gpu(self,
                       name.length > 0 && gpus <= keel_vocabulary_count(names) ? name
                                                                               : keel_span_of(slot),
                       row);
    }
}

void keel_gpu_reader_close(keel_gpu_reader *self, int64_t gpus) {
    add_waiting_rows(self, gpus);
    keel_free(self->input->memory, self->waiting.items);
    keel_warn_of_bad_lines(self->input, self->bad,
                           "left out, as it differs from the header in length");
    keel_row_free(self->input->memory, &self->row);
    keel_free(self->input->memory, self->title.items);
    keel_timestamps_clear(&self->timestamps);
    keel_regex_clear(&self->title_row);
    keel_regex_clear(&self->figure_row);
}

static bool take_table_line(keel_gpu_reader *self, keel_span line) {
    if (keel_regex_find(&self->title_row, line)) {
        self->title.count = 0;
        return keel_text_add(self->input->memory, &self->title, line.text, line.length);
    }
    keel_span title = {self->title.items, (size_t)self->title.count};
    self->title.count = 0;
    if (title.length == 0 || !keel_regex_find(&self->figure_row, line) ||
        !keel_regex_find(&self->title_row, title))
        return false;
    keel_span cells[KEEL_GPU_COLUMNS];
    for (int column = 0; column < KEEL_GPU_COLUMNS; column++)
        cells[column] = keel_span_of("");
    cells[KEEL_GPU_INDEX] = keel_regex_group(&self->title_row, 1);
    cells[KEEL_GPU_NAME] = keel_regex_group(&self->title_row, 2);
    cells[KEEL_GPU_POWER] = keel_regex_group(&self->figure_row, 1);
    cells[KEEL_GPU_MEMORY] = keel_regex_group(&self->figure_row, 2);
    cells[KEEL_GPU_UTILIZATION] = keel_regex_group(&self->figure_row, 3);
    if (!self->samples->format) {
        self->samples->format = "nvidia-smi table";
        self->samples->is_table = true;
    }
    self->samples->rows++;
    add_sample(self, cells, NAN, keel_input_keeps(self->input, title));
    return true;
}

/* Every line of a log passes here, so it looks only at points before a letter. */
static bool names_figure(const char *line) {
    static const char *const names[] = {"utilization.gpu", "memory.used", "power.draw"};
    for (const char *point = line; (point = strchr(point, '.')); point++) {
        for (int i = 0; keel_is_letter(point[1]) && i < KEEL_COUNT(names); i++) {
            ptrdiff_t before = strchr(names[i], '.') - names[i];
            if (point - line >= before &&
                strncasecmp(point - before, names[i], strlen(names[i])) == 0)
                return true;
        }
    }
    return false;
}

static bool take_header(keel_gpu_reader *self, keel_span line) {
    bool is_monitor = keel_span_starts(line, "#") && keel_span_holds(line, " gpu ") &&
                      (keel_span_holds(line, " sm ") || keel_span_holds(line, " pwr "));
    bool is_watch = keel_span_holds(line, "gpu_utilization_percent");
    if (!is_monitor && !is_watch && !names_figure(line.text))
        return false;
    /* The command that wrote the file may stand above it. */
    if (keel_span_holds(line, "="))
        return false;
    int separator =
        is_monitor ? KEEL_AT_SPACES : keel_row_separator(self->input->memory, &self->row, line);
    separator = separator == KEEL_AT_WIDE_GAPS ? ',' : separator;
    keel_row_split(self->input->memory, &self->row,
                   (keel_span){line.text + is_monitor, line.length - is_monitor}, (char)separator);
    int64_t columns[KEEL_GPU_COLUMNS], figures = 0;
    for (int column = 0; column < KEEL_GPU_COLUMNS; column++) {
        columns[column] = -1;
        for (int64_t i = self->row.count - 1; i >= 0; i--) {
            keel_span name = self->row.cells[i];
            const char *unit = memchr(name.text, '[', name.length);
            name = unit ? keel_trim(keel_span_between(name.text, unit)) : name;
            columns[column] = keel_span_among(name, headings[column]) ? i : columns[column];
        }
        figures += column < KEEL_GPU_FIGURES && columns[column] >= 0;
    }
    if (figures == 0)
        return false;
    memcpy(self->columns, columns, sizeof columns);
    self->separator = (char)separator;
    keel_gpu_samples *samples = self->samples;
    samples->format = is_watch ? "keel watch" : is_monitor ? "nvidia-smi dmon" : "nvidia-smi CSV";
    samples->is_table = false;
    samples->columns = self->row.count;
    samples->headers++;
    return true;
}

static double read_seconds(keel_gpu_reader *self, const keel_span *cells) {
    double seconds = keel_any_number(cells[KEEL_GPU_SECONDS]);
    if (isnan(seconds)) {
        seconds =
            keel_read_timestamp(&self->timestamps, cells[KEEL_GPU_TIMESTAMP], &(keel_span){0});
        self->first_time = isnan(self->first_time) ? seconds : self->first_time;
        seconds -= self->first_time;
    }
    self->samples->over_seconds |= isfinite(seconds) != 0;
    return seconds;
}

static void add_row(keel_gpu_reader *self, const keel_span *cells, bool is_kept) {
    keel_gpu_samples *samples = self->samples;
    keel_memory *memory = self->input->memory;
    double seconds = read_seconds(self, cells);
    /* The command's figures are repeated for each GPU, and have a row even if there is none. */
    if (is_kept && seconds != self->latest_time) {
        add_point(memory, &samples->host_cpu, seconds, read_figure(cells[KEEL_HOST_CPU]));
        add_point(memory, &samples->host_memory, seconds, read_figure(cells[KEEL_HOST_MEMORY]));
        self->latest_time = seconds;
    }
    if (self->columns[KEEL_HOST_CPU] < 0 || cells[KEEL_GPU_INDEX].length > 0 ||
        cells[KEEL_GPU_UUID].length > 0)
        add_sample(self, cells, seconds, is_kept);
}

static bool take_row(keel_gpu_reader *self, keel_span line) {
    keel_gpu_samples *samples = self->samples;
    keel_row *row = &self->row;
    if (samples->headers == 0 || *line.text == '#')
        return false;
    keel_row_split(self->input->memory, row, line, self->separator);
    while (row->count > samples->columns && row->cells[row->count - 1].length == 0)
        row->count--;
    keel_span cells[KEEL_GPU_COLUMNS];
    bool has_figure = false;
    for (int column = 0; column < KEEL_GPU_COLUMNS; column++) {
        cells[column] = keel_row_cell(row, self->columns[column]);
        has_figure |= column <= KEEL_HOST_MEMORY &&
                      (!isnan(read_figure(cells[column])) || keel_span_starts(cells[column], "[") ||
                       keel_span_among(cells[column], "|n/a|-|"));
    }
    bool follows_row = self->input->line == self->table_line + 1;
    if (row->count != samples->columns && follows_row && (has_figure || keel_is_digit(*line.text)))
        keel_count_bad_line(self->input, &self->bad);
    if (row->count != samples->columns || !has_figure)
        return false;
    samples->rows++;
    for (int64_t i = 0; i < row->count; i++)
        samples->unavailable_cells += keel_span_is(row->cells[i], "[N/A]");
    add_row(self, cells, keel_input_keeps(self->input, line));
    return true;
}

bool keel_gpu_take_line(keel_gpu_reader *self, keel_span line) {
    if (keel_is_rule(line))
        return false;
    if (take_header(self, line) || take_row(self, line)) {
        self->table_line = self->input->line;
        return true;
    }
    return memchr(line.text, '|', line.length) && take_table_line(self, line);
}
