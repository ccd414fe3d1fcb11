#include "graph/plan.h"

#include <stdlib.h>

/* How a later trace compares with the plan's. */
typedef struct comparison {
    bool has_new_numbers, has_moved;
} comparison;

void keel_mark_constants(keel_task *task, int64_t index) {
    for (int i = 0; i < task->launch.program.length; i++) {
        keel_instruction *instruction = &task->launch.program.instructions[i];
        if (instruction->opcode == KEEL_CODE_CONSTANT) {
            instruction->operand = (int)index;
            instruction->arguments[0] = (uint8_t)i;
        }
    }
}

/* Another parameter is another model, which deserves packings and recordings of its own. */
static bool values_match(comparison *self, const keel_value *a, const keel_value *b) {
    if (a->kind != b->kind || a->trained != b->trained || a->storage.device != b->storage.device)
        return false;
    if (a->kind != KEEL_VALUE_EXTERNAL)
        return a->storage.bytes == b->storage.bytes;
    self->has_new_numbers |= a->source != b->source;
    return a->source == b->source || !(a->source->is_parameter || b->source->is_parameter);
}

static bool views_match(comparison *self, const keel_view *a, const keel_view *b) {
    if (!a->storage || !b->storage)
        return a->storage == b->storage;
    self->has_moved |= a->offset != b->offset;
    if (keel_value_of(a)->index != keel_value_of(b)->index || a->dtype != b->dtype ||
        a->shape.rank != b->shape.rank)
        return false;
    for (int axis = 0; axis < a->shape.rank; axis++)
        if (a->shape.sizes[axis] != b->shape.sizes[axis] ||
            (a->shape.sizes[axis] > 1 && a->strides[axis] != b->strides[axis]))
            return false;
    return true;
}

static bool programs_match(comparison *self, const keel_program *first, const keel_program *later) {
    if (first->length != later->length || first->result != later->result)
        return false;
    for (int i = 0; i < first->length; i++) {
        const keel_instruction *a = &first->instructions[i], *b = &later->instructions[i];
        if (a->opcode != b->opcode || a->dtype != b->dtype || a->operand != b->operand ||
            memcmp(a->arguments, b->arguments, sizeof a->arguments) != 0)
            return false;
        self->has_new_numbers |= a->constant.integer != b->constant.integer;
    }
    return true;
}

static bool launches_match(comparison *self, const keel_launch *a, const keel_launch *b) {
    if (a->kernel != b->kernel || a->input_count != b->input_count ||
        a->output_count != b->output_count || a->origin.op != b->origin.op ||
        a->origin.module != b->origin.module || a->origin.pass != b->origin.pass ||
        !programs_match(self, &a->program, &b->program))
        return false;
    for (int i = 0; i < keel_operand_count(a); i++)
        if (!views_match(self, &a->inputs[i], &b->inputs[i]))
            return false;
    if (keel_attributes_equal(a, b))
        return true;
    self->has_new_numbers = true;
    return !keel_kernel_of(a)->shapes_plan;
}

/* The passes may have added values to the first. */
static bool graphs_match(comparison *self, const keel_graph *first, const keel_graph *later) {
    if (first->tasks.count != later->tasks.count || first->values.count < later->values.count ||
        first->lasting.count != later->lasting.count || first->has_aliases != later->has_aliases)
        return false;
    for (int64_t i = 0; i < later->tasks.count; i++)
        if (!launches_match(self, &first->tasks.items[i]->launch, &later->tasks.items[i]->launch))
            return false;
    for (int64_t i = 0; i < later->outputs.count; i++)
        if (!views_match(self, &first->outputs.items[i], &later->outputs.items[i]))
            return false;
    for (int64_t i = 0; i < later->values.count; i++)
        if (!values_match(self, first->values.items[i], later->values.items[i]))
            return false;
    return true;
}

static void list_view(keel_memory *memory, keel_places *places, keel_view *view) {
    if (view->storage)
        (void)KEEL_PUSH(memory, &places->views, (keel_placed_view){view, 0});
}

static void list_operands(keel_memory *memory, keel_places *places, const keel_tasks *tasks) {
    for (int64_t i = 0; i < tasks->count; i++)
        for (int operand = 0; operand < keel_operand_count(&tasks->items[i]->launch); operand++)
            list_view(memory, places, &tasks->items[i]->launch.inputs[operand]);
}

static int by_start(const void *first, const void *second) {
    const keel_view *a = (*(keel_placed_view *const *)first)->view,
                    *b = (*(keel_placed_view *const *)second)->view;
    int64_t difference = a->storage == b->storage
                             ? a->offset - b->offset
                             : keel_value_of(a)->index - keel_value_of(b)->index;
    return (difference > 0) - (difference < 0);
}

