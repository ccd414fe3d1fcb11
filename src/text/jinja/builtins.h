/* The filters, tests, methods and functions, in tables that end with a row that has no name. */
#ifndef KEEL_TEXT_JINJA_BUILTINS_H
#define KEEL_TEXT_JINJA_BUILTINS_H

#include "text/jinja/value.h"

enum {
    JINJA_MOST_PARAMETERS = 4
};

typedef struct jinja_call {
    jinja_machine *machine;
    const struct jinja_builtin *builtin;
    jinja_value self; /* what is filtered or tested, or whose method it is */
    /* By the row's parameters. Those that are not given are none. */
    jinja_value arguments[JINJA_MOST_PARAMETERS];
    jinja_value positional, keywords; /* a list and a dict of all that were given */
} jinja_call;

typedef struct jinja_builtin {
    const char *name;
    jinja_value (*run)(const jinja_call *call); /* NULL for a method of Python's that keel lacks */
    const char *parameters[JINJA_MOST_PARAMETERS];
    int required;
    int variant;     /* for a function that serves several rows */
    bool takes_any;  /* arguments, and reads them itself */
    bool takes_text; /* so that `self` is printed first */
} jinja_builtin;

extern const jinja_builtin keel_jinja_filters[], keel_jinja_text_filters[], keel_jinja_tests[],
    keel_jinja_functions[], keel_jinja_string_methods[], keel_jinja_dict_methods[];

/* functions.c. The first three give NULL for an unknown name. */
const jinja_builtin *keel_jinja_find_builtin(const jinja_builtin *table, jinja_value name);
const jinja_builtin *keel_jinja_find_filter(jinja_value name);
const jinja_builtin *keel_jinja_find_method(jinja_kind kind, jinja_value name);
jinja_value keel_jinja_run(jinja_machine *machine, const jinja_builtin *builtin, jinja_value self,
                           jinja_value positional, jinja_value keywords);

/* Records that keel lacks a thing of some `sort`, such as "filter". */
jinja_value keel_jinja_lack(jinja_machine *machine, const char *sort, jinja_value name);

/* Whether the argument is of that kind; if not, it records why. */
bool keel_jinja_expect(const jinja_call *call, int index, jinja_kind kind);

/* A dict's pairs, as tuples. */
jinja_list keel_jinja_pairs(jinja_machine *machine, jinja_value dict);

/* strings.c. The first is Python's str.isspace for the character at `text`. */
bool keel_jinja_is_space(const char *text);
jinja_value keel_jinja_lower(jinja_machine *machine, jinja_value string);

/* printing.c */
jinja_value keel_jinja_to_json(const jinja_call *call);

/* statements.c. An attribute of a loop, such as index0. */
jinja_value keel_jinja_loop_attribute(jinja_machine *machine, struct jinja_loop *loop,
                                      jinja_value name);

#endif
