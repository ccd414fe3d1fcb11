/* Tells a file's kind from its content, and hands it to the parsers. */
#include "base/spans.h"
#include "features/cell.h"
#include "formats/run_files.h"
#include "os/path.h"
#include "os/reader.h"
#include "report/log/reader.h"
#include "report/profile/nsight.h"
#include "report/profile/trace.h"
#include "report/report.h"

#include <inttypes.h>
#include <sys/stat.h>

#define NO_BREAK_SPACE "\xC2\xA0"
#define SQLITE_START "SQLite format 3"
#define NSIGHT_START "NVIDIA Tegra Profiler Report"
#define KINDS                                                                                      \
    "  profile  keel and PyTorch traces; Nsight Systems reports, SQLite, CSV and text\n"           \
    "  log      training logs: key=value or key: value, columns, CSV, JSON Lines, and the JSON\n"  \
    "           of Chainer and the Hugging Face trainer; or a run's folder\n"                      \
    "  time     the output of time\n"                                                              \
    "  gpu      nvidia-smi tables and CSV with its header, and keel watch logs"

enum {
    BYTES_TO_JUDGE = 1 << 16
};

typedef struct reading {
    keel_report_input input;
    keel_report_options options;
    keel_file_report *report;
    keel_log_evidence evidence;
} reading;

/* One value over many lines, or one with a list of events or records; unlike JSON Lines. */
static bool is_json_document(const char *text) {
    const char *start = keel_json_after_space(text);
    if (*start != '{' && *start != '[')
        return false;
    const char *second = keel_json_after_space(start + 1);
    if (*start == '[' || *second != '"')
        return *start == '[' && *second == '{';
    keel_span line = {start, strcspn(start, "\r\n")};
    keel_json_cursor cursor = {start};
    keel_json_pass_value(&cursor);
    if (keel_span_holds(line, "\"traceEvents\"") || keel_span_holds(line, "\"log_history\""))
        return true;
    const char *next_line = keel_json_after_space(line.text + line.length);
    return cursor.failed ? *next_line != '{' : cursor.at > line.text + line.length;
}

static void read_members(reading *self, keel_json_stream *stream, keel_log_reader *log) {
    for (char key[32]; keel_json_stream_next_key(stream, key, sizeof key);) {
        if (strcmp(key, "traceEvents") == 0 && keel_json_stream_take(stream, '[')) {
            keel_read_trace_events(stream, &self->report->profile);
            return;
        }
        if (strcmp(key, "log_history") == 0 && keel_json_stream_take(stream, '[')) {
            keel_log_take_list(log, stream);
            return;
        }
        keel_json_cursor cursor = {keel_json_stream_peek(stream, sizeof key)};
        double dropped = strcmp(key, "dropped_events") == 0
                             ? keel_any_number(keel_json_pass_value(&cursor).text)
                             : 0;
        if (dropped > 0)
            keel_input_warn(&self->input, "the profiler had no room for %.0f events", dropped);
        keel_json_stream_pass_value(stream);
    }
}

static void read_json(reading *self, keel_json_stream *stream, keel_log_reader *log) {
    if (keel_json_stream_take(stream, '{'))
        read_members(self, stream, log);
    else if (!keel_json_stream_take(stream, '['))
        return;
    else if (strstr(keel_json_stream_peek(stream, BYTES_TO_JUDGE), "\"ph\""))
        keel_read_trace_events(stream, &self->report->profile);
    else
        keel_log_take_list(log, stream);
    /* gzip checks its sum only at the end. */
    for (keel_lines *lines = stream->lines; *keel_json_stream_peek(stream, 1);)
        lines->next = lines->text.count;
}

