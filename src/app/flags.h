/* Command lines, from tables of flags. */
#ifndef KEEL_APP_FLAGS_H
#define KEEL_APP_FLAGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    KEEL_EXIT_DONE = 0,
    KEEL_EXIT_FAILED = 1,
    KEEL_EXIT_USAGE = 2,
    KEEL_EXIT_DIVERGED = 3
};

enum {
    KEEL_MAX_LIST = 64
};

typedef struct keel_number_list {
    int count;
    int64_t values[KEEL_MAX_LIST];
} keel_number_list;

/* Each comment gives the type of the field that the flag sets. */
typedef enum keel_flag_kind {
    KEEL_FLAG_SWITCH, /* bool */
    KEEL_FLAG_TEXT,   /* const char * */
    KEEL_FLAG_COUNT,  /* int64_t, 1 or more */
    KEEL_FLAG_SEED,   /* int64_t, 0 or more */
    KEEL_FLAG_RATE,   /* double, finite and not negative */
    KEEL_FLAG_COUNTS, /* keel_number_list, of counts between commas */
    KEEL_FLAG_CHOICE  /* int: which of the words between bars in `value` */
} keel_flag_kind;

/* The choices of --dtype, in the order of keel_dtype. */
#define KEEL_PRECISIONS "f32|bf16|f16"

/* A table ends with a flag that has no name. */
typedef struct keel_flag {
    const char *name;
    const char *value; /* how the help shows its value */
    keel_flag_kind kind;
    size_t offset;
    const char *help;
} keel_flag;

typedef struct keel_flag_table {
    const keel_flag *flags;
    void *fields;
} keel_flag_table;

typedef struct keel_command {
    const char *name; /* as typed: "keel train mlp" */
    const char *usage, *summary, *example;
    keel_flag_table tables[2]; /* the second may be empty */
} keel_command;

/* Sets the fields from the arguments. If the program should end now, because of a mistake or after
 * --help, this has said so, and returns false with the exit code in `*status`. */
bool keel_parse_flags(const keel_command *command, int count, char **arguments, int *status);

void keel_print_help(const keel_command *command);
bool keel_asks_for_help(const char *argument);

/* Says what is wrong and where help is, and returns KEEL_EXIT_USAGE. */
int keel_usage_error(const char *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Finds the candidate that takes the fewest edits to reach from a mistyped word. */
typedef struct keel_nearest {
    const char *word, *best;
    int distance;
} keel_nearest;

void keel_consider(keel_nearest *nearest, const char *candidate);

/* The exit code of a program that has printed its results: a failure, if they did not arrive. */
int keel_finish_output(const char *command, int status);

#endif
