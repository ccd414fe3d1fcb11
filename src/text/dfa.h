/* A deterministic automaton whose states, each a set of the NFA's, are made as they are reached. */
#ifndef KEEL_TEXT_DFA_H
#define KEEL_TEXT_DFA_H

#include "base/vocabulary.h"
#include "text/nfa.h"

/* A state is the place of its row in the table of moves. */
enum {
    KEEL_DFA_UNKNOWN = -1,
    KEEL_DFA_DEAD = 0
};

typedef struct keel_dfa {
    keel_memory *memory;
    keel_nfa nfa;
    uint8_t classes[256]; /* bytes that no state tells apart share a column */
    int32_t class_count;
    keel_vocabulary sets;
    KEEL_ARRAY(int32_t) moves;
    int32_t start;

    KEEL_ARRAY(int32_t) members, pending; /* of the set that is being made */
    uint64_t *seen, visit;
} keel_dfa;

/* From valid UTF-8. It must be cleared even after a failure. */
bool keel_dfa_compile(keel_dfa *dfa, keel_memory *memory, const char *pattern);
void keel_dfa_clear(keel_dfa *dfa);

/* Works out a move. After an error it gives the dead state. */
int32_t keel_dfa_find_move(keel_dfa *dfa, int32_t state, uint8_t byte);

static inline int32_t keel_dfa_move(keel_dfa *dfa, int32_t state, uint8_t byte) {
    int32_t next = dfa->moves.items[state + dfa->classes[byte]];
    return next != KEEL_DFA_UNKNOWN ? next : keel_dfa_find_move(dfa, state, byte);
}

bool keel_dfa_accepts(const keel_dfa *dfa, int32_t state);

static inline int64_t keel_dfa_bytes(const keel_dfa *dfa) {
    return dfa->sets.characters.count + dfa->moves.count * (int64_t)sizeof(int32_t);
}

/* Forgets every state but the start and this one, and returns what it is now. */
int32_t keel_dfa_forget(keel_dfa *dfa, int32_t state);

#endif