static bool list_places(keel_plan *plan) {
    keel_graph *graph = plan->graph;
    keel_memory *memory = &graph->context->memory;
    keel_places *places = &plan->places;
    places->views.count = 0;
    list_operands(memory, places, &graph->tasks);
    for (int64_t i = 0; i < graph->outputs.count; i++)
        list_view(memory, places, &graph->outputs.items[i]);
    list_operands(memory, places, &plan->tasks);
    for (int64_t i = 0; i < plan->backups.count; i++)
        list_view(memory, places, &plan->backups.items[i].original);
    int64_t count = places->views.count;
    keel_placed_view **sorted =
        keel_usable(graph->context) && KEEL_RESERVE(memory, &places->offsets, count)
            ? keel_allocate_zeroed(memory, (size_t)count, sizeof(keel_placed_view *))
            : NULL;
    if (!sorted)
        return false;
    for (int64_t i = 0; i < count; i++)
        sorted[i] = &places->views.items[i];
    qsort(sorted, (size_t)count, sizeof(keel_placed_view *), by_start);
    for (int64_t i = 0; i < count; i++) {
        places->offsets.count += i == 0 || by_start(&sorted[i - 1], &sorted[i]) != 0;
        sorted[i]->place = places->offsets.count - 1;
    }
    keel_free(memory, sorted);
    return true;
}

/* Notes where the next listed view now starts. False if its place has gone elsewhere already. */
static bool note_start(keel_places *places, int64_t *listed, const keel_view *view) {
    if (!view->storage)
        return true;
    int64_t *offset = &places->offsets.items[places->views.items[(*listed)++].place];
    *offset = *offset < 0 ? view->offset : *offset;
    return *offset == view->offset;
}

static bool find_offsets(keel_plan *plan, const keel_graph *later) {
    keel_places *places = &plan->places;
    if (places->offsets.count == 0 && !list_places(plan))
        return false;
    for (int64_t i = 0; i < places->offsets.count; i++)
        places->offsets.items[i] = -1;
    int64_t listed = 0;
    for (int64_t i = 0; i < later->tasks.count; i++)
        for (int operand = 0; operand < keel_operand_count(&later->tasks.items[i]->launch);
             operand++)
            if (!note_start(places, &listed, &later->tasks.items[i]->launch.inputs[operand]))
                return false;
    for (int64_t i = 0; i < later->outputs.count; i++)
        if (!note_start(places, &listed, &later->outputs.items[i]))
            return false;
    return true;
}

/* The values that a pass has added have no new offset. */
static void move_views(const keel_places *places) {
    for (int64_t i = 0; i < places->views.count; i++) {
        keel_view *view = places->views.items[i].view;
        int64_t offset = places->offsets.items[places->views.items[i].place];
        if (offset >= 0 && offset != view->offset) {
            view->offset = offset;
            keel_value_of(view)->varies = true;
        }
    }
}

static void take_sources(const keel_graph *graph, const keel_graph *later) {
    for (int64_t i = 0; i < later->lasting.count; i++) {
        keel_value *from = later->lasting.items[i], *to = graph->values.items[from->index];
        keel_storage *old = to->source;
        if (from->kind != KEEL_VALUE_EXTERNAL || from->source == old)
            continue;
        to->storage = from->storage;
        to->source = from->source;
        to->varies = true;
        from->source = old;
    }
}

/* Returns whether it changes from run to run. */
static bool take_numbers(keel_task *task, const keel_graph *later) {
    keel_launch *launch = &task->launch;
    const keel_launch *traced = &later->tasks.items[task->first_member]->launch;
    bool varies = false;
    if (!keel_kernel_of(launch)->shapes_plan && !keel_attributes_equal(launch, traced)) {
        launch->attributes = traced->attributes;
        varies = true;
    }
    for (int i = 0; i < launch->program.length; i++) {
        keel_instruction *instruction = &launch->program.instructions[i];
        if (instruction->opcode != KEEL_CODE_CONSTANT)
            continue;
        const keel_program *origin = &later->tasks.items[instruction->operand]->launch.program;
        keel_constant constant = origin->instructions[instruction->arguments[0]].constant;
        varies |= instruction->constant.integer != constant.integer;
        instruction->constant = constant;
    }
    for (int i = 0; i < keel_operand_count(launch); i++)
        varies |= launch->inputs[i].storage && keel_value_of(&launch->inputs[i])->varies;
    return varies;
}

static void follow_numbers(keel_plan *plan, keel_graph *later) {
    take_sources(plan->graph, later);
    for (int64_t i = 0; i < later->tasks.count; i++) {
        keel_launch *launch = &plan->graph->tasks.items[i]->launch;
        const keel_launch *from = &later->tasks.items[i]->launch;
        launch->attributes = from->attributes;
        memcpy(launch->program.instructions, from->program.instructions,
               (size_t)from->program.length * sizeof(keel_instruction));
    }
    for (int64_t i = 0; i < plan->tasks.count; i++) {
        keel_task *task = plan->tasks.items[i];
        if (take_numbers(task, later) && !task->varies) {
            task->varies = true;
            keel_forget_recording(&plan->recorded);
        }
        if (task->launch.kernel == KEEL_KERNEL_MATMUL &&
            keel_value_of(&task->launch.inputs[1])->varies)
            keel_plan_unpack(plan, task);
    }
}

bool keel_plan_follow(keel_plan *plan, keel_graph *later) {
    keel_graph *graph = plan->graph;
    comparison found = {0};
    if (!graphs_match(&found, graph, later) || (found.has_moved && !find_offsets(plan, later)))
        return false;
    if (found.has_moved)
        move_views(&plan->places);
    if (found.has_moved || found.has_new_numbers)
        follow_numbers(plan, later);
    keel_leaf_states leaves = graph->leaves;
    graph->leaves = later->leaves;
    later->leaves = leaves;
    graph->random_streams = later->random_streams;
    return true;
}
