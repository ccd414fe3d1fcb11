/* Running the built programs. */
#ifndef KEEL_TESTS_SUPPORT_COMMAND_H
#define KEEL_TESTS_SUPPORT_COMMAND_H

#include "support/harness.h"

#define FASHION_MNIST "/usr/share/datasets/fashion-mnist"

typedef struct outcome {
    int status;
    char output[16384], errors[16384];
} outcome;

/* Runs a program of the build folder from the scratch folder, with arguments between spaces. With
 * `terminal`, its standard error is a terminal of 100 columns. The result lasts until the next
 * call. */
const outcome *run_program(const char *line, bool terminal);

/* Expects that exit code, nothing on standard output, and `text` on standard error. */
void assert_refused(const char *line, int status, const char *text);

#endif
