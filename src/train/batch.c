/* What a trainer does with one batch. */
#include "graph/journal.h"
#include "graph/step.h"
#include "train/trainer.h"

#include <float.h>
#include <math.h>

static void report(const char *call, keel_trainer *trainer, int output, keel_tensor *value) {
    keel_context *context = trainer->object.context;
    if (!trainer->reported)
        keel_raise(context, KEEL_ERROR_STATE, "%s: only the loss function may call it", call);
    else if (keel_tensor_context(value) != context ||
             (output < KEEL_MAX_FIGURES && keel_numel(value) != 1))
        keel_raise(context, KEEL_ERROR_SHAPE, "%s: needs a tensor%s, not %s", call,
                   output < KEEL_MAX_FIGURES ? " of one element" : "",
                   value ? KEEL_SHOW(&value->view.shape) : "NULL");
    else
        keel_replace(&trainer->reported[output], keel_detach(value));
}

void keel_report_count(keel_trainer *trainer, keel_tensor *count) {
    if (trainer)
        report("report_count", trainer, KEEL_FIGURE_COUNT, count);
}

void keel_report_metric(keel_trainer *trainer, const char *name, keel_tensor *mean) {
    if (!name || strcmp(name, "loss") == 0)
        keel_raise(keel_usable_trainer(trainer), KEEL_ERROR_ARGUMENT,
                   "report_metric: needs a name other than \"loss\"");
    int figure = keel_find_figure(trainer, "report_metric", name);
    if (figure >= 0)
        report("report_metric", trainer, figure, mean);
}

void keel_report_predictions(keel_trainer *trainer, keel_tensor *predictions,
                             keel_tensor *targets) {
    if (!trainer || !trainer->scorer)
        return;
    report("report_predictions", trainer, KEEL_OUTPUT_PREDICTIONS, predictions);
    report("report_predictions", trainer, KEEL_OUTPUT_TARGETS, targets);
}

void keel_report_carry(keel_trainer *trainer, int index, keel_tensor *next) {
    if (trainer && index >= 0 && index < trainer->carry_count)
        report("report_carry", trainer, KEEL_OUTPUT_CARRY + index, next);
    else
        keel_raise(keel_usable_trainer(trainer), KEEL_ERROR_ARGUMENT,
                   "report_carry: the trainer carries no tensor number %d", index);
}

/* The gradients are kept as the mean over all that has been counted so far, and not as a sum. So
 * they are of a whole batch's size after every part, which is what the loss scale suits. Returns
 * the part's share of the loss. */
static keel_tensor *share_out(keel_optimizer *optimizer, keel_tensor *loss, keel_tensor *count,
                              keel_tensor *earlier, keel_tensor **counted) {
    count = keel_reshape(keel_cast(count, KEEL_F32), KEEL_SCALAR_SHAPE);
    *counted = keel_add(earlier, count);
    keel_tensor *total = keel_clamp(*counted, FLT_MIN, INFINITY), *kept = keel_div(earlier, total);
    for (int64_t i = 0; i < optimizer->count && keel_usable_optimizer(optimizer); i++) {
        keel_tensor *parameter = optimizer->parameters[i];
        keel_scope scope = keel_scope_begin(parameter->context);
        keel_tensor *gradient = keel_grad(parameter),
                    *shrunk = gradient ? keel_mul(gradient, kept) : NULL;
        if (shrunk)
            keel_replace(&parameter->gradient, shrunk);
        keel_scope_end(scope);
    }
    return keel_mul(loss, keel_div(count, total));
}

