/* Attention, a block of queries at a time. attention.c shares the blocks out. */
#ifndef KEEL_DEVICES_CPU_ATTENTION_H
#define KEEL_DEVICES_CPU_ATTENTION_H

#include "devices/cpu/sights.h"

typedef struct keel_attention_job {
    const keel_cpu *cpu;
    const keel_launch *launch;
    const keel_attention_settings *settings;
    keel_dtype dtype; /* of the sums */
    int64_t batch, queries, heads, width, keys, group, past;
    const keel_sight *sights;
    char *scratch;
    int64_t lane_keys; /* the most for which a block takes the kernel whose lanes are queries */
    int64_t scores_bytes, words_bytes, results_bytes, scratch_bytes; /* for each thread */
} keel_attention_job;

/* Where one thread stands: a block of one head's queries, and the keys that any of them sees. */
typedef struct keel_query_block {
    const keel_attention_job *job;
    int64_t row, head;
    int64_t more_heads; /* that follow `head` in the block, if there is only one query */
    keel_range queries, keys;
    const keel_sight *sights; /* of the row */
    int64_t stride;           /* between rows of scores */
    char *scores, *gradients, *results, *products;
    uint32_t *words;
    /* If not NULL, it takes what the block adds to the gradients of its keys and then its values,
     * in contiguous rows. */
    char *apart;
    /* The keys and values that `products` holds a copy of, and which head of which row they are. */
    keel_range copied;
    int64_t copied_head;
} keel_query_block;

static inline keel_range keel_range_around(keel_range a, keel_range b) {
    return (keel_range){keel_smaller(a.begin, b.begin), keel_larger(a.end, b.end)};
}

void keel_give_scratch(keel_query_block *at, int thread);
void keel_move_to_row(keel_query_block *at, int64_t row);

/* To the block that starts at that query. */
void keel_move_to_queries(keel_query_block *at, int64_t first);

/* Sets the job's `lane_keys`, and returns the bytes that such blocks need in `products`. */
int64_t keel_fit_lanes(keel_attention_job *job);

/* Either pass by that kernel, for a block that takes it. `result` is that of the queries. */
bool keel_takes_lanes(const keel_query_block *at);
void keel_attend_by_lane(keel_query_block *at, keel_rows result);

/* The second adds to the gradients of the keys and the values, once to each element. */
void keel_attend_forward(keel_query_block *at);
void keel_attend_backward(keel_query_block *at);

/* Clears those two for the stretch of the queries from `first` up to `end`. */
void keel_clear_key_gradients(const keel_query_block *at, int64_t first, int64_t end);

/* Adds to them what the block kept apart, for those of its keys that are in the range. */
void keel_add_key_gradients(const keel_query_block *at, keel_range keys);

/* The whole backward pass, with any block on any thread, and the further scratch that it needs. */
void keel_attend_in_waves(const keel_attention_job *job, int threads, char *scratch);
int64_t keel_wave_bytes(const keel_attention_job *job, int threads);

#endif