/* Copies the line up to its next backspace, without a terminal's escapes; and returns the rest. */
static keel_span take_shown_text(keel_memory *memory, keel_span line, keel_text *shown) {
    const char *at = line.text, *end = at + line.length;
    shown->count = 0;
    if (!KEEL_RESERVE(memory, shown, (int64_t)line.length + 1) || !shown->items)
        return keel_span_between(end, end);
    for (; at < end && *at != '\b'; at++) {
        if (at[0] == NO_BREAK_SPACE[0] && at[1] == NO_BREAK_SPACE[1]) {
            shown->items[shown->count++] = ' ';
            at++;
        } else if (*at != '\x1B') {
            shown->items[shown->count++] = *at;
        } else if (at + 1 < end) {
            bool has_parameters = *++at == '[';
            while (has_parameters && at + 1 < end)
                has_parameters = (unsigned char)*++at < '@';
        }
    }
    shown->items[shown->count] = '\0';
    while (at < end && *at == '\b')
        at++;
    return keel_span_between(at, end);
}

static bool next_line(keel_report_input *input, keel_lines *lines) {
    while (!keel_next_line(lines))
        if (!keel_input_recover(input, lines))
            return false;
    input->line = lines->number;
    return true;
}

static void read_lines(reading *self, keel_lines *lines, keel_log_reader *log) {
    keel_report_input *input = &self->input;
    keel_nsight_tables tables = {input, &self->report->profile};
    keel_time_reader times;
    keel_gpu_reader gpus;
    keel_time_reader_open(&times, input, &self->report->times);
    keel_gpu_reader_open(&gpus, input, &self->report->gpus);
    keel_text shown = {0};
    while (next_line(input, lines)) {
        for (keel_span rest = lines->line; rest.length > 0 && keel_sound(input->memory);) {
            rest = take_shown_text(input->memory, rest, &shown);
            keel_span line = {shown.items, (size_t)shown.count};
            if (line.length > 0 && !keel_nsight_take_line(&tables, line) &&
                !keel_time_take_line(&times, line) && !keel_gpu_take_line(&gpus, line))
                keel_log_take_line(log, line);
        }
    }

    keel_free(input->memory, shown.items);
    keel_nsight_tables_close(&tables);
    keel_time_reader_close(&times);
    keel_gpu_reader_close(&gpus, self->options.gpus);
}

static void read_text(reading *self) {
    keel_decoding decoding = {self->options.encoding};
    keel_lines lines = keel_lines_open(self->input.memory, self->input.path, &decoding);
    int64_t replaced = 0;
    keel_text_file_replace_invalid(lines.file, &replaced);
    keel_json_stream stream = {&self->input, &lines};
    keel_log_reader log;
    keel_log_reader_open(&log, &self->input);
    if (keel_sound(self->input.memory)) {
        const char *start = keel_json_stream_peek(&stream, BYTES_TO_JUDGE);
        if (lines.ended && !*keel_json_after_space(start))
            keel_input_warn(&self->input, "it is empty");
        else if (is_json_document(start))
            read_json(self, &stream, &log);
        else
            read_lines(self, &lines, &log);
    }
    if (replaced > 0)
        keel_input_warn(&self->input,
                        "%" PRId64 " byte%s could not be decoded; --encoding names an encoding",
                        replaced, keel_plural(replaced));
    self->evidence = keel_log_reader_close(&log, self->options.decimal_mark, &self->report->log);
    keel_lines_close(&lines);
}

/* A pipe can be read only once, so it is taken for text. */
static void read_content(reading *self) {
    keel_report_input *input = &self->input;
    char start[sizeof NSIGHT_START] = "";
    bool is_gzipped = false;
    struct stat status;
    if (stat(input->path, &status) == 0 && S_ISREG(status.st_mode)) {
        keel_reader *reader = keel_reader_open(input->memory, input->path);
        if (!reader)
            return;
        keel_reader_read(reader, start, sizeof start - 1);
        is_gzipped = keel_reader_limit(reader) != (uint64_t)status.st_size;
        keel_reader_close(reader);
    }
    bool is_nsight = strcmp(start, NSIGHT_START) == 0 || keel_has_ending(input->path, ".qdrep") ||
                     keel_has_ending(input->path, ".nsys-rep");
    if (strcmp(start, SQLITE_START) == 0)
        keel_read_nsight_database(input, input->path, is_gzipped, &self->report->profile);
    else if (is_nsight && self->options.may_run_nsys && keel_exists(input->path))
        keel_read_nsight_report(input, &self->report->profile);
    else
        read_text(self);
}

