/* Rounding the operands of products ahead of them.
 *
 * The rounded copy is a value of its own, so the forward and the backward pass share it, and the
 * program that made the operand can write the copy in its place. */
#include "graph/passes/passes.h"

typedef struct rounding {
    keel_graph *graph;
    keel_tasks tasks;
    keel_view *copies; /* by the value's index; with no storage if it has none that is current */
} rounding;

/* The whole value as rows, if the view is one matrix that covers it, or such a matrix turned. */
static bool as_rows(const keel_view *view, keel_view *rows) {
    *rows = *view;
    while (rows->shape.rank > 2 && (rows->shape.sizes[0] == 1 || rows->strides[0] == 0))
        keel_view_remove_axis(rows, 0);
    if (rows->shape.rank != 2 || rows->shape.sizes[0] < 2 || rows->shape.sizes[1] < 2)
        return false;
    if (rows->strides[1] != 1)
        keel_view_transpose(rows, 0, 1);
    return keel_view_is_contiguous(rows) &&
           (size_t)(keel_shape_count(&rows->shape) * keel_element_bytes(rows->dtype)) ==
               view->storage->bytes;
}

static bool add_copy(rounding *self, const keel_task *product, keel_view rows, keel_view *copy) {
    keel_context *context = self->graph->context;
    keel_dtype precision = keel_launch_precision(&product->launch);
    keel_shape padded = {2,
                         {rows.shape.sizes[0], keel_round_up(rows.shape.sizes[1], KEEL_ROW_UNIT)}};
    keel_storage storage = {rows.storage->device,
                            .bytes =
                                (size_t)(keel_shape_count(&padded) * keel_element_bytes(precision)),
                            .shape = padded, .module = rows.storage->module};
    keel_value *value = keel_add_value(self->graph, &storage, KEEL_VALUE_TEMPORARY);
    if (!value)
        return false;
    value->written = true;
    *copy = keel_view_row_major(&value->storage, precision, &padded);
    copy->shape = rows.shape;
    keel_instruction program[2];
    keel_launch launch = keel_copy_launch(copy, &rows, program);
    launch.origin = product->launch.origin;
    keel_task *task = keel_task_new(context, &launch);
    if (task && KEEL_PUSH(&context->memory, &self->tasks, task)) {
        task->first_member = task->last_member = product->first_member;
        task->is_added = true;
        return true;
    }
    keel_free(&context->memory, task);
    return false;
}

static void round_operand(rounding *self, const keel_task *product, keel_view *view) {
    keel_dtype precision = keel_launch_precision(&product->launch);
    keel_view rows, *copy = &self->copies[keel_value_of(view)->index];
    if (!as_rows(view, &rows) ||
        (view->dtype == precision && rows.shape.sizes[1] % KEEL_ROW_UNIT == 0))
        return;
    bool is_current =
        copy->storage && copy->dtype == precision && keel_shape_equal(&copy->shape, &rows.shape);
    if (!is_current && !add_copy(self, product, rows, copy))
        return;
    view->storage = copy->storage;
    view->dtype = precision;
    for (int axis = 0; axis < view->shape.rank; axis++)
        view->strides[axis] = view->strides[axis] > 1 ? copy->strides[0] : view->strides[axis];
}

void keel_round_operands(keel_graph *graph, keel_tasks *tasks) {
    keel_memory *memory = &graph->context->memory;
    if (tasks->count == 0 || !keel_task_device(tasks->items[0])->rounds_ahead)
        return;
    rounding self = {graph, .copies = keel_allocate_zeroed(memory, (size_t)graph->values.count,
                                                           sizeof(keel_view))};
    for (int64_t i = 0; i < tasks->count && keel_usable(graph->context); i++) {
        keel_task *task = tasks->items[i];
        bool rounds = task->launch.kernel == KEEL_KERNEL_MATMUL &&
                      keel_is_half(keel_launch_precision(&task->launch));
        for (int input = 0; rounds && input < 2; input++)
            round_operand(&self, task, &task->launch.inputs[input]);
        for (int output = 0; output < task->launch.output_count; output++)
            self.copies[keel_value_of(&task->launch.outputs[output])->index].storage = NULL;
        if (KEEL_PUSH(memory, &self.tasks, task))
            tasks->items[i] = NULL;
    }
    keel_free(memory, self.copies);
    keel_tasks_free(graph->context, tasks);
    *tasks = self.tasks;
}
