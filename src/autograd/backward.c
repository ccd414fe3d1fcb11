#include "autograd/backward.h"

#include "autograd/leaf.h"
#include "graph/diagnose.h"
#include "graph/journal.h"
#include "graph/trace.h"

#include <keel/autograd.h>
#include <keel/create.h>
#include <keel/elementwise.h>
#include <keel/precision.h>
#include <keel/reduce.h>

#include <stdlib.h>

typedef struct backward_pass {
    keel_context *context;
    uint64_t id;
    KEEL_ARRAY(keel_node *) nodes;
    KEEL_ARRAY(keel_tensor *) leaves;
    void (*watch)(void *watcher);
    void *watcher;
    bool skips_totals; /* with the gradients that the leaves have already */
} backward_pass;

static void want_leaf(backward_pass *pass, keel_tensor *leaf) {
    if (leaf->requires_grad && leaf->mark != pass->id &&
        KEEL_PUSH(&pass->context->memory, &pass->leaves, leaf))
        leaf->mark = pass->id;
}

static void reach(backward_pass *pass, keel_tensor *tensor, bool every_leaf) {
    keel_node *node = tensor->node;
    if (!node && every_leaf)
        want_leaf(pass, tensor);
    else if (node && node->visited_by != pass->id &&
             KEEL_PUSH(&pass->context->memory, &pass->nodes, node))
        node->visited_by = pass->id;
}

static bool is_needed(const backward_pass *pass, const keel_tensor *tensor) {
    return tensor->node ? tensor->node->needed : tensor->mark == pass->id;
}

static int by_sequence(const void *a, const void *b) {
    uint64_t first = (*(keel_node *const *)a)->sequence,
             second = (*(keel_node *const *)b)->sequence;
    return (first > second) - (first < second);
}

/* Lists the nodes under the root in the order they ran, and marks those that lead to a wanted leaf.
 */
static void find_nodes(backward_pass *pass, keel_tensor *root, bool every_leaf) {
    reach(pass, root, every_leaf);
    for (int64_t next = 0; next < pass->nodes.count; next++) {
        const keel_node *node = pass->nodes.items[next];
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i].tracked)
                reach(pass, node->inputs[i].tensor, every_leaf);
    }
    if (pass->nodes.count > 1)
        qsort(pass->nodes.items, (size_t)pass->nodes.count, sizeof(keel_node *), by_sequence);
    for (int64_t next = 0; next < pass->nodes.count; next++) {
        keel_node *node = pass->nodes.items[next];
        node->needed = false;
        for (int i = 0; i < node->input_count; i++)
            node->needed |= node->inputs[i].tracked && is_needed(pass, node->inputs[i].tensor);
    }
}

static void send(keel_tensor *tensor, keel_tensor *gradient) {
    const keel_view *view = &tensor->view;
    keel_tensor **total = keel_gradient_so_far(tensor);
    gradient = keel_sum_to(gradient, view->dtype, view->shape.rank, view->shape.sizes);
    if (gradient)
        keel_replace(total, *total ? keel_add(*total, gradient) : gradient);
}

static void run_node(backward_pass *pass, keel_node *node);

static bool is_input_of(const keel_node *node, const keel_tensor *tensor) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i].tensor == tensor)
            return true;
    return false;
}

/* Passes the gradient through the nodes that the repeat records. They end at the node's own inputs,
 * whose nodes this pass has visited, and so are not listed again. Any state that the repeat moves,
 * such as running statistics, is put back. */
static void run_repeat(backward_pass *pass, const keel_node *node) {
    keel_context *context = pass->context;
    keel_scope scope = keel_scope_begin(context);
    uint64_t start = context->clock;
    context->origin.op = NULL;
    keel_journal journal;
    keel_journal_open(context, &journal, false);
    keel_set_grad_enabled(context, true);
    keel_tensor *root = node->op->repeat(node);
    journal.is_sealed = true;
    keel_set_grad_enabled(context, false);
    backward_pass inner = {context, pass->id};
    if (root)
        find_nodes(&inner, root, false);
    for (int64_t next = 0; next < inner.nodes.count; next++) {
        const keel_node *made = inner.nodes.items[next];
        for (int i = 0; i < made->input_count; i++)
            if (made->inputs[i].tracked && made->inputs[i].tensor->made_at < start &&
                !is_input_of(node, made->inputs[i].tensor))
                keel_raise(context, KEEL_ERROR_STATE,
                           "%s: %s reads a tensor that needs a gradient, but is neither an input "
                           "nor a parameter",
                           node->op->name, made->origin.op);
    }
    if (root && keel_usable(context) && is_needed(pass, root))
        send(root, node->outputs[0].gradient);
    for (int64_t next = inner.nodes.count - 1; next >= 0; next--)
        run_node(pass, inner.nodes.items[next]);
    keel_free(&context->memory, inner.nodes.items);
    keel_journal_close(&journal, KEEL_UNDO_WRITES);
    keel_scope_end(scope);
}

