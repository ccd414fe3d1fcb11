/* The page of keel evaluate --html. */
#ifndef KEEL_CLI_PAGE_PAGE_H
#define KEEL_CLI_PAGE_PAGE_H

#include <keel/evaluation.h>

enum {
    KEEL_PAGE_MISTAKES = 24 /* that the evaluation should keep */
};

/* What was evaluated. */
typedef struct keel_page_subject {
    const char *model, *data; /* as they were typed; the first may be a run, with its log */
    bool was_trained_on;
} keel_page_subject;

/* Replaces `file` atomically. */
bool keel_write_page(keel_context *context, const char *file, const keel_evaluation *evaluation,
                     keel_page_subject subject);

#endif
