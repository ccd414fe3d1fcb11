/* The linear-chain CRF, from ordinary ops. Those round to the size of the scores, and cannot follow
 * a tag that falls far behind, so a sequence with large scores goes to a slower kernel. */
#include "nn/layers.h"
#include "ops/composite.h"
#include "ops/index.h"
#include "tensor/operands.h"

#include <math.h>

/* The module's tensors. */
enum {
    TRANSITIONS,
    STARTS,
    ENDS
};

/* Up to this size, a score is rounded by less than 1e-5. */
#define ORDINARY_SCORE 64

/* A batch, with each step's part cut out. */
typedef struct chain {
    keel_context *context;
    keel_dtype precision; /* the context's, to be put back */
    int64_t batch, time, tags;
    keel_tensor *transitions, *starts, *ends, *emissions;
    keel_tensor *within; /* bool [batch, time] */
    keel_tensor **steps; /* the emissions, each [batch, 1, tags] */
} chain;

static keel_tensor *refuse_forward(keel_module *self, keel_tensor *x) {
    return KEEL_FAIL(self->object.context, KEEL_ERROR_STATE,
                     "crf: use keel_crf_loss or keel_crf_decode");
}

keel_module *keel_crf(keel_context *context, int64_t tags) {
    if (tags < 1)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "crf: needs 1 tag or more, not %" PRId64,
                         tags);
    keel_scope scope = keel_scope_begin(context);
    keel_module *module = keel_module_new(context, refuse_forward, 0);
    keel_add_parameter(module, "transitions",
                       keel_uniform(context, -0.1, 0.1, KEEL_F32, KEEL_SHAPE(tags, tags)));
    keel_add_parameter(module, "start_transitions",
                       keel_uniform(context, -0.1, 0.1, KEEL_F32, KEEL_SHAPE(tags)));
    keel_add_parameter(module, "end_transitions",
                       keel_uniform(context, -0.1, 0.1, KEEL_F32, KEEL_SHAPE(tags)));
    return keel_finish_layer(scope, module);
}

/* Applies an op whose inputs are those of KEEL_KERNEL_CRF. The last two may be NULL. */
static keel_tensor *apply(const keel_op *descriptor, keel_module *crf, keel_tensor *emissions,
                          keel_tensor *tags, keel_tensor *lengths) {
    const char *op = descriptor->name;
    keel_context *context = keel_check_module(op, crf, keel_tensor_context(emissions));
    if (!context || crf->forward != refuse_forward)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "%s: the module is not a CRF", op);
    keel_tensor *transitions = keel_own_tensor(crf, TRANSITIONS);
    if (!keel_check_tensors(op, KEEL_TENSORS(transitions, emissions)) ||
        !keel_check_float(op, emissions))
        return NULL;
    if (keel_rank(emissions) != 3 || keel_size(emissions, 1) == 0 ||
        keel_size(emissions, 1) > INT32_MAX || keel_size(emissions, 2) != keel_size(transitions, 0))
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE,
                         "%s: the emissions %s must be [batch, time, %" PRId64 "], with some time",
                         op, KEEL_SHOW(&emissions->view.shape), keel_size(transitions, 0));
    if (!keel_check_lengths(op, lengths, emissions))
        return NULL;
    const char *outer = keel_enter_module(crf);
    keel_tensor *result =
        KEEL_APPLY(context, descriptor,
                   KEEL_INPUTS(emissions, transitions, keel_own_tensor(crf, STARTS),
                               keel_own_tensor(crf, ENDS), tags, lengths));
    keel_leave_module(crf, outer);
    return result;
}