/* Gradients are released as soon as they have been passed on, so their memory is reused while it is
 * still in the cache. */
static void run_node(backward_pass *pass, keel_node *node) {
    keel_context *context = pass->context;
    bool reached = false;
    for (int i = 0; i < node->output_count; i++)
        reached |= node->outputs[i].gradient != NULL;
    context->origin = node->origin;
    keel_tensor *shared[KEEL_SHARED_TENSORS] = {0};
    node->shared = shared;
    if (reached && node->op->repeat && keel_usable(context))
        run_repeat(pass, node);
    for (int i = 0; reached && !node->op->repeat && i < node->input_count && keel_usable(context);
         i++) {
        keel_tensor *input = node->inputs[i].tensor;
        if (!node->inputs[i].tracked || !is_needed(pass, input))
            continue;
        keel_scope scope = keel_scope_begin(context);
        send(input, node->op->gradient(node, i, node->outputs[0].gradient));
        keel_scope_end(scope);
    }
    node->shared = NULL;
    for (int i = 0; i < KEEL_SHARED_TENSORS; i++)
        keel_release(shared[i]);
    for (int i = 0; i < node->output_count; i++)
        keel_replace(&node->outputs[i].gradient, NULL);
}

static void note_last_users(const backward_pass *pass) {
    for (int64_t next = pass->nodes.count - 1; next >= 0; next--) {
        const keel_node *node = pass->nodes.items[next];
        for (int i = 0; i < node->input_count; i++) {
            keel_tensor *input = node->inputs[i].tensor;
            if (node->inputs[i].tracked && !input->node && is_needed(pass, input))
                input->last_user = node;
        }
    }
}

static void complete_leaves(const backward_pass *pass, const keel_node *node) {
    bool has_news = false;
    for (int i = 0; i < node->input_count; i++) {
        keel_tensor *input = node->inputs[i].tensor;
        if (!input || input->last_user != node)
            continue;
        keel_total_gradients(pass->context, 1, &input);
        input->last_user = NULL;
        has_news = true;
    }
    if (has_news)
        pass->watch(pass->watcher);
}

static void run_pass(backward_pass *pass, keel_tensor *root, keel_tensor *seed) {
    keel_context *context = pass->context;
    keel_origin origin = context->origin;
    bool was_enabled = keel_set_grad_enabled(context, false);
    /* The dtypes of the forward pass decide those of the gradients. */
    keel_dtype precision = keel_set_precision(context, KEEL_F32);
    context->in_backward = true;
    context->origin.pass = KEEL_PASS_BACKWARD;

    keel_scope scope = keel_scope_begin(context);
    send(root, keel_detach(seed));
    keel_scope_end(scope);
    bool is_watched = pass->watch && pass->nodes.count > 0;
    if (is_watched)
        note_last_users(pass);
    for (int64_t next = pass->nodes.count - 1; next >= 0; next--) {
        run_node(pass, pass->nodes.items[next]);
        if (is_watched)
            complete_leaves(pass, pass->nodes.items[next]);
    }
    context->origin = (keel_origin){"accumulate", origin.module, KEEL_PASS_BACKWARD};
    if (!is_watched && !pass->skips_totals)
        keel_total_gradients(context, pass->leaves.count, pass->leaves.items);

    context->in_backward = false;
    context->precision = precision;
    context->origin = origin;
    keel_set_grad_enabled(context, was_enabled);
}

