/* A journal keeps what is overwritten while it is open, so that the writes can be taken back. It
 * covers storage that is older than itself. Journals nest.
 *
 * One that opens during a trace puts its copies into that trace. One that opens outside sees the
 * writes of a captured step when its plan runs. */
#ifndef KEEL_GRAPH_JOURNAL_H
#define KEEL_GRAPH_JOURNAL_H

#include "tensor/tensor.h"

/* Both storages are held. */
typedef struct keel_journal_entry {
    keel_view original, copy;
    uint64_t version; /* of the original, before the write */
} keel_journal_entry;

/* A leaf's gradient before the step. Both tensors are held. */
typedef struct keel_gradient_entry {
    keel_tensor *leaf, *gradient;
    unsigned kinds;
} keel_gradient_entry;

typedef struct keel_journal {
    keel_context *context;
    struct keel_journal *outer;
    const struct keel_graph *tracing;
    uint64_t opened_at;
    /* That of an eager step. Only it keeps gradients, and lets keel_interrupt in. */
    bool is_step;
    bool is_sealed; /* it keeps nothing more */
    /* The step ends with an optimizer's update, which either fails or changes everything. */
    bool spares_update;
    bool is_updating; /* so it is too late for an interrupt */
    KEEL_ARRAY(keel_journal_entry) entries;
    KEEL_ARRAY(keel_gradient_entry) gradients;
} keel_journal;

void keel_journal_open(keel_context *context, keel_journal *journal, bool is_step);

/* Whether any open journal would keep a write that came now. */
bool keel_journals_listen(const keel_context *context);

/* Each comes before a change, and tells all open journals. */
void keel_journal_note_launch(keel_context *context, const keel_launch *launch);
void keel_journal_note_view(keel_context *context, const keel_view *view);
void keel_journal_note_gradient(keel_tensor *leaf);

typedef enum keel_journal_end {
    KEEL_KEEP_WRITES,
    KEEL_UNDO_WRITES,
    KEEL_UNDO_IF_FAILED /* which first waits for the device, if there is anything to undo */
} keel_journal_end;

/* It must be the innermost. It works while an error stands. */
void keel_journal_close(keel_journal *journal, keel_journal_end end);

#endif
