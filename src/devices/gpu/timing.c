/* A GPU's own time for kernels and copies: a mark in the queue before and after each, read later so
 * that the host does not wait. A first mark, made while the queue is empty, ties them to the clock.
 */
#include "devices/gpu/gpu.h"
#include "os/clock.h"
#include "tensor/recorder.h"

enum {
    MOST_SPANS = 2048
};

static void *new_mark(keel_gpu *gpu) {
    return keel_gpu_sound(gpu) ? gpu->driver->mark(gpu) : NULL;
}

static void drop_mark(keel_gpu *gpu, void *mark) {
    if (mark)
        gpu->driver->free_mark(gpu, mark);
}

void keel_gpu_read_times(keel_device *device) {
    keel_gpu *gpu = (keel_gpu *)device;
    keel_gpu_timing *timing = &gpu->timing;
    bool has_ended = timing->origin && gpu->driver->finish(gpu);
    for (int64_t i = 0; i < timing->spans.count; i++) {
        const keel_gpu_span *span = &timing->spans.items[i];
        keel_event_record *record = keel_record_at(gpu->device.recorder, span->record);
        if (record && has_ended && span->before && span->after) {
            record->start = timing->origin_seconds +
                            gpu->driver->seconds_between(gpu, timing->origin, span->before);
            record->seconds = gpu->driver->seconds_between(gpu, span->before, span->after);
        }
        drop_mark(gpu, span->before);
        drop_mark(gpu, span->after);
    }
    drop_mark(gpu, timing->origin);
    if (timing->spans.items)
        keel_free(&gpu->device.recorder->memory, timing->spans.items);
    if (timing->origin && gpu->driver->allow_marks)
        gpu->driver->allow_marks(gpu, false);
    *timing = (keel_gpu_timing){0};
}

void keel_gpu_begin_timing(keel_device *device, int64_t record) {
    keel_gpu *gpu = (keel_gpu *)device;
    keel_gpu_timing *timing = &gpu->timing;
    if (timing->spans.count == MOST_SPANS)
        keel_gpu_read_times(device);
    if (!timing->origin && gpu->driver->finish(gpu) &&
        (!gpu->driver->allow_marks || gpu->driver->allow_marks(gpu, true))) {
        timing->origin_seconds = keel_seconds();
        timing->origin = new_mark(gpu);
    }
    timing->is_open = timing->origin && KEEL_PUSH(&gpu->device.recorder->memory, &timing->spans,
                                                  (keel_gpu_span){record});
    if (timing->is_open)
        timing->spans.items[timing->spans.count - 1].before = new_mark(gpu);
}

void keel_gpu_end_timing(keel_device *device) {
    keel_gpu *gpu = (keel_gpu *)device;
    if (gpu->timing.is_open)
        gpu->timing.spans.items[gpu->timing.spans.count - 1].after = new_mark(gpu);
    gpu->timing.is_open = false;
}

bool keel_gpu_begin_copy(keel_gpu *gpu, const char *name, size_t bytes) {
    keel_recorder *recorder = gpu->device.recorder;
    if (!keel_records_ops(recorder) || gpu->timing.is_open || bytes == 0)
        return false;
    int64_t record = keel_record_begin(recorder, KEEL_RECORD_COPY, keel_span_of(name));
    if (record < 0)
        return false;
    keel_record_at(recorder, record)->bytes = (int64_t)bytes;
    keel_gpu_begin_timing(&gpu->device, record);
    return true;
}