static bool begin(chain *self, const keel_call *call) {
    keel_tensor *emissions = call->inputs[CRF_EMISSIONS],
                *transitions = call->inputs[CRF_TRANSITIONS], *lengths = call->inputs[CRF_LENGTHS];
    keel_context *context = emissions->context;
    keel_tensor **steps =
        keel_allocate_zeroed(&context->memory, (size_t)keel_size(emissions, 1), sizeof *steps);
    if (!steps)
        return false;
    *self = (chain){.context = context,
                    .precision = keel_set_precision(context, KEEL_F32),
                    .batch = keel_size(emissions, 0),
                    .time = keel_size(emissions, 1),
                    .tags = keel_size(emissions, 2),
                    .steps = steps};
    keel_dtype dtype =
        keel_compute_dtype(keel_promote(emissions->view.dtype, transitions->view.dtype));
    self->transitions = keel_cast(transitions, dtype);
    self->starts = keel_cast(call->inputs[CRF_STARTS], dtype);
    self->ends = keel_cast(call->inputs[CRF_ENDS], dtype);
    /* Looking a length up in the list of those possible checks it. */
    self->within =
        lengths ? keel_within_lengths(
                      keel_index_select(keel_arange_like(emissions, 0, self->time + 1), 0, lengths),
                      self->time)
                : keel_filled(emissions, KEEL_BOOL, &(keel_shape){2, {self->batch, self->time}}, 1);
    self->emissions = keel_where(keel_unsqueeze(self->within, 2), keel_cast(emissions, dtype),
                                 keel_literal(context, 0));
    return true;
}

static keel_tensor *end(const chain *self, keel_tensor *result) {
    keel_free(&self->context->memory, self->steps);
    keel_set_precision(self->context, self->precision);
    return result;
}

static keel_tensor *emissions_at(const chain *self, int64_t step) {
    return keel_squeeze(self->steps[step], 1);
}

static keel_tensor *within_at(const chain *self, int64_t step) {
    return keel_slice(self->within, 1, step, step + 1, 1);
}

/* A constant to take out of a sum of exponentials. Where all are -inf, any will do. */
static keel_tensor *shift_along(keel_tensor *scores, int64_t axis) {
    return keel_finite_or_zero(keel_max(keel_detach(scores), 1, &axis, true));
}

static keel_tensor *is_large(keel_tensor *scores) {
    return keel_gt(keel_abs(scores), keel_literal(keel_tensor_context(scores), ORDINARY_SCORE));
}

static keel_tensor *any_in_row(keel_tensor *flags) {
    return keel_max(keel_flatten(flags, 1, -1), KEEL_AXES(1), false);
}

/* The log of the sum over all paths, as a term for each position, so that no large total is
 * rounded. The sum over the tags before is a matrix product, once the largest score is taken out of
 * both sides. Sets the bool [batch] `doubtful` where that is not to be trusted. */
static keel_tensor *log_partition(const chain *self, keel_tensor **doubtful) {
    double least = keel_tensor_dtype(self->transitions) == KEEL_F64 ? 1e-250 : 1e-25;
    keel_tensor *column_shifts = shift_along(self->transitions, 0),
                *factors = keel_exp(keel_sub(self->transitions, column_shifts));
    keel_tensor *too_high = keel_gt(
        keel_max(keel_detach(keel_maximum(keel_maximum(self->starts, self->ends), column_shifts)),
                 KEEL_ALL_AXES, false),
        keel_literal(self->context, ORDINARY_SCORE));
    *doubtful = keel_logical_or(too_high, any_in_row(is_large(shift_along(self->emissions, 2))));
    keel_split(keel_masked_fill(self->emissions,
                                keel_reshape(*doubtful, KEEL_SHAPE(self->batch, 1, 1)), 0),
               1, (int)self->time, NULL, self->steps);
    keel_tensor *scores = keel_add(self->starts, emissions_at(self, 0)),
                *smallest = keel_ones_like(scores);
    for (int64_t step = 1; step < self->time && keel_usable(self->context); step++) {
        keel_tensor *shift = self->steps[step - 1] = shift_along(scores, 1);
        scores = keel_sub(scores, shift);
        keel_tensor *sums = keel_clamp(keel_matmul(keel_exp(scores), factors), least, INFINITY);
        smallest =
            keel_where(within_at(self, step), keel_minimum(smallest, keel_detach(sums)), smallest);
        scores = keel_where(
            within_at(self, step),
            keel_add(keel_add(keel_log(sums), column_shifts), emissions_at(self, step)), scores);
    }
    self->steps[self->time - 1] = keel_logsumexp(keel_add(scores, self->ends), KEEL_AXES(1), true);
    keel_tensor *terms = keel_concat((int)self->time, self->steps, 1);
    keel_tensor *fell_behind = any_in_row(keel_le(smallest, keel_literal(self->context, least)));
    *doubtful =
        keel_logical_or(keel_logical_or(*doubtful, fell_behind), any_in_row(is_large(terms)));
    return terms;
}

