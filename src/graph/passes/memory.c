/* Planning the arena: a sweep over the tasks that takes the tightest gap for each new temporary. */
#include "graph/passes/arena.h"
#include "graph/passes/passes.h"

typedef struct sweep {
    keel_arena arena;
    keel_piece **pieces; /* by the value's index, while it has one */
    int64_t live, most_live, fullest_at;
} sweep;

static int64_t padded_bytes(const keel_value *value) {
    return keel_round_up(keel_larger((int64_t)value->storage.bytes, 1), KEEL_ALIGNMENT);
}

static void place(sweep *self, keel_value *value, int64_t position) {
    if (padded_bytes(value) > INT64_MAX / 2 - self->arena.size) {
        keel_error_set(self->arena.memory->error, KEEL_ERROR_MEMORY,
                       "out of memory: the step's temporaries cannot be addressed");
        return;
    }
    const keel_piece *piece = self->pieces[value->index] =
        keel_arena_take(&self->arena, padded_bytes(value));
    if (!piece)
        return;
    value->storage.offset = (size_t)piece->begin;
    self->live += padded_bytes(value);
    if (self->live > self->most_live) {
        self->most_live = self->live;
        self->fullest_at = position;
    }
}

static void visit_operands(sweep *self, const keel_launch *launch, int64_t position, bool before) {
    for (int operand = 0; operand < keel_operand_count(launch); operand++) {
        keel_value *value = keel_value_of(&launch->inputs[operand]);
        if (!value || value->kind != KEEL_VALUE_TEMPORARY)
            continue;
        keel_piece **piece = &self->pieces[value->index];
        if (before && !*piece) {
            place(self, value, position);
        } else if (!before && *piece &&
                   keel_larger(value->last_read, value->last_write) == position) {
            keel_arena_give_back(&self->arena, *piece);
            *piece = NULL;
            self->live -= padded_bytes(value);
        }
    }
}

/* A value's `reads` is 1 here once it is listed, under the task that first writes it. */
static void list_portions(const sweep *self, const keel_tasks *tasks, keel_portions *portions) {
    for (int64_t i = 0; i <= self->fullest_at && i < tasks->count; i++) {
        const keel_launch *launch = &tasks->items[i]->launch;
        for (int output = 0; output < launch->output_count; output++) {
            keel_value *value = keel_value_of(&launch->outputs[output]);
            if (value && value->kind == KEEL_VALUE_TEMPORARY && value->reads++ == 0 &&
                keel_larger(value->last_read, value->last_write) >= self->fullest_at)
                (void)KEEL_PUSH(self->arena.memory, portions,
                                (keel_portion){keel_purpose_in(launch->origin.pass),
                                               launch->origin.module, launch->origin.op,
                                               (int64_t)value->storage.bytes});
        }
    }
}

size_t keel_plan_memory(keel_graph *graph, const keel_tasks *tasks, keel_portions *portions) {
    keel_count_reads(graph, NULL);
    for (int64_t i = 0; i < tasks->count; i++)
        keel_note_position(tasks->items[i], i);
    keel_memory *memory = &graph->context->memory;
    sweep self = {{memory},
                  keel_allocate_zeroed(memory, (size_t)graph->values.count, sizeof(keel_piece *))};
    for (int64_t i = 0; i < tasks->count && keel_usable(graph->context); i++) {
        visit_operands(&self, &tasks->items[i]->launch, i, true);
        visit_operands(&self, &tasks->items[i]->launch, i, false);
    }
    list_portions(&self, tasks, portions);
    keel_free(memory, self.pieces);
    keel_arena_clear(&self.arena);
    return (size_t)self.arena.size;
}
