/* A deterministic automaton over bytes, whose states are numbered, and whose moves are remembered,
 * as they are reached. A machine says what the states and the moves are. */
#ifndef KEEL_TEXT_DFA_H
#define KEEL_TEXT_DFA_H

#include "base/vocabulary.h"

/* A state is the place of its row in the table of moves. */
enum {
    KEEL_DFA_UNKNOWN = -1,
    KEEL_DFA_DEAD = 0
};

enum {
    KEEL_MIXED = -1 /* in place of a length: some texts of a length can be read, and some cannot */
};

/* A machine's state is a string of bytes, not aligned, from which some text leads to acceptance.
 * One that it returns lasts until its next call, and is empty if there is no such text. */
typedef struct keel_machine keel_machine;
struct keel_machine {
    keel_span (*start)(keel_machine *self);
    keel_span (*step)(keel_machine *self, keel_span state, uint8_t byte);
    bool (*accepts)(keel_machine *self, keel_span state);
    /* Plain text is whole characters that a JSON string holds without an escape. This gives the
     * count of them up to which all such text can be read and past which none can, or `enough` if
     * all of that length can, or KEEL_MIXED. It may be NULL. */
    int (*plain_length)(keel_machine *self, keel_span state, int enough);
    void (*free)(keel_machine *self);
    uint8_t classes[256]; /* bytes that no state tells apart share a column */
    int32_t class_count;
};

typedef struct keel_dfa {
    keel_memory *memory;
    keel_machine *machine;
    keel_vocabulary states;
    KEEL_ARRAY(int32_t) moves;
    int32_t start;
} keel_dfa;

/* Takes over the machine. The automaton must be cleared even after a failure. */
bool keel_dfa_begin(keel_dfa *dfa, keel_memory *memory, keel_machine *machine);
void keel_dfa_clear(keel_dfa *dfa);

/* Works out a move. After an error it gives the dead state. */
int32_t keel_dfa_find_move(keel_dfa *dfa, int32_t state, uint8_t byte);

static inline int32_t keel_dfa_move(keel_dfa *dfa, int32_t state, uint8_t byte) {
    int32_t next = dfa->moves.items[state + dfa->machine->classes[byte]];
    return next != KEEL_DFA_UNKNOWN ? next : keel_dfa_find_move(dfa, state, byte);
}

bool keel_dfa_accepts(const keel_dfa *dfa, int32_t state);
int keel_dfa_plain_length(const keel_dfa *dfa, int32_t state, int enough);

static inline int64_t keel_dfa_bytes(const keel_dfa *dfa) {
    return dfa->states.characters.count + dfa->moves.count * (int64_t)sizeof(int32_t);
}

/* Forgets every state but the start and this one, and returns what it is now. */
int32_t keel_dfa_forget(keel_dfa *dfa, int32_t state);

#endif