/* With no list of leaves, it serves them all, and deposits their gradients. */
void keel_find_gradients(keel_tensor *root, keel_tensor *seed, int64_t count,
                         keel_tensor *const *leaves, void (*watch)(void *watcher), void *watcher) {
    keel_context *context = keel_check_tensors("backward", KEEL_TENSORS(root, seed));
    if (!context || !keel_check_same_shape("backward", root, seed))
        return;
    if (context->in_backward) {
        keel_raise(context, KEEL_ERROR_STATE,
                   "backward: a gradient function cannot start another backward pass");
        return;
    }
    backward_pass pass = {
        .context = context, .id = ++context->clock, .watch = watch, .watcher = watcher};
    for (int64_t i = 0; leaves && i < count; i++)
        want_leaf(&pass, leaves[i]);
    find_nodes(&pass, root, !leaves);
    if (!is_needed(&pass, root))
        keel_raise(context, KEEL_ERROR_STATE,
                   "backward: the loss does not depend on %s; it may have been detached, or "
                   "computed with gradients off",
                   leaves ? "any parameter of this optimizer that is not frozen"
                          : "any tensor that requires a gradient");
    for (int64_t i = 0; i < pass.leaves.count; i++)
        keel_trace_leaf(pass.leaves.items[i]);
    if (keel_usable(context))
        run_pass(&pass, root, seed);
    if (!leaves)
        keel_deposit_gradients(context, pass.leaves.count, pass.leaves.items, KEEL_UNSCALED);
    keel_free(&context->memory, pass.nodes.items);
    keel_free(&context->memory, pass.leaves.items);
}

void keel_add_incoming(const char *op, keel_tensor *root, keel_tensor *seed, uint64_t start,
                       int64_t count, keel_tensor *const *leaves) {
    keel_context *context = keel_check_tensors(op, KEEL_TENSORS(root, seed));
    if (!context)
        return;
    backward_pass pass = {.context = context, .id = ++context->clock, .skips_totals = true};
    for (int64_t i = 0; i < count; i++)
        want_leaf(&pass, leaves[i]);
    find_nodes(&pass, root, false);
    for (int64_t next = pass.nodes.count - 1; next >= 0; next--) {
        const keel_node *node = pass.nodes.items[next];
        for (int i = 0; i < node->input_count; i++) {
            const keel_tensor *input = node->inputs[i].tensor;
            if (node->inputs[i].tracked && input->made_at < start && input->mark != pass.id)
                keel_raise(context, KEEL_ERROR_STATE,
                           "%s: %s reads a tensor that needs a gradient, but is neither an input "
                           "nor a parameter",
                           op, node->origin.op);
        }
    }
    if (keel_usable(context) && is_needed(&pass, root))
        run_pass(&pass, root, seed);
    keel_free(&context->memory, pass.nodes.items);
    keel_free(&context->memory, pass.leaves.items);
}

keel_context *keel_check_loss(const char *op, keel_tensor *loss) {
    keel_context *context = keel_check_tensors(op, 1, &loss);
    if (context && keel_numel(loss) != 1)
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE,
                         "%s: the loss must have one element, not the shape %s", op,
                         KEEL_SHOW(&loss->view.shape));
    return context;
}

void keel_backward(keel_tensor *loss) {
    keel_scope scope = keel_scope_begin(keel_check_loss("backward", loss));
    keel_find_gradients(loss, keel_ones_like(loss), 0, NULL, NULL, NULL);
    keel_scope_end(scope);
}

void keel_backward_with(keel_tensor *output, keel_tensor *output_gradient) {
    keel_find_gradients(output, output_gradient, 0, NULL, NULL, NULL);
}

void keel_diagnose_tape(keel_context *context, keel_tensor *loss, void (*repeat)(void *argument),
                        void *argument) {
    keel_error original = context->error;
    keel_inspector inspector = keel_start_inspector(context);
    backward_pass pass = {.context = context, .id = ++context->clock};
    if (loss)
        find_nodes(&pass, loss, false);
    for (int64_t i = 0; i < pass.nodes.count && keel_usable(context); i++)
        keel_inspect_node(&inspector, pass.nodes.items[i]);
    keel_free(&context->memory, pass.nodes.items);
    context->inspector = &inspector;
    repeat(argument);
    context->inspector = NULL;
    keel_report_divergence(&inspector, &original);
    keel_free(&context->memory, inspector.findings.items);
}
