#include "text/subsets.h"

#include "text/nfa.h"

#include <stdlib.h>

typedef struct subsets {
    keel_machine machine;
    keel_memory *memory;
    keel_nfa nfa;
    KEEL_ARRAY(int32_t) members, pending; /* of the set that is being made */
    uint64_t *seen, visit;
} subsets;

static int rising(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

static int32_t member_of(keel_span set, size_t index) {
    int32_t member;
    memcpy(&member, set.text + index * sizeof member, sizeof member);
    return member;
}

static void reach(subsets *self, int32_t member) {
    if (self->seen[member] != self->visit)
        self->pending.items[self->pending.count++] = member;
    self->seen[member] = self->visit;
}

/* The set of all that the pending members lead to with no byte. */
static keel_span close_set(subsets *self) {
    self->members.count = 0;
    while (self->pending.count > 0) {
        int32_t member = self->pending.items[--self->pending.count];
        const keel_nfa_state *state = &self->nfa.states.items[member];
        if (state->other < 0) {
            self->members.items[self->members.count++] = member;
            continue;
        }
        reach(self, state->next);
        reach(self, state->other);
    }
    self->visit++;
    qsort(self->members.items, (size_t)self->members.count, sizeof(int32_t), rising);
    return (keel_span){(const char *)self->members.items,
                       (size_t)self->members.count * sizeof(int32_t)};
}

static keel_span start(keel_machine *machine) {
    subsets *self = (subsets *)machine;
    reach(self, self->nfa.start);
    return close_set(self);
}

static keel_span step(keel_machine *machine, keel_span set, uint8_t byte) {
    subsets *self = (subsets *)machine;
    for (size_t i = 0; i < set.length / sizeof(int32_t); i++) {
        const keel_nfa_state *member = &self->nfa.states.items[member_of(set, i)];
        if (byte >= member->low && byte <= member->high)
            reach(self, member->next);
    }
    return close_set(self);
}

static bool accepts(keel_machine *machine, keel_span set) {
    return member_of(set, 0) == KEEL_NFA_END;
}

static void free_subsets(keel_machine *machine) {
    subsets *self = (subsets *)machine;
    keel_memory *memory = self->memory;
    void *blocks[] = {self->nfa.states.items, self->members.items, self->pending.items, self->seen,
                      self};
    for (int i = 0; i < KEEL_COUNT(blocks); i++)
        keel_free(memory, blocks[i]);
}

static void find_classes(keel_machine *machine, const keel_nfa *nfa) {
    bool is_edge[KEEL_COUNT(machine->classes) + 1] = {true};
    for (int64_t i = 0; i < nfa->states.count; i++)
        is_edge[nfa->states.items[i].low] = is_edge[nfa->states.items[i].high + 1] = true;
    for (int byte = 0; byte < KEEL_COUNT(machine->classes); byte++) {
        machine->class_count += is_edge[byte];
        machine->classes[byte] = (uint8_t)(machine->class_count - 1);
    }
}

keel_machine *keel_pattern_machine(keel_memory *memory, const char *pattern) {
    subsets *self = keel_allocate(memory, sizeof *self);
    if (!self)
        return NULL;
    *self = (subsets){
        .machine = {.start = start, .step = step, .accepts = accepts, .free = free_subsets},
        .memory = memory,
        .visit = 1};
    keel_pattern tree = {0};
    bool built = keel_parse_pattern(memory, pattern, KEEL_DIALECT_PCRE, &tree) &&
                 keel_build_nfa(memory, &tree, &self->nfa);
    keel_pattern_clear(memory, &tree);
    int64_t count = self->nfa.states.count;
    self->seen = built ? keel_allocate_zeroed(memory, (size_t)count, sizeof *self->seen) : NULL;
    if (!self->seen || !KEEL_RESERVE(memory, &self->members, count) ||
        !KEEL_RESERVE(memory, &self->pending, count)) {
        free_subsets(&self->machine);
        return NULL;
    }
    find_classes(&self->machine, &self->nfa);
    return &self->machine;
}
