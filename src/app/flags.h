/* Command lines, from tables of flags. */
#ifndef KEEL_APP_FLAGS_H
#define KEEL_APP_FLAGS_H

#include "base/json.h"

#include <keel/app.h>

enum {
    KEEL_EXIT_DONE = 0,
    KEEL_EXIT_FAILED = 1,
    KEEL_EXIT_USAGE = 2,
    KEEL_EXIT_DIVERGED = 3
};

/* The choices of --dtype, in the order of keel_dtype. */
#define KEEL_PRECISIONS "f32|bf16|f16"

/* A kind of flag for keel's own commands, which a run could not remember. Its field is a
 * keel_text_list with room for every argument. It may be given again, and once the operand is
 * known, takes all the arguments up to the next flag. */
enum {
    KEEL_FLAG_TEXTS = 100
};

typedef struct keel_text_list {
    int64_t count;
    const char **values;
} keel_text_list;

typedef struct keel_flag_table {
    const keel_flag *flags;
    void *fields;
} keel_flag_table;

typedef struct keel_command {
    const char *name; /* as typed: "keel train mlp" */
    const char *usage, *summary, *example;
    keel_flag_table tables[2]; /* the second may be empty, and wins a name that both have */
    const char **operand;      /* where the one argument that follows no flag goes; or NULL */
    json_t *given;             /* an object that gets the text of each flag that is set; or NULL */
    /* In place of `operand`, a list with room for every argument. It also gets "-", and all that
     * follows "--". */
    keel_text_list *operands;
    bool takes_secrets; /* which a slip could put in any place */
} keel_command;

/* A recipe's command line. Its first table is the flags that all recipes share, and sets fields of
 * `runner`, which may be NULL if nothing will be parsed. */
keel_command keel_recipe_syntax(const keel_recipe *recipe, void *runner);

/* Sets the fields from the arguments. If the program should end now, because of a mistake or after
 * --help, this has said so, and returns false with the exit code in `*status`. */
bool keel_parse_flags(const keel_command *command, int count, char **arguments, int *status);

/* Sets one flag from its text, which is NULL for a switch. False, silently, if that is wrong. */
bool keel_set_flag(const keel_command *command, const char *name, const char *text);

/* The row of a table, which may be NULL; or NULL. */
const keel_flag *keel_flag_named(const keel_flag *flags, const char *name);

bool keel_asks_for_help(const char *argument);

/* The argument, or "..." if the command takes secrets and it is more than a short plain word. */
const char *keel_quotable(const keel_command *command, const char *argument);

/* Says what is wrong, without any secret, and where help is, and returns KEEL_EXIT_USAGE. */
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
