#include "tensor/context.h"
#include "tensor/recorder.h"

static void begin(keel_context *context, const char *name, bool is_phase) {
    keel_ranges *ranges = context ? &context->ranges : NULL;
    if (!ranges || ranges->depth++ >= KEEL_MOST_RANGES)
        return;
    keel_recorder *recorder = context->recorder;
    keel_open_range *range = &ranges->open[ranges->depth - 1];
    *range = (keel_open_range){-1, is_phase && recorder, ranges->path};
    name = name && *name ? name : "range";
    if (range->is_phase)
        recorder->open_phases++;
    if (!is_phase && context->tracing)
        ranges->path =
            keel_intern_joined(&context->memory, &context->names, ranges->path ? ranges->path : "",
                               KEEL_RANGE_SEPARATOR, name);
    else if (is_phase || keel_records_ops(recorder))
        range->record = keel_record_begin(
            recorder, is_phase ? KEEL_RECORD_PHASE : KEEL_RECORD_RANGE, keel_span_of(name));
}

void keel_range_begin(keel_context *context, const char *name) {
    begin(context, name, false);
}

void keel_phase_begin(keel_context *context, const char *name) {
    begin(context, name, true);
}

void keel_range_end(keel_context *context) {
    if (!context)
        return;
    keel_ranges *ranges = &context->ranges;
    if (ranges->depth == 0) {
        keel_raise(context, KEEL_ERROR_STATE, "range_end: no range is open");
        return;
    }
    if (--ranges->depth >= KEEL_MOST_RANGES)
        return;
    const keel_open_range *range = &ranges->open[ranges->depth];
    ranges->path = range->outer_path;
    keel_record_end(context->recorder, range->record);
    if (range->is_phase)
        context->recorder->open_phases--;
}

void keel_unwind_ranges(keel_context *context, int64_t depth) {
    while (context->ranges.depth > depth)
        keel_range_end(context);
}

static keel_span take_name(const char **path) {
    keel_span name = {*path, strcspn(*path, (char[]){KEEL_RANGE_SEPARATOR, 0})};
    *path += name.length + (name.text[name.length] != '\0');
    return name;
}

void keel_replay_ranges(keel_context *context, const char *path) {
    keel_ranges *ranges = &context->ranges;
    if (path == ranges->replayed_path)
        return;
    const char *earlier = ranges->replayed_path, *rest = path ? path : "";
    int shared = 0;
    for (const char *next = rest;
         shared < ranges->replayed_depth && keel_span_equal(take_name(&earlier), take_name(&next));
         rest = next)
        shared++;
    while (ranges->replayed_depth > shared)
        keel_record_end(context->recorder, ranges->replayed[--ranges->replayed_depth]);
    while (*rest && ranges->replayed_depth < KEEL_MOST_RANGES)
        ranges->replayed[ranges->replayed_depth++] =
            keel_record_begin(context->recorder, KEEL_RECORD_RANGE, take_name(&rest));
    ranges->replayed_path = path;
}
