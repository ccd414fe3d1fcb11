/* The parser of command lines, for commands and recipes alike. */
#ifndef KEEL_APP_FLAGS_H
#define KEEL_APP_FLAGS_H

#include "base/json.h"

#include <keel/command.h>

/* Flags, and the struct that their offsets lead into. */
typedef struct keel_flag_table {
    const keel_flag *flags;
    void *fields;
} keel_flag_table;

typedef struct keel_parser {
    keel_arguments arguments; /* first, so that a pointer to it leads here */
    keel_command command;
    keel_flag_table shared; /* further flags, which lose a name that the command has too */
    const char **operands;  /* long enough for every argument, as each keel_text_list must be */
    json_t *given;          /* an object that gets the text of each flag that is set; or NULL */
} keel_parser;

/* Refuses a table, which may be NULL, that has a flaw or a kind past `last_kind`. */
bool keel_check_flags(keel_error *error, const keel_flag *flags, keel_flag_kind last_kind);

/* Sets the fields from the arguments. If the program should end now, because of a mistake or after
 * --help, this has said so, and returns false with the exit code in `*status`. */
bool keel_parse_flags(keel_parser *parser, int count, char **arguments, int *status);

/* Sets one flag from its text, which is NULL for a switch. False, silently, if that is wrong. */
bool keel_set_flag(const keel_parser *parser, const char *name, const char *text);

/* The row of a table, which may be NULL; or NULL. */
const keel_flag *keel_flag_named(const keel_flag *flags, const char *name);

/* Prints "PROGRAM: MESSAGE", without any secret, and returns KEEL_EXIT_FAILED. */
int keel_print_failure(const char *command, const char *message);

#endif