void keel_run_duty(keel_tensor *const *inputs, keel_tensor **outputs, void *user) {
    const keel_duty *duty = user;
    keel_phase *phase = duty->phase;
    keel_trainer *trainer = phase->trainer;
    keel_context *context = trainer->object.context;
    keel_tensor *reported[KEEL_OUTPUTS] = {0};
    trainer->reported = reported;
    if (duty->role >= KEEL_ROLE_PART)
        keel_begin_part(context, &phase->statistics);
    keel_tensor *loss = phase->loss(trainer, trainer->model, inputs, phase->user);
    if (duty->role >= KEEL_ROLE_PART)
        keel_end_part(context, duty->role == KEEL_ROLE_LAST_PART);
    report("the loss function", trainer, phase->figure, loss);
    trainer->reported = NULL;
    if (duty->needs_count && !reported[KEEL_FIGURE_COUNT])
        keel_raise(context, KEEL_ERROR_STATE,
                   "train: with packed batches, the loss function must call keel_report_count");
    for (int i = 0; i < trainer->carry_count; i++)
        if (reported[KEEL_OUTPUT_CARRY + i])
            keel_check_same_shape("report_carry", reported[KEEL_OUTPUT_CARRY + i],
                                  inputs[duty->batch_tensors + i]);
    for (int i = 0; i < KEEL_OUTPUTS; i++) {
        bool is_metric = (i > KEEL_FIGURE_COUNT && i < KEEL_MAX_FIGURES && i != phase->figure) ||
                         i >= KEEL_OUTPUT_PREDICTIONS;
        outputs[i] = is_metric && duty->role != KEEL_ROLE_EVALUATE ? NULL : keel_own(reported[i]);
        keel_release(reported[i]);
    }
    if (duty->role >= KEEL_ROLE_PART) {
        keel_tensor *count = outputs[KEEL_FIGURE_COUNT];
        if (!count)
            count =
                keel_full(context, (double)keel_size(inputs[0], 0), KEEL_F32, KEEL_SCALAR_SHAPE);
        loss = share_out(phase->optimizer, loss, count,
                         inputs[duty->batch_tensors + trainer->carry_count],
                         &outputs[KEEL_OUTPUT_COUNTED]);
    }
    keel_tensor *weight =
        outputs[duty->role == KEEL_ROLE_WHOLE ? KEEL_FIGURE_COUNT : KEEL_OUTPUT_COUNTED];
    if (weight && (duty->role == KEEL_ROLE_WHOLE || duty->role == KEEL_ROLE_LAST_PART))
        keel_optimizer_set_count(phase->optimizer, weight);
    if (trainer->eager)
        context->journal->spares_update = true;
    if (duty->role == KEEL_ROLE_PART)
        keel_optimizer_backward(phase->optimizer, loss);
    else if (duty->role != KEEL_ROLE_EVALUATE)
        keel_minimize(phase->optimizer, loss);
}

static keel_step *step_for(keel_duty *duty, int batch_tensors) {
    if (duty->step && duty->batch_tensors == batch_tensors)
        return duty->step;
    keel_trainer *trainer = duty->phase->trainer;
    keel_step_options options;
    keel_step_options_init(&options, sizeof options);
    options.eager = trainer->eager;
    options.recheck = trainer->rechecks;
    options.max_plans = KEEL_MOST_PLANS;
    keel_object_release(duty->step);
    duty->batch_tensors = batch_tensors;
    duty->step = keel_object_take(
        keel_step_new(trainer->object.context, keel_run_duty, duty,
                      batch_tensors + trainer->carry_count + (duty->role >= KEEL_ROLE_PART),
                      KEEL_OUTPUTS, &options));
    if (duty->step)
        duty->step->shared_arena = &trainer->arena;
    return duty->step;
}

static keel_tensor *rows_of(keel_tensor *tensor, keel_range rows) {
    return rows.end - rows.begin == keel_size(tensor, 0)
               ? tensor
               : keel_slice(tensor, 0, rows.begin, rows.end, 1);
}

int64_t keel_count_parts(const keel_trainer *trainer, const keel_batch *batch) {
    return keel_smaller(trainer->parts, batch->share.fetched.end - batch->share.fetched.begin);
}

keel_range keel_rows_of_part(const keel_trainer *trainer, const keel_batch *batch, int64_t part) {
    return keel_share(batch->share.fetched.end - batch->share.fetched.begin, 1, part,
                      keel_count_parts(trainer, batch));
}

int keel_cut_part(const keel_trainer *trainer, const keel_batch *batch, keel_range rows,
                  keel_tensor **inputs) {
    keel_range fetched = batch->share.fetched;
    bool is_packed = batch->loader->source->is_packed;
    for (int i = 0; i < batch->count; i++)
        inputs[i] = is_packed ? batch->tensors[i] : rows_of(batch->tensors[i], rows);
    if (is_packed && rows.end - rows.begin < fetched.end - fetched.begin)
        keel_loader_fetch_again(batch->loader,
                                (keel_range){fetched.begin + rows.begin, fetched.begin + rows.end},
                                inputs);
    for (int i = 0; i < trainer->carry_count; i++)
        inputs[batch->count + i] = rows_of(rows_of(batch->carries[i], fetched), rows);
    return batch->count + trainer->carry_count;
}

static void tally_figures(keel_batch *batch, keel_tensor *const *outputs, int64_t rows) {
    double items =
        outputs[KEEL_FIGURE_COUNT] ? keel_item(outputs[KEEL_FIGURE_COUNT]) : (double)rows;
    for (int figure = KEEL_FIGURE_LOSS; figure < KEEL_MAX_FIGURES && items > 0; figure++) {
        if (outputs[figure]) {
            batch->figures[figure].sum += items * keel_item(outputs[figure]);
            batch->figures[figure].weight += items;
        }
    }
}

