/* Attention's backward pass, where the heads of the keys and the stretches are too few to feed the
 * threads.
 *
 * In each wave every thread takes one block, and keeps what it adds to the gradients of the keys
 * and the values apart. Those parts are then added in the order in which one thread would have, so
 * the bits are the same. */
#include "devices/cpu/attention.h"
#include "tensor/operands.h"

#include <string.h>

typedef struct wave {
    const keel_attention_job *job;
    keel_query_block *blocks;
    int64_t count;
    keel_range keys; /* that any of the blocks sees */
} wave;

static int64_t part_bytes(const keel_attention_job *job) {
    return keel_round_up(2 * job->keys * job->width * keel_element_bytes(job->dtype),
                         KEEL_ALIGNMENT);
}

int64_t keel_wave_bytes(const keel_attention_job *job, int threads) {
    return threads * (part_bytes(job) + (int64_t)sizeof(keel_query_block));
}

static void clear_part(void *argument, keel_range bytes, int thread) {
    const keel_launch *launch = argument;
    for (int i = ATTENTION_KEYS; i <= ATTENTION_VALUES; i++)
        memset(keel_cpu_address(&launch->outputs[i]) + bytes.begin, 0,
               (size_t)(bytes.end - bytes.begin));
}

static void blocks_part(void *argument, keel_range tasks, int thread) {
    const wave *self = argument;
    const keel_attention_job *job = self->job;
    for (int64_t i = tasks.begin; i < tasks.end; i++) {
        keel_query_block at = self->blocks[i];
        keel_give_scratch(&at, thread);
        memset(at.apart, 0,
               (size_t)(2 * (at.keys.end - at.keys.begin) * job->width *
                        keel_element_bytes(job->dtype)));
        keel_attend_backward(&at);
    }
}

static void totals_part(void *argument, keel_range tasks, int thread) {
    const wave *self = argument;
    for (int64_t i = 0; i < self->count; i++)
        keel_add_key_gradients(&self->blocks[i], (keel_range){self->keys.begin + tasks.begin,
                                                              self->keys.begin + tasks.end});
}

static void run_wave(wave *self) {
    const keel_attention_job *job = self->job;
    if (self->count == 0)
        return;
    keel_pool_run(job->cpu->pool, keel_task_each((int)self->count), blocks_part, self);
    int64_t keys = self->keys.end - self->keys.begin;
    if (keys > 0)
        keel_cpu_run(job->cpu, 4 * self->count * keys * job->width, keys, 1, totals_part, self);
    self->count = 0;
}

/* All the heads of some queries follow each other, so a wave's blocks take about as long. */
void keel_attend_in_waves(const keel_attention_job *job, int threads, char *scratch) {
    int64_t count = keel_shape_count(&job->launch->outputs[ATTENTION_KEYS].shape);
    keel_cpu_run(job->cpu, count, count * keel_element_bytes(job->dtype), KEEL_CACHE_LINE,
                 clear_part, (void *)job->launch);
    wave self = {.job = job, .blocks = (keel_query_block *)(scratch + threads * part_bytes(job))};
    keel_query_block at = {.job = job};
    for (int64_t row = 0; row < job->batch; row++) {
        keel_move_to_row(&at, row);
        for (int64_t first = 0; first < job->queries; first = at.queries.end) {
            keel_move_to_queries(&at, first);
            for (at.head = 0; at.head < job->heads; at.head++) {
                at.apart = scratch + self.count * part_bytes(job);
                self.keys = self.count == 0 ? at.keys : keel_range_around(self.keys, at.keys);
                self.blocks[self.count++] = at;
                if (self.count == threads)
                    run_wave(&self);
            }
        }
    }
    run_wave(&self);
}
