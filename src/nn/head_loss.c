/* A head and its cross-entropy, a chunk of rows at a time. Each chunk's gradients are found while
 * its logits exist, so the backward pass only scales them, and no product is computed twice. */
#include "autograd/backward.h"
#include "nn/module.h"
#include "ops/composite.h"

#include <keel/keel.h>

#define OP "head_cross_entropy"

enum {
    LOGITS_IN_CHUNK = 1 << 23,
    /* With fewer rows, a product would spend its time on reading the weight. */
    FEWEST_CHUNK_ROWS = 64,
    CHUNK_ROW_UNIT = 16,
    IGNORED = -100,
    /* The loss scale is not known until the backward pass. But the gradient of a row's loss for a
     * logit lies between -1 and 1, so one factor keeps it within f16's range for any model. */
    GRADIENT_FACTOR = 256
};

typedef KEEL_ARRAY(keel_tensor *) tensor_list;

typedef struct head_loss {
    keel_context *context;
    keel_module *head;
    keel_tensor *states, *targets; /* [rows, width] and [rows] */
    bool finds_gradients;
    double factor;
    /* A chunk of the states, and then the head's trained parameters. */
    tensor_list leaves;
    tensor_list pieces; /* the gradient of each chunk of the states */
    keel_tensor *total;
} head_loss;

/* The node's inputs are these two, then the tensors that need a gradient, and then as many again:
 * the gradient of the total for each, times the factor. */
enum {
    INPUT_TOTAL,
    INPUT_COUNT,
    FIRST_TRAINED
};

static keel_tensor *divide_total(const keel_call *call) {
    return keel_div(call->inputs[INPUT_TOTAL], call->inputs[INPUT_COUNT]);
}

static keel_tensor *scale_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    keel_tensor *found = keel_input(node, input + (node->input_count - FIRST_TRAINED) / 2);
    keel_tensor *share = keel_div_scalar(keel_div(gradient, keel_input(node, INPUT_COUNT)),
                                         *(const double *)node->attributes);
    return found ? keel_mul(keel_upcast(found), share) : NULL;
}

static void list_leaves(head_loss *self) {
    keel_context *context = self->context;
    const keel_members *parameters = keel_module_parameters(self->head);
    (void)KEEL_PUSH(&context->memory, &self->leaves, NULL);
    self->factor = GRADIENT_FACTOR;
    for (int64_t i = 0; parameters && i < parameters->count; i++) {
        keel_tensor *parameter = parameters->items[i].tensor;
        if (parameter->requires_grad)
            (void)KEEL_PUSH(&context->memory, &self->leaves, parameter);
        /* Its gradient is a sum over rows in f16, which has no room for the factor. */
        if (parameter->requires_grad && parameter->view.dtype == KEEL_F16)
            self->factor = 1;
    }
}

/* Returns the number of classes. */
static int64_t add_chunk(head_loss *self, keel_range rows) {
    keel_context *context = self->context;
    keel_scope scope = keel_scope_begin(context);
    uint64_t start = ++context->clock;
    keel_tensor *chunk = keel_slice(self->states, 0, rows.begin, rows.end, 1);
    if (self->finds_gradients)
        chunk = keel_set_requires_grad(keel_detach(chunk), keel_requires_grad(self->states));
    keel_cross_entropy_options options;
    keel_cross_entropy_options_init(&options, sizeof options);
    options.reduction = KEEL_REDUCE_SUM;
    keel_tensor *logits = keel_forward(self->head, chunk);
    keel_tensor *sum =
        keel_cross_entropy_with(keel_precision(context) == KEEL_F32 ? keel_upcast(logits) : logits,
                                keel_slice(self->targets, 0, rows.begin, rows.end, 1), &options);
    int64_t classes = keel_usable(context) ? keel_size(logits, -1) : 1;
    if (self->finds_gradients && keel_requires_grad(sum)) {
        self->leaves.items[0] = chunk;
        keel_add_incoming(OP, sum, keel_mul_scalar(keel_ones_like(sum), self->factor), start,
                          self->leaves.count, self->leaves.items);
    }
    if (self->finds_gradients && keel_requires_grad(chunk)) {
        keel_tensor *piece = chunk->incoming ? chunk->incoming : keel_zeros_like(chunk);
        if (KEEL_PUSH(&context->memory, &self->pieces, piece))
            keel_hold(piece);
        keel_replace(&chunk->incoming, NULL);
    }
    sum = self->finds_gradients ? keel_detach(sum) : sum;
    keel_replace(&self->total, self->total ? keel_add(self->total, sum) : sum);
    keel_scope_end(scope);
    return classes;
}

