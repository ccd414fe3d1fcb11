/* The event recorder, which a profiler fills. It has memory and an error of its own, so that it
 * never fails a step and does not show in what it measures. */
#ifndef KEEL_TENSOR_RECORDER_H
#define KEEL_TENSOR_RECORDER_H

#include "base/vocabulary.h"

typedef enum keel_record_kind {
    KEEL_RECORD_OP,     /* the host's time for a launch */
    KEEL_RECORD_KERNEL, /* a GPU's time for it */
    KEEL_RECORD_COPY,   /* a GPU's time for a copy */
    KEEL_RECORD_RANGE,
    KEEL_RECORD_STEP,
    KEEL_RECORD_PHASE,
    KEEL_RECORD_MEMORY, /* named after the device; `bytes` is negative for a release */
    KEEL_RECORD_KINDS
} keel_record_kind;

typedef struct keel_event_record {
    keel_record_kind kind;
    int pass;
    int64_t name;          /* in the vocabulary */
    double start, seconds; /* on the clock; `seconds` is negative until it has ended */
    const char *op, *module;
    double flops;
    int64_t bytes, total_bytes;
    int64_t first_input, input_count; /* in `layouts`, each as its dtype, rank and sizes */
    bool is_queued;                   /* the next record is the kernel that does this op's work */
} keel_event_record;

typedef struct keel_recorder {
    keel_error error;
    keel_memory memory;
    bool is_active;  /* the schedule wants this step */
    int open_phases; /* in which no op is recorded */
    keel_vocabulary names;
    KEEL_ARRAY(keel_event_record) records;
    KEEL_ARRAY(int64_t) layouts;
    int64_t first; /* the number of the first record that is left */
    int64_t most, dropped;
} keel_recorder;

static inline bool keel_records_ops(const keel_recorder *recorder) {
    return recorder && recorder->is_active && recorder->open_phases == 0;
}

/* Starts a record now, and returns its number; or -1 with no recorder, or no room. */
int64_t keel_record_begin(keel_recorder *recorder, keel_record_kind kind, keel_span name);

/* Both take -1, and the number of a record that has been forgotten. The pointer lasts until the
 * next record begins. */
keel_event_record *keel_record_at(keel_recorder *recorder, int64_t number);
void keel_record_end(keel_recorder *recorder, int64_t number);

void keel_forget_records(keel_recorder *recorder);
void keel_clear_recorder(keel_recorder *recorder);

#endif