/* Returns the count of this part and the earlier ones, if the duty keeps one. */
static keel_tensor *run_part(keel_duty *duty, keel_batch *batch, keel_range rows,
                             keel_tensor *counted, keel_tensor *const *next_carries) {
    const keel_trainer *trainer = duty->phase->trainer;
    keel_scope scope = keel_scope_begin(trainer->object.context);
    keel_tensor *inputs[KEEL_MAX_STEP_TENSORS], *outputs[KEEL_OUTPUTS] = {0};
    inputs[keel_cut_part(trainer, batch, rows, inputs)] = counted;
    duty->needs_count = batch->loader->source->is_packed;
    keel_tensor *next_rows[KEEL_MAX_CARRIES] = {0};
    for (int i = 0; i < trainer->carry_count; i++)
        next_rows[i] = rows_of(next_carries[i], rows);
    keel_step_run(step_for(duty, batch->count), inputs, outputs);
    if (batch->share.own.begin < batch->share.own.end) {
        tally_figures(batch, outputs, rows.end - rows.begin);
        keel_take_scored_rows(duty->phase->trainer, outputs[KEEL_OUTPUT_PREDICTIONS],
                              outputs[KEEL_OUTPUT_TARGETS]);
    }
    for (int i = 0; i < trainer->carry_count; i++) {
        keel_tensor *next = outputs[KEEL_OUTPUT_CARRY + i];
        if (next)
            keel_assign(next_rows[i], next);
    }
    return keel_scope_escape(scope, outputs[KEEL_OUTPUT_COUNTED]);
}

/* The journal takes back the steps before one that fails, which takes back itself. So it need not
 * keep what the batch's last step overwrites. */
static void run_phase(keel_phase *phase, keel_batch *batch, keel_tensor *const *next_carries,
                      keel_journal *journal) {
    keel_trainer *trainer = phase->trainer;
    keel_context *context = trainer->object.context;
    int64_t parts = keel_count_parts(trainer, batch);
    bool accumulates = batch->trains && parts > 1;
    keel_tensor *counted = accumulates ? keel_zeros(context, KEEL_F32, KEEL_SCALAR_SHAPE) : NULL;
    if (accumulates)
        keel_statistics_clear(&phase->statistics);
    for (int64_t part = 0; part < parts && keel_usable(context); part++) {
        journal->is_sealed =
            part == parts - 1 && phase == &trainer->phases[trainer->phase_count - 1];
        keel_duty *duty = &phase->duties[!batch->trains     ? KEEL_ROLE_EVALUATE
                                         : !accumulates     ? KEEL_ROLE_WHOLE
                                         : part < parts - 1 ? KEEL_ROLE_PART
                                                            : KEEL_ROLE_LAST_PART];
        counted =
            run_part(duty, batch, keel_rows_of_part(trainer, batch, part), counted, next_carries);
        if (batch->trains && phase == trainer->phases)
            trainer->last_update = duty;
    }
    if (accumulates && !keel_usable(context))
        keel_optimizer_zero_grad(phase->optimizer);
}

/* Nothing asks for memory after the last update, so a batch that fails can be run again. */
bool keel_run_batch(keel_trainer *trainer, keel_batch *batch) {
    keel_context *context = trainer->object.context;
    keel_scope scope = keel_scope_begin(context);
    uint64_t next_stream = context->random.next_stream;
    keel_journal journal;
    keel_journal_open(context, &journal, false);
    keel_tensor *carries[KEEL_MAX_CARRIES] = {0}, *next_carries[KEEL_MAX_CARRIES] = {0};
    for (int i = 0; i < trainer->carry_count; i++) {
        if (keel_size(batch->carries[i], 0) < batch->share.rows)
            keel_raise(context, KEEL_ERROR_SHAPE,
                       "train: the carried state has %" PRId64 " rows, but the batch has %" PRId64,
                       keel_size(batch->carries[i], 0), batch->share.rows);
        carries[i] = rows_of(batch->carries[i], batch->share.fetched);
        next_carries[i] = keel_clone(carries[i]);
    }
    for (int i = 0; i < trainer->phase_count; i++)
        run_phase(&trainer->phases[i], batch, next_carries, &journal);
    keel_journal_close(&journal, KEEL_UNDO_IF_FAILED);
    for (int i = 0; i < trainer->carry_count; i++)
        keel_assign(carries[i], next_carries[i]);
    keel_scope_end(scope);
    if (!keel_usable(context))
        context->random.next_stream = next_stream;
    return keel_usable(context);
}