/* A training log often has nvidia-smi's table at its top and `time` at its end, and any program
 * that is timed or profiled may print a few numbers. */
static keel_report_kind choose_kind(const reading *self) {
    const keel_file_report *report = self->report;
    bool has_gpus = report->gpus.rows > 0 || report->gpus.headers > 0;
    const struct {
        keel_report_kind kind;
        bool is_there;
    } choices[] = {{KEEL_REPORT_PROFILE, report->profile.format != NULL},
                   {KEEL_REPORT_LOG, self->evidence == KEEL_LOSS_CURVE},
                   {KEEL_REPORT_TIME, report->times.seen > 0},
                   {KEEL_REPORT_GPU, has_gpus && !report->gpus.is_table},
                   {KEEL_REPORT_LOG, self->evidence == KEEL_PLACED_SERIES},
                   {KEEL_REPORT_GPU, has_gpus},
                   {KEEL_REPORT_LOG, self->evidence == KEEL_SOME_SERIES}};
    for (int i = 0; i < KEEL_COUNT(choices); i++)
        if (choices[i].is_there &&
            (self->options.kind == KEEL_REPORT_UNKNOWN || self->options.kind == choices[i].kind))
            return choices[i].kind;
    return KEEL_REPORT_UNKNOWN;
}

static void refuse(const reading *self) {
    const keel_report_input *input = &self->input;
    const keel_vocabulary *warnings = &input->warnings;
    bool has_cause = keel_vocabulary_count(warnings) > 0;
    (void)KEEL_BAD_DATA(input->memory, "%s: %s%s%s%s. The kinds are:\n" KINDS, input->path,
                        self->options.kind == KEEL_REPORT_UNKNOWN
                            ? "is of no kind that keel report knows"
                            : "holds nothing of the kind that --kind names",
                        has_cause ? " (" : "", has_cause ? keel_vocabulary_text(warnings, 0) : "",
                        has_cause ? ")" : "");
}

bool keel_read_file_report(keel_memory *memory, const char *name, keel_report_options options,
                           keel_file_report *report) {
    *report = (keel_file_report){name};
    keel_path metrics = keel_join_path(name, KEEL_RUN_METRICS);
    bool is_input = strcmp(name, "-") == 0, is_folder = !is_input && keel_is_folder(name);
    if (is_folder && options.kind == KEEL_REPORT_PROFILE)
        metrics = keel_join_path(name, "trace.json");
    if (is_folder && !keel_exists(metrics.text))
        return KEEL_BAD_DATA(memory, "%s: is a folder with no %s; name a run's folder, or a file",
                             name, keel_name_of(metrics.text));
    const char *path = is_input ? "/dev/stdin" : is_folder ? metrics.text : name;
    reading self = {{memory, path, options.match}, options, report};
    read_content(&self);
    keel_totals_finish(&self.input, &report->profile);
    report->kind = choose_kind(&self);
    if (report->kind == KEEL_REPORT_UNKNOWN && is_folder && keel_sound(memory))
        (void)KEEL_BAD_DATA(memory, "%s: the run has logged no step yet", path);
    if (report->kind == KEEL_REPORT_UNKNOWN)
        refuse(&self);
    if (report->kind == KEEL_REPORT_LOG && report->times.seen > 0 &&
        options.kind == KEEL_REPORT_UNKNOWN)
        keel_input_warn(&self.input, "it holds the output of time too, which --kind time reports");
    report->warnings = self.input.warnings;
    return keel_sound(memory);
}

void keel_file_report_free(keel_memory *memory, keel_file_report *report) {
    keel_vocabulary_free(memory, &report->warnings);
    keel_totals_free(memory, &report->profile);
    keel_log_history_free(memory, &report->log);
    keel_free(memory, report->times.kept.items);
    keel_gpu_samples_free(memory, &report->gpus);
}
