/* The stages of keel_judge_data. */
#ifndef KEEL_DATA_JUDGING_JUDGING_H
#define KEEL_DATA_JUDGING_JUDGING_H

#include "data/dataset.h"

#include <keel/judgement.h>

typedef struct keel_judging {
    keel_context *context;
    /* It has no listener, and an error of its own, which a stage that only tries a reading drops.
     */
    keel_memory *memory;
    const keel_dataset_options *options;
    keel_decoding decoding;
    keel_judgement result;
    char reason[512];
} keel_judging;

/* Sets the kind and the reason, and returns true. */
bool keel_give_verdict(keel_judging *self, keel_data_kind kind, const char *format, ...)
    KEEL_PRINTF(3);

static inline void keel_allow_kind(keel_judging *self, int64_t kind) {
    self->result.possible |= (uint64_t)1 << kind;
}

/* Forgets that the file was not in the format that was tried. Any other error stays. */
static inline void keel_drop_format_error(keel_judging *self) {
    if (self->memory->error->code == KEEL_ERROR_FORMAT)
        self->memory->error->code = KEEL_OK;
}

/* Each of these gives a verdict, or raises an error. */
void keel_judge_file(keel_judging *self, const char *path);
void keel_judge_folder(keel_judging *self, const char *path);

/* Each of these returns whether it has given one. With `must_be_table`, rows that do not line up
 * are for the reader of tables to refuse. */
bool keel_judge_conversations(keel_judging *self, const char *path);
bool keel_judge_corpus(keel_judging *self, const char *path);
bool keel_judge_table(keel_judging *self, const char *path, bool must_be_table);

#endif
