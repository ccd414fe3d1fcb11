/* Sharing training out among the ranks. */
#include "nn/shards.h"
#include "train/trainer.h"

#include <keel/ranks.h>

_Static_assert(2 * KEEL_MAX_FIGURES <= KEEL_AGREED_VALUES, "one agreement sums all the figures");

static keel_tensor *new_row_count(const keel_optimizer *optimizer) {
    keel_scope scope = keel_scope_begin(optimizer->object.context);
    keel_tensor *rows = keel_hold(
        keel_named(keel_filled(optimizer->steps, KEEL_F32, &(keel_shape){0}, 1), "own rows"));
    keel_scope_end(scope);
    return rows;
}

bool keel_distribute(keel_optimizer *optimizer, keel_loader *batches) {
    if (!optimizer) {
        keel_context *context = batches ? batches->object.context : NULL;
        keel_raise(context, KEEL_ERROR_ARGUMENT, "distribute: the optimizer is NULL");
        return keel_barrier(context);
    }
    keel_context *context = optimizer->object.context;
    if (batches && batches->object.context != context)
        keel_raise(context, KEEL_ERROR_ARGUMENT,
                   "distribute: the loader belongs to another context");
    if (keel_check_not_tracing(context, "distribute", "Call it before the step.") &&
        keel_rank_count(context) > 1) {
        if (batches && !batches->own_rows)
            batches->own_rows = new_row_count(optimizer);
        keel_start_data_parallel(optimizer, batches ? batches->own_rows : NULL, ++context->clock);
    }
    return keel_barrier(context);
}

bool keel_shard_optimizer(keel_optimizer *optimizer) {
    if (!optimizer)
        return false;
    keel_context *context = optimizer->object.context;
    if (keel_check_not_tracing(context, "shard_optimizer", "Call it before the step.") &&
        keel_rank_count(context) > 1) {
        if (!optimizer->data_parallel.is_on)
            keel_raise(context, KEEL_ERROR_STATE, "shard_optimizer: call keel_distribute first");
        keel_shard_slots(optimizer);
    }
    return keel_barrier(context);
}

void keel_join_ranks(keel_trainer *trainer, bool shards) {
    keel_context *context = keel_usable_trainer(trainer);
    if (keel_rank_count(context) == 1)
        return;
    uint64_t mark = ++context->clock;
    if (!trainer->own_rows) {
        trainer->own_rows = new_row_count(trainer->phases->optimizer);
        keel_broadcast_members(trainer->model, true, 0, mark);
    }
    for (int i = 0; i < trainer->phase_count; i++)
        if (trainer->phases[i].optimizer->data_parallel.rows != trainer->own_rows)
            keel_start_data_parallel(trainer->phases[i].optimizer, trainer->own_rows, mark);
    for (int i = 0; shards && i < trainer->phase_count; i++)
        keel_shard_slots(trainer->phases[i].optimizer);
}

void keel_share_buffers(keel_trainer *trainer) {
    keel_context *context = keel_usable_trainer(trainer);
    if (keel_rank_count(context) > 1)
        keel_broadcast_members(trainer->model, false, 0, ++context->clock);
}

bool keel_next_batch(keel_trainer *trainer, keel_loader *data, keel_batch *batch) {
    batch->loader = data;
    if (!keel_loader_next_share(data, batch->tensors,
                                trainer->carry_count > 0 ? KEEL_CUT_STEADY : KEEL_CUT_EVEN,
                                &batch->share))
        return false;
    float rows = (float)(batch->share.own.end - batch->share.own.begin);
    keel_tensor_write(trainer->own_rows, &rows);
    /* Batch norm trains a lone row with its running statistics, and a resume has only rank 0's. */
    if (batch->trains &&
        batch->share.rows / keel_rank_count(trainer->object.context) / trainer->parts < 2)
        keel_share_buffers(trainer);
    return true;
}

/* So that rank 0 can save all of it, and a resume can cut it anew. */
static void gather_carry(keel_tensor *carry, keel_range own) {
    keel_scope scope = keel_scope_begin(carry->context);
    keel_tensor *mine = keel_zeros_like(carry);
    keel_assign(keel_slice(mine, 0, own.begin, own.end, 1),
                keel_slice(carry, 0, own.begin, own.end, 1));
    keel_assign(carry, keel_all_reduce(mine, KEEL_COMBINE_SUM));
    keel_scope_end(scope);
}

bool keel_sum_figures(keel_trainer *trainer, keel_batch *batch) {
    keel_context *context = trainer->object.context;
    if (keel_rank_count(context) == 1)
        return keel_usable(context);
    for (int i = 0; batch->trains && i < trainer->carry_count; i++)
        gather_carry(trainer->carries[i], batch->share.own);
    double values[2 * KEEL_MAX_FIGURES];
    memcpy(values, batch->figures, sizeof values);
    bool agreed = keel_agree(context, batch->trains ? "train" : "evaluate",
                             (uint64_t)trainer->progress.step, values, KEEL_COUNT(values));
    memcpy(batch->figures, values, sizeof values);
    return agreed;
}

/* Ranks may have drawn different numbers of random streams, and the checkpoint has rank 0's. */
bool keel_all_go_on(keel_trainer *trainer, bool goes_on) {
    keel_context *context = trainer->object.context;
    if (keel_rank_count(context) == 1)
        return goes_on;
    double values[] = {!goes_on,
                       keel_own_rank(context) == 0 ? (double)context->random.next_stream : 0};
    if (!keel_agree(context, "the training hook", 0, values, KEEL_COUNT(values)))
        return false;
    context->random.next_stream = (uint64_t)values[1];
    return values[0] == 0;
}