/* Any module may be the head, so the number of classes is known only after a first chunk. */
static void add_chunks(head_loss *self, int64_t chunk_rows) {
    int64_t rows = keel_size(self->states, 0),
            done = keel_smaller(rows, chunk_rows > 0 ? chunk_rows : FEWEST_CHUNK_ROWS),
            classes = add_chunk(self, (keel_range){0, done});
    if (chunk_rows == 0) {
        int64_t most = keel_larger(LOGITS_IN_CHUNK / keel_larger(classes, 1), FEWEST_CHUNK_ROWS);
        chunk_rows = keel_round_up(
            keel_divide_up(rows - done, keel_larger(keel_divide_up(rows - done, most), 1)),
            CHUNK_ROW_UNIT);
    }
    for (; done < rows && keel_usable(self->context); done += chunk_rows)
        add_chunk(self, (keel_range){done, done + keel_smaller(chunk_rows, rows - done)});
}

static keel_tensor *count_targets(const head_loss *self) {
    keel_tensor *ignored = keel_integer_literal(self->context, IGNORED);
    keel_tensor *count =
        keel_sum(keel_ne(keel_cast(self->targets, KEEL_I64), ignored), KEEL_ALL_AXES, false);
    return keel_maximum(keel_cast(count, keel_tensor_dtype(self->total)),
                        keel_literal(self->context, 1));
}

static keel_tensor *record_mean(head_loss *self) {
    static const keel_op op = {.name = OP, .forward = divide_total, .gradient = scale_gradient};
    keel_memory *memory = &self->context->memory;
    keel_tensor *const *leaves = self->leaves.items;
    keel_tensor *count = count_targets(self),
                *joined = self->pieces.count > 0
                              ? keel_concat((int)self->pieces.count, self->pieces.items, 0)
                              : NULL;
    tensor_list inputs = {0};
    (void)KEEL_PUSH(memory, &inputs, self->total);
    (void)KEEL_PUSH(memory, &inputs, count);
    for (int64_t i = 0; i < self->leaves.count; i++)
        (void)KEEL_PUSH(memory, &inputs, i == 0 ? self->states : leaves[i]);
    for (int64_t i = 0; i < self->leaves.count; i++)
        (void)KEEL_PUSH(memory, &inputs, i == 0 ? joined : leaves[i]->incoming);
    keel_tensor *mean = KEEL_APPLY(self->context, &op, .input_count = (int)inputs.count,
                                   .inputs = inputs.items, KEEL_ATTRIBUTES(self->factor));
    keel_free(memory, inputs.items);
    return mean;
}

static void clear(head_loss *self) {
    for (int64_t i = 1; i < self->leaves.count; i++)
        keel_replace(&self->leaves.items[i]->incoming, NULL);
    for (int64_t i = 0; i < self->pieces.count; i++)
        keel_release(self->pieces.items[i]);
    keel_release(self->total);
    keel_free(&self->context->memory, self->leaves.items);
    keel_free(&self->context->memory, self->pieces.items);
}

static bool check_arguments(keel_module *head, keel_tensor *states, keel_tensor *targets,
                            int64_t chunk_rows) {
    keel_context *context = keel_check_tensors(OP, KEEL_TENSORS(states, targets));
    if (!context || !keel_check_rows(OP, states, "width"))
        return false;
    if (keel_module_context(head) != context || chunk_rows < 0)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           OP
                           ": takes a module of the states' context, and 0 or more rows a chunk");
    if (!keel_is_integer(targets->view.dtype))
        return KEEL_REFUSE(context, KEEL_ERROR_DTYPE,
                           OP ": the targets must be i64, i32 or u8, not %s",
                           keel_dtype_name(targets->view.dtype));
    keel_shape rows = states->view.shape;
    rows.rank--;
    return keel_shape_equal(&rows, &targets->view.shape) ||
           KEEL_REFUSE(context, KEEL_ERROR_SHAPE,
                       OP ": the states %s and the targets %s must be [..., width] and [...]",
                       KEEL_SHOW(&states->view.shape), KEEL_SHOW(&targets->view.shape));
}

keel_tensor *keel_head_cross_entropy_with(keel_module *head, keel_tensor *states,
                                          keel_tensor *targets, int64_t chunk_rows) {
    if (!check_arguments(head, states, targets, chunk_rows))
        return NULL;
    keel_context *context = states->context;
    keel_scope scope = keel_scope_begin(context);
    /* Under keel_recompute a backward pass is under way, and no other can start. There the chunks
     * go on the tape as any ops do. */
    head_loss self = {
        .context = context,
        .head = head,
        .states = keel_reshape(states, KEEL_SHAPE(keel_numel(targets), keel_size(states, -1))),
        .targets = keel_reshape(targets, KEEL_SHAPE(keel_numel(targets))),
        .finds_gradients = context->grad_enabled && !context->in_backward};
    if (self.finds_gradients)
        list_leaves(&self);
    if (keel_usable(context))
        add_chunks(&self, chunk_rows);
    keel_tensor *mean = !keel_usable(context)  ? NULL
                        : self.finds_gradients ? record_mean(&self)
                                               : keel_div(self.total, count_targets(&self));
    clear(&self);
    return keel_scope_escape(scope, mean);
}

keel_tensor *keel_head_cross_entropy(keel_module *head, keel_tensor *states, keel_tensor *targets) {
    return keel_head_cross_entropy_with(head, states, targets, 0);
}
