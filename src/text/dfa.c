#include "text/dfa.h"

#include <stdlib.h>

enum {
    MOST_BYTES = 256 << 20
};

static int rising(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

/* A set's members lie in a vocabulary, and so are not aligned. */
static int32_t member_of(keel_span set, size_t index) {
    int32_t member;
    memcpy(&member, set.text + index * sizeof member, sizeof member);
    return member;
}

static keel_span set_of(const keel_dfa *dfa, int32_t state) {
    return keel_vocabulary_span(&dfa->sets, state / dfa->class_count);
}

static int32_t state_for(keel_dfa *dfa, keel_span set) {
    int64_t row = keel_vocabulary_add(dfa->memory, &dfa->sets, set) * dfa->class_count;
    if (keel_dfa_bytes(dfa) > MOST_BYTES)
        keel_error_set(dfa->memory->error, KEEL_ERROR_ARGUMENT,
                       "the pattern is too large: one token's choices take more than 256 MB of "
                       "states. Lower its counts.");
    if (dfa->memory->error->code != KEEL_OK ||
        !KEEL_RESERVE(dfa->memory, &dfa->moves, row + dfa->class_count))
        return KEEL_DFA_DEAD;
    while (dfa->moves.count < row + dfa->class_count)
        dfa->moves.items[dfa->moves.count++] = KEEL_DFA_UNKNOWN;
    return (int32_t)row;
}

static void reach(keel_dfa *dfa, int32_t member) {
    if (dfa->seen[member] != dfa->visit)
        dfa->pending.items[dfa->pending.count++] = member;
    dfa->seen[member] = dfa->visit;
}

/* The state of all that the pending members lead to with no byte. */
static int32_t close_set(keel_dfa *dfa) {
    dfa->members.count = 0;
    while (dfa->pending.count > 0) {
        int32_t member = dfa->pending.items[--dfa->pending.count];
        const keel_nfa_state *state = &dfa->nfa.states.items[member];
        if (state->other < 0) {
            dfa->members.items[dfa->members.count++] = member;
            continue;
        }
        reach(dfa, state->next);
        reach(dfa, state->other);
    }
    dfa->visit++;
    qsort(dfa->members.items, (size_t)dfa->members.count, sizeof(int32_t), rising);
    return state_for(dfa, (keel_span){(const char *)dfa->members.items,
                                      (size_t)dfa->members.count * sizeof(int32_t)});
}

int32_t keel_dfa_find_move(keel_dfa *dfa, int32_t state, uint8_t byte) {
    if (dfa->memory->error->code != KEEL_OK)
        return KEEL_DFA_DEAD;
    keel_span set = set_of(dfa, state);
    for (size_t i = 0; i < set.length / sizeof(int32_t); i++) {
        const keel_nfa_state *member = &dfa->nfa.states.items[member_of(set, i)];
        if (byte >= member->low && byte <= member->high)
            reach(dfa, member->next);
    }
    int32_t next = dfa->pending.count > 0 ? close_set(dfa) : KEEL_DFA_DEAD;
    if (dfa->memory->error->code == KEEL_OK)
        dfa->moves.items[state + dfa->classes[byte]] = next;
    return next;
}

bool keel_dfa_accepts(const keel_dfa *dfa, int32_t state) {
    return state != KEEL_DFA_DEAD && member_of(set_of(dfa, state), 0) == KEEL_NFA_END;
}

/* The empty set comes first, and so is the dead state. */
static void begin_states(keel_dfa *dfa) {
    close_set(dfa);
    reach(dfa, dfa->nfa.start);
    dfa->start = close_set(dfa);
}

int32_t keel_dfa_forget(keel_dfa *dfa, int32_t state) {
    keel_span set = set_of(dfa, state);
    keel_vocabulary old = dfa->sets;
    dfa->sets = (keel_vocabulary){0};
    dfa->moves.count = 0;
    begin_states(dfa);
    state = state_for(dfa, set);
    keel_vocabulary_free(dfa->memory, &old);
    return state;
}

static void find_classes(keel_dfa *dfa) {
    bool is_edge[KEEL_COUNT(dfa->classes) + 1] = {true};
    for (int64_t i = 0; i < dfa->nfa.states.count; i++)
        is_edge[dfa->nfa.states.items[i].low] = is_edge[dfa->nfa.states.items[i].high + 1] = true;
    for (int byte = 0; byte < KEEL_COUNT(dfa->classes); byte++) {
        dfa->class_count += is_edge[byte];
        dfa->classes[byte] = (uint8_t)(dfa->class_count - 1);
    }
}

bool keel_dfa_compile(keel_dfa *dfa, keel_memory *memory, const char *pattern) {
    *dfa = (keel_dfa){memory, .visit = 1};
    keel_pattern tree = {0};
    bool built =
        keel_parse_pattern(memory, pattern, &tree) && keel_build_nfa(memory, &tree, &dfa->nfa);
    keel_pattern_clear(memory, &tree);
    int64_t count = dfa->nfa.states.count;
    dfa->seen = built ? keel_allocate_zeroed(memory, (size_t)count, sizeof *dfa->seen) : NULL;
    if (!dfa->seen || !KEEL_RESERVE(memory, &dfa->members, count) ||
        !KEEL_RESERVE(memory, &dfa->pending, count))
        return false;
    find_classes(dfa);
    begin_states(dfa);
    return memory->error->code == KEEL_OK;
}

void keel_dfa_clear(keel_dfa *dfa) {
    keel_vocabulary_free(dfa->memory, &dfa->sets);
    void *blocks[] = {dfa->nfa.states.items, dfa->moves.items, dfa->members.items,
                      dfa->pending.items, dfa->seen};
    for (int i = 0; i < KEEL_COUNT(blocks); i++)
        keel_free(dfa->memory, blocks[i]);
}
