/* Running the built programs. */
#ifndef KEEL_TESTS_SUPPORT_COMMAND_H
#define KEEL_TESTS_SUPPORT_COMMAND_H

#include "support/harness.h"

#include <jansson.h>
#include <sys/types.h>

#define FASHION_MNIST "/usr/share/datasets/fashion-mnist"

typedef struct outcome {
    int status;
    char output[1 << 17], errors[1 << 15];
} outcome;

/* Runs a program of the build folder from the scratch folder, with arguments between spaces. With
 * `terminal`, its standard error is a terminal of 100 columns. The result lasts until the next
 * call. */
const outcome *run_program(const char *line, bool terminal);

/* Expects exit code 0. The second gives the JSON on standard output, which lasts until its next
 * call; the third gives standard error. */
const outcome *run_well(const char *line);
json_t *run_json(const char *line);
const char *run_remarks(const char *line);

/* Expects that exit code, nothing on standard output, and `message` on standard error. */
void assert_refused(const char *line, int status, const char *message);

/* Starts one with its output thrown away; and waits for its exit code, or -1 if it was killed. */
pid_t start_program(const char *line);
int wait_for_program(pid_t child);

/* Between these, this process's own output and errors go to a text, which lasts until the next
 * capture. */
void begin_capture(void);
const char *end_capture(void);

double number(const json_t *object, const char *key);
const char *text(const json_t *object, const char *key);

/* printf to a string, which lasts for the next 15 calls. */
const char *line_of(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define assert_holds(haystack, needle) check_holds(HERE, haystack, needle)
void check_holds(const char *what, const char *haystack, const char *needle);

#endif
