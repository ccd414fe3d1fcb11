/* An evaluation on standard output. */
#ifndef KEEL_CLI_EVALUATE_PRINTING_H
#define KEEL_CLI_EVALUATE_PRINTING_H

#include <keel/evaluation.h>

/* For a person, with long lists cut; and whole. */
void keel_print_evaluation(const keel_evaluation *evaluation);
void keel_print_evaluation_as_json(const keel_evaluation *evaluation);

#endif