static keel_tensor *look_up(keel_tensor *table, keel_tensor *index) {
    return keel_reshape(
        keel_index_select(keel_flatten(table, 0, -1), 0, keel_flatten(index, 0, -1)),
        keel_rank(index), keel_sizes(index));
}

/* [batch, time], and 0 past a sequence's end. */
static keel_tensor *path_scores(const chain *self, keel_tensor *tags) {
    keel_tensor *zero = keel_literal(self->context, 0), *within = self->within;
    keel_tensor *emitted =
        keel_squeeze(keel_gather(self->emissions, 2, keel_unsqueeze(tags, 2)), 2);
    keel_tensor *pairs = keel_add(
        keel_mul(keel_slice(tags, 1, 0, -1, 1), keel_integer_literal(self->context, self->tags)),
        keel_slice(tags, 1, 1, self->time, 1));
    keel_tensor *moved =
        keel_concat(KEEL_TENSORS(look_up(self->starts, keel_slice(tags, 1, 0, 1, 1)),
                                 look_up(self->transitions, pairs)),
                    1);
    keel_tensor *is_last =
        keel_ne(within, keel_pad(keel_slice(within, 1, 1, self->time, 1), 1, 0, 1, 0));
    return keel_add(keel_where(within, keel_add(emitted, moved), zero),
                    keel_where(is_last, look_up(self->ends, tags), zero));
}

/* One launch gives all four. */
static keel_tensor *slow_loss_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    static const keel_op op = {.name = "crf_gradient", .kernel = KEEL_KERNEL_CRF_GRADIENT};
    if (node->shared[input])
        return keel_own(node->shared[input]);
    keel_tensor *inputs[] = {[CRF_UPSTREAM] = keel_contiguous(gradient)}, *gradients[CRF_ENDS + 1];
    keel_tensor_type types[KEEL_COUNT(gradients)];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = keel_input(node, i);
    for (int i = 0; i < KEEL_COUNT(types); i++)
        types[i] = (keel_tensor_type){gradient->view.dtype, &keel_input_view(node, i)->shape};
    KEEL_APPLY(node->context, &op, .input_count = KEEL_COUNT(inputs), .inputs = inputs,
               .output_count = KEEL_COUNT(types), .types = types, .outputs = gradients);
    keel_share_gradients(node, KEEL_COUNT(gradients), gradients);
    return gradients[input];
}

/* The losses of the chosen sequences, and 0 for the others. */
static keel_tensor *slow_loss(const chain *self, keel_tensor *tags, keel_tensor *chosen) {
    static const keel_op op = {
        .name = "crf", .kernel = KEEL_KERNEL_CRF, .gradient = slow_loss_gradient};
    keel_tensor *inputs[] = {self->emissions,
                             keel_contiguous(self->transitions),
                             keel_contiguous(self->starts),
                             keel_contiguous(self->ends),
                             tags,
                             keel_mul(keel_sum(self->within, KEEL_AXES(1), false), chosen)};
    if (!keel_usable(self->context))
        return NULL;
    return KEEL_APPLY(self->context, &op, .input_count = KEEL_COUNT(inputs), .inputs = inputs,
                      KEEL_RESULT(self->emissions->view.dtype, &chosen->view.shape));
}

