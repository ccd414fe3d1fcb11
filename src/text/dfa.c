#include "text/dfa.h"

enum {
    MOST_BYTES = 256 << 20
};

static keel_span content_of(const keel_dfa *dfa, int32_t state) {
    return keel_vocabulary_span(&dfa->states, state / dfa->machine->class_count);
}

static int32_t state_for(keel_dfa *dfa, keel_span content) {
    int32_t columns = dfa->machine->class_count;
    int64_t row = keel_vocabulary_add(dfa->memory, &dfa->states, content) * columns;
    if (keel_dfa_bytes(dfa) > MOST_BYTES)
        keel_error_set(dfa->memory->error, KEEL_ERROR_ARGUMENT,
                       "the constraint is too large: one token's choices take more than 256 MB of "
                       "states. Lower its counts, or give it fewer alternatives.");
    if (dfa->memory->error->code != KEEL_OK ||
        !KEEL_RESERVE(dfa->memory, &dfa->moves, row + columns))
        return KEEL_DFA_DEAD;
    while (dfa->moves.count < row + columns)
        dfa->moves.items[dfa->moves.count++] =
            row == KEEL_DFA_DEAD ? KEEL_DFA_DEAD : KEEL_DFA_UNKNOWN;
    return (int32_t)row;
}

int32_t keel_dfa_find_move(keel_dfa *dfa, int32_t state, uint8_t byte) {
    if (dfa->memory->error->code != KEEL_OK)
        return KEEL_DFA_DEAD;
    keel_span content = dfa->machine->step(dfa->machine, content_of(dfa, state), byte);
    int32_t next = content.length > 0 ? state_for(dfa, content) : KEEL_DFA_DEAD;
    if (dfa->memory->error->code == KEEL_OK)
        dfa->moves.items[state + dfa->machine->classes[byte]] = next;
    return next;
}

bool keel_dfa_accepts(const keel_dfa *dfa, int32_t state) {
    return state != KEEL_DFA_DEAD && dfa->machine->accepts(dfa->machine, content_of(dfa, state));
}

int keel_dfa_plain_length(const keel_dfa *dfa, int32_t state, int enough) {
    return state != KEEL_DFA_DEAD && dfa->machine->plain_length
               ? dfa->machine->plain_length(dfa->machine, content_of(dfa, state), enough)
               : KEEL_MIXED;
}

/* The empty string comes first, and so is the dead state. */
static void begin_states(keel_dfa *dfa) {
    state_for(dfa, keel_span_of(""));
    dfa->start = state_for(dfa, dfa->machine->start(dfa->machine));
}

int32_t keel_dfa_forget(keel_dfa *dfa, int32_t state) {
    keel_span content = content_of(dfa, state);
    keel_vocabulary old = dfa->states;
    dfa->states = (keel_vocabulary){0};
    dfa->moves.count = 0;
    begin_states(dfa);
    state = state_for(dfa, content);
    keel_vocabulary_free(dfa->memory, &old);
    return state;
}

bool keel_dfa_begin(keel_dfa *dfa, keel_memory *memory, keel_machine *machine) {
    *dfa = (keel_dfa){.memory = memory, .machine = machine};
    if (machine && memory->error->code == KEEL_OK)
        begin_states(dfa);
    return memory->error->code == KEEL_OK;
}

void keel_dfa_clear(keel_dfa *dfa) {
    keel_vocabulary_free(dfa->memory, &dfa->states);
    keel_free(dfa->memory, dfa->moves.items);
    if (dfa->machine)
        dfa->machine->free(dfa->machine);
}
