/* A profiler's records as a Chrome trace, with the categories and arguments of PyTorch's. */
#include "base/escape.h"
#include "observe/profiler.h"
#include "os/environment.h"
#include "os/writer.h"

#include <keel/tensor.h>

#include <inttypes.h>
#include <math.h>

#define WRITE(...) keel_text_append(self->memory, &self->text, __VA_ARGS__)

enum {
    GPU_PROCESS = 0,
    FLUSH_BYTES = 1 << 16
};

typedef struct trace {
    const keel_profiler *profiler;
    keel_memory *memory;
    keel_text text;
    int process;
} trace;

static void write_string(trace *self, const char *key, const char *value) {
    WRITE("\"%s\":\"", key);
    keel_append_escaped(self->memory, &self->text, value, KEEL_IN_JSON);
    WRITE("\"");
}

static void write_inputs(trace *self, const keel_event_record *record, bool as_sizes) {
    const int64_t *layouts = self->profiler->recorder.layouts.items;
    WRITE(",\"%s\":[", as_sizes ? "Input Dims" : "Input type");
    for (int64_t i = 0, at = record->first_input; i < record->input_count; i++) {
        WRITE("%s", i > 0 ? "," : "");
        if (as_sizes) {
            WRITE("[");
            for (int64_t axis = 0; axis < layouts[at + 1]; axis++)
                WRITE("%s%" PRId64, axis > 0 ? "," : "", layouts[at + 2 + axis]);
            WRITE("]");
        } else {
            WRITE("\"%s\"", keel_dtype_name((keel_dtype)layouts[at]));
        }
        at += 2 + layouts[at + 1];
    }
    WRITE("]");
}

static void write_arguments(trace *self, const keel_event_record *record, int64_t number) {
    if (record->kind == KEEL_RECORD_MEMORY) {
        write_string(self, "Device", keel_record_name(self->profiler, record));
        WRITE(",\"Bytes\":%" PRId64 ",\"Total Allocated\":%" PRId64, record->bytes,
              record->total_bytes);
    } else if (record->kind == KEEL_RECORD_COPY) {
        WRITE("\"device\":0,\"stream\":0,\"bytes\":%" PRId64, record->bytes);
    } else if (record->kind == KEEL_RECORD_OP || record->kind == KEEL_RECORD_KERNEL) {
        write_string(self, "op", record->op);
        WRITE(",");
        write_string(self, "module", record->module);
        WRITE(",\"pass\":\"%s\",\"flops\":%.0f,\"bytes\":%" PRId64, keel_pass_name(record->pass),
              record->flops, record->bytes);
        write_inputs(self, record, true);
        write_inputs(self, record, false);
        if (record->kind == KEEL_RECORD_KERNEL)
            WRITE(",\"device\":0,\"stream\":0");
        if (record->kind == KEEL_RECORD_KERNEL || record->is_queued)
            WRITE(",\"correlation\":%" PRId64, number + record->is_queued);
    }
}

/* Whole nanoseconds, so that rounding cannot move a span out of the one around it. */
static double microseconds(const trace *self, double seconds) {
    return round(1e9 * (seconds - self->profiler->began)) / 1e3;
}

static void write_record(trace *self, const keel_event_record *record, int64_t number) {
    static const char *const categories[KEEL_RECORD_KINDS] = {
        "cpu_op",          "kernel", "gpu_memcpy",       "user_annotation",
        "user_annotation", "phase",  "cpu_instant_event"};
    bool is_instant = record->kind == KEEL_RECORD_MEMORY;
    bool on_gpu = record->kind == KEEL_RECORD_KERNEL || record->kind == KEEL_RECORD_COPY;
    if (record->seconds < 0 && !is_instant)
        return;
    int process = on_gpu ? GPU_PROCESS : self->process;
    double start = microseconds(self, record->start);
    WRITE(",\n{\"ph\":\"%s\",\"cat\":\"%s\",", is_instant ? "i" : "X", categories[record->kind]);
    write_string(self, "name", is_instant ? "[memory]" : keel_record_name(self->profiler, record));
    WRITE(",\"pid\":%d,\"tid\":%d,\"ts\":%.3f,", process, process, start);
    if (is_instant)
        WRITE("\"s\":\"t\",\"args\":{");
    else
        WRITE("\"dur\":%.3f,\"args\":{",
              microseconds(self, record->start + record->seconds) - start);
    write_arguments(self, record, number);
    WRITE("}}");
    if (is_instant)
        WRITE(",\n{\"ph\":\"C\",\"name\":\"memory on %s\",\"pid\":%d,\"ts\":%.3f,"
              "\"args\":{\"bytes\":%" PRId64 "}}",
              keel_record_name(self->profiler, record), process, start, record->total_bytes);
}

static void write_process(trace *self, int process, const char *name) {
    WRITE("{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"tid\":%d,\"args\":{", process,
          process);
    write_string(self, "name", name);
    WRITE("}}");
}

static void write_heading(trace *self) {
    const keel_profiler *profiler = self->profiler;
    const keel_device *gpu = profiler->object.context->gpu;
    WRITE("{\"schemaVersion\":1,\"keel_version\":\"%s\",\"dropped_events\":%" PRId64
          ",\"baseTimeNanoseconds\":%.0f,\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n",
          keel_version(), profiler->recorder.dropped, 1e9 * profiler->began_in_unix_time);
    write_process(self, self->process, "keel");
    if (gpu) {
        WRITE(",\n");
        write_process(self, GPU_PROCESS, gpu->name);
    }
}

bool keel_profiler_save(keel_profiler *profiler, const char *path) {
    if (!keel_profiler_settle(profiler))
        return false;
    keel_context *context = profiler->object.context;
    if (!path)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "profiler_save: the path is NULL");
    trace whole = {profiler, &context->memory, .process = keel_process_id()}, *self = &whole;
    keel_writer writer;
    keel_writer_open(&writer, &context->error, path);
    write_heading(self);
    for (int64_t i = 0; i < profiler->recorder.records.count && keel_usable(context); i++) {
        write_record(self, &profiler->recorder.records.items[i], i);
        if (self->text.count >= FLUSH_BYTES) {
            keel_writer_append(&writer, self->text.items, (size_t)self->text.count);
            self->text.count = 0;
        }
    }
    WRITE("\n]}\n");
    keel_writer_append(&writer, self->text.items, (size_t)self->text.count);
    keel_free(self->memory, self->text.items);
    return keel_writer_close(&writer);
}