static keel_tensor *crf_loss(const keel_call *call) {
    const char *op = call->op->name;
    keel_tensor *emissions = call->inputs[CRF_EMISSIONS], *tags = call->inputs[CRF_PATHS];
    chain self;
    if (!begin(&self, call))
        return NULL;
    if (keel_check_tensors(op, KEEL_TENSORS(emissions, tags)) &&
        keel_check_indices(op, "tags", tags) &&
        !keel_shape_equal(&tags->view.shape, &(keel_shape){2, {self.batch, self.time}}))
        keel_raise(self.context, KEEL_ERROR_SHAPE, "%s: the tags %s do not fit the emissions %s",
                   op, KEEL_SHOW(&tags->view.shape), KEEL_SHOW(&emissions->view.shape));
    tags =
        keel_where(self.within, keel_cast(tags, KEEL_I64), keel_integer_literal(self.context, 0));
    keel_check_entries(op, self.emissions, 2, tags);
    keel_tensor *scores = path_scores(&self, tags), *doubtful;
    keel_tensor *losses =
        keel_sum(keel_sub(log_partition(&self, &doubtful), scores), KEEL_AXES(1), false);
    keel_tensor *is_quick =
        keel_logical_and(keel_select(self.within, 1, 0), keel_logical_not(doubtful));
    return end(&self, keel_where(is_quick, losses, slow_loss(&self, tags, doubtful)));
}

keel_tensor *keel_crf_loss(keel_module *crf, keel_tensor *emissions, keel_tensor *tags,
                           keel_tensor *lengths) {
    static const keel_op op = {.name = "crf_loss", .forward = crf_loss};
    return apply(&op, crf, emissions, tags, lengths);
}

/* The best path is the same with any constant taken off, and a large one would round the rest. */
static keel_tensor *lowered(keel_tensor *scores, keel_tensor *largest) {
    return keel_where(is_large(largest), keel_sub(scores, largest), scores);
}

static keel_tensor *all_lowered(keel_tensor *scores) {
    return lowered(scores, shift_along(keel_flatten(scores, 0, -1), 0));
}

/* The way forward keeps only each tag's best score. The way back finds the tag before from those,
 * which takes one row of the transitions and not all. */
static keel_tensor *best_paths(const chain *self) {
    keel_tensor **steps = self->steps,
                *incoming = keel_contiguous(keel_transpose(all_lowered(self->transitions), 0, 1));
    keel_split(lowered(self->emissions, shift_along(self->emissions, 2)), 1, (int)self->time, NULL,
               steps);
    steps[0] = keel_add(all_lowered(self->starts), emissions_at(self, 0));
    for (int64_t step = 1; step < self->time && keel_usable(self->context); step++) {
        keel_scope scope = keel_scope_begin(self->context);
        keel_tensor *before = keel_sub(steps[step - 1], shift_along(steps[step - 1], 1));
        keel_tensor *best =
            keel_max(keel_add(keel_unsqueeze(before, 1), incoming), KEEL_AXES(2), false);
        steps[step] =
            keel_scope_escape(scope, keel_where(within_at(self, step),
                                                keel_add(best, emissions_at(self, step)), before));
    }
    steps[self->time - 1] =
        keel_argmax(keel_add(steps[self->time - 1], all_lowered(self->ends)), KEEL_AXES(1), false);
    for (int64_t step = self->time - 2; step >= 0 && keel_usable(self->context); step--) {
        keel_scope scope = keel_scope_begin(self->context);
        keel_tensor *before =
            keel_argmax(keel_add(steps[step], keel_index_select(incoming, 0, steps[step + 1])),
                        KEEL_AXES(1), false);
        steps[step] = keel_scope_escape(
            scope, keel_where(keel_select(self->within, 1, step + 1), before, steps[step + 1]));
    }
    return keel_where(self->within, keel_stack((int)self->time, steps, 1),
                      keel_integer_literal(self->context, -1));
}

static keel_tensor *crf_decode(const keel_call *call) {
    chain self;
    return begin(&self, call) ? end(&self, best_paths(&self)) : NULL;
}

keel_tensor *keel_crf_decode(keel_module *crf, keel_tensor *emissions, keel_tensor *lengths) {
    static const keel_op op = {.name = "crf_decode", .forward = crf_decode};
    bool was_enabled = keel_set_grad_enabled(keel_module_context(crf), false);
    keel_tensor *paths = apply(&op, crf, emissions, NULL, lengths);
    keel_set_grad_enabled(keel_module_context(crf), was_enabled);
    return paths;
}
