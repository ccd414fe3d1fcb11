/* The profiler's life and schedule. */
#include "observe/profiler.h"

#include "base/number.h"
#include "base/options.h"
#include "os/clock.h"

#include <inttypes.h>

#define MOST_STEPS (INT64_MAX / 4)

static const keel_profiler_options default_options = {.repeat = 1, .max_events = 1000000};

void keel_profiler_options_init(keel_profiler_options *options, size_t size) {
    keel_options_init(options, size, &default_options, sizeof default_options);
}

static void read_device_times(const keel_profiler *profiler) {
    keel_device *gpu = profiler->object.context->gpu;
    if (gpu && !profiler->is_done)
        gpu->interface->read_times(gpu);
}

static void set_recorder(keel_context *context, keel_recorder *recorder) {
    context->recorder = recorder;
    if (context->gpu)
        context->gpu->recorder = recorder;
}

static void stop(keel_profiler *profiler) {
    keel_context *context = profiler->object.context;
    if (profiler->is_done)
        return;
    read_device_times(profiler);
    for (int64_t i = 0; i < keel_smaller(context->ranges.depth, KEEL_MOST_RANGES); i++) {
        keel_open_range *range = &context->ranges.open[i];
        keel_record_end(&profiler->recorder, range->record);
        *range = (keel_open_range){-1, false, range->outer_path};
    }
    keel_replay_ranges(context, NULL);
    set_recorder(context, NULL);
    profiler->is_done = true;
}

static void clear_profiler(keel_object *object) {
    keel_profiler *profiler = (keel_profiler *)object;
    stop(profiler);
    object->context->profiler = NULL;
    keel_free(&object->context->memory, profiler->rows.items);
    keel_free(&object->context->memory, profiler->table.items);
    keel_clear_recorder(&profiler->recorder);
}

static bool check_settings(keel_context *context, const keel_profiler_options *settings) {
    const int64_t counts[] = {settings->skip_first, settings->wait,   settings->warmup,
                              settings->active,     settings->repeat, settings->max_events};
    for (int i = 0; i < KEEL_COUNT(counts); i++)
        if (counts[i] < 0 || counts[i] > MOST_STEPS)
            return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                               "profiler: a count of %" PRId64 " is out of range", counts[i]);
    return !context->profiler ||
           KEEL_REFUSE(context, KEEL_ERROR_STATE,
                       "profiler: the context has one already; free that first");
}

keel_profiler *keel_profiler_new(keel_context *context, const keel_profiler_options *options) {
    keel_profiler_options settings = default_options;
    if (!keel_check_not_tracing(context, "profiler", "Make it before the step.") ||
        !keel_options_read(&context->error, "keel_profiler_options", &settings, sizeof settings,
                           options) ||
        !check_settings(context, &settings))
        return NULL;
    keel_profiler *profiler = keel_object_new(context, sizeof *profiler, clear_profiler);
    if (!profiler)
        return NULL;
    profiler->settings = settings;
    profiler->step_record = -1;
    profiler->began = keel_seconds();
    profiler->began_in_unix_time = keel_unix_seconds();
    profiler->recorder.memory = keel_memory_beside(&context->memory, &profiler->recorder.error);
    profiler->recorder.most = settings.max_events;
    context->profiler = profiler;
    set_recorder(context, &profiler->recorder);
    keel_profiler_begin_step(profiler);
    return profiler;
}

void keel_profiler_free(keel_profiler *profiler) {
    keel_object_disown(profiler);
}

bool keel_profiler_done(const keel_profiler *profiler) {
    return profiler && profiler->is_done;
}

static int64_t cycle_length(const keel_profiler_options *settings) {
    return settings->active > 0 ? settings->wait + settings->warmup + settings->active : INT64_MAX;
}

void keel_profiler_begin_step(keel_profiler *profiler) {
    if (!profiler || profiler->is_done)
        return;
    const keel_profiler_options *settings = &profiler->settings;
    keel_recorder *recorder = &profiler->recorder;
    int64_t position = profiler->step - settings->skip_first;
    recorder->is_active =
        position >= 0 && position % cycle_length(settings) >= settings->wait + settings->warmup;
    keel_event_record *under_way = keel_record_at(recorder, profiler->step_record);
    if (under_way) {
        under_way->start = keel_seconds();
    } else if (recorder->is_active) {
        char name[48];
        keel_format(name, sizeof name, "ProfilerStep#%" PRId64, profiler->step);
        profiler->step_record = keel_record_begin(recorder, KEEL_RECORD_STEP, keel_span_of(name));
    }
}

void keel_profiler_end_step(keel_profiler *profiler) {
    if (!profiler || profiler->is_done)
        return;
    const keel_profiler_options *settings = &profiler->settings;
    keel_record_end(&profiler->recorder, profiler->step_record);
    profiler->step_record = -1;
    profiler->recorder.is_active = false;
    int64_t taken = ++profiler->step - settings->skip_first;
    if (taken <= 0 || taken % cycle_length(settings) != 0)
        return;
    read_device_times(profiler);
    if (taken / cycle_length(settings) == settings->repeat)
        stop(profiler);
    if (settings->on_ready)
        settings->on_ready(profiler, settings->user);
    if (settings->on_ready && !profiler->is_done)
        keel_forget_records(&profiler->recorder);
}

void keel_profiler_step(keel_profiler *profiler) {
    if (profiler && profiler->object.context->tracing) {
        keel_check_not_tracing(profiler->object.context, "profiler_step",
                               "Call it after the step.");
        return;
    }
    keel_profiler_end_step(profiler);
    keel_profiler_begin_step(profiler);
}

bool keel_profiler_settle(keel_profiler *profiler) {
    if (!profiler || !keel_usable(profiler->object.context))
        return false;
    read_device_times(profiler);
    return keel_synchronize(profiler->object.context);
}
