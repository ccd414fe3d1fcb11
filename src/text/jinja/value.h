/* A template's values, which behave as Python's do. Only namespaces, loops and iterators change. */
#ifndef KEEL_TEXT_JINJA_VALUE_H
#define KEEL_TEXT_JINJA_VALUE_H

#include "text/jinja/machine.h"

#include <jansson.h>

/* Where a byte came from, which it keeps through every copy: 0 for the template, and else a number
 * that the caller gave to an input. The top bit is added inside {% generation %}. */
typedef uint16_t jinja_mark;

enum {
    JINJA_GENERATED = 0x8000
};

typedef enum jinja_kind {
    JINJA_UNDEFINED, /* its text, if any, is the name that was not found */
    JINJA_NONE,
    JINJA_BOOLEAN,
    JINJA_INTEGER,
    JINJA_REAL,
    JINJA_STRING,
    JINJA_LIST,
    JINJA_TUPLE,
    JINJA_VIEW,     /* a range, or a dict's items, keys or values */
    JINJA_DICT,     /* `count` pairs of a key and a value */
    JINJA_ITERATOR, /* a generator: `rest` is the list of what it has not yet given */
    JINJA_NAMESPACE,
    JINJA_LOOP,
    JINJA_MACRO,
    JINJA_FUNCTION, /* a method if it has a `self` */
    JINJA_KINDS
} jinja_kind;

typedef struct jinja_value {
    jinja_kind kind;
    jinja_mark mark; /* of all that is printed for it, but for bytes with marks of their own */
    bool is_markup;  /* a string that went through `safe` */
    int64_t count;   /* of bytes or items */
    union {
        int64_t integer;
        double real;
        const char *text; /* UTF-8, with no terminator */
        const struct jinja_value *items;
        struct jinja_value *rest;
        struct jinja_loop *loop;
        const struct jinja_node *macro;
        const struct jinja_builtin *function;
    };
    union {
        const jinja_mark *marks;   /* one for each byte; or NULL */
        struct jinja_scope *scope; /* a namespace's members, or where a macro was defined */
        const struct jinja_value *self;
    };
} jinja_value;

#define JINJA_VALUE(...) ((jinja_value){.kind = __VA_ARGS__})
#define JINJA_NOTHING JINJA_VALUE(JINJA_UNDEFINED)

/* Records a mistake, and is an undefined value. */
#define JINJA_FAIL(machine, ...)                                                                   \
    (keel_jinja_stop(machine, JINJA_MISTAKE, __VA_ARGS__), JINJA_NOTHING)

/* The arguments of "%.*s" for a string, cut to suit a message. */
#define JINJA_QUOTE(value) (int)((value).count < 200 ? (value).count : 200), (value).text

static inline jinja_value jinja_boolean(bool truth) {
    return JINJA_VALUE(JINJA_BOOLEAN, .integer = truth);
}

static inline jinja_value jinja_integer(int64_t number) {
    return JINJA_VALUE(JINJA_INTEGER, .integer = number);
}

static inline jinja_value jinja_string(const char *text) {
    return JINJA_VALUE(JINJA_STRING, .text = text, .count = (int64_t)strlen(text));
}

static inline jinja_value jinja_substring(jinja_value string, int64_t start, int64_t end) {
    string.text += start;
    string.marks = string.marks ? string.marks + start : NULL;
    string.count = end - start;
    return string;
}

static inline bool jinja_is_whole(jinja_value value) {
    return value.kind == JINJA_BOOLEAN || value.kind == JINJA_INTEGER;
}

static inline bool jinja_is_number(jinja_value value) {
    return jinja_is_whole(value) || value.kind == JINJA_REAL;
}

static inline double jinja_real_of(jinja_value number) {
    return number.kind == JINJA_REAL ? number.real : (double)number.integer;
}

static inline bool jinja_has_items(jinja_value value) {
    return value.kind >= JINJA_LIST && value.kind <= JINJA_VIEW;
}

static inline bool jinja_same_text(jinja_value a, jinja_value b) {
    return a.count == b.count && memcmp(a.text, b.text, (size_t)a.count) == 0;
}

static inline bool jinja_text_is(jinja_value value, const char *text) {
    return value.kind == JINJA_STRING && jinja_same_text(value, jinja_string(text));
}

/* These grow in the machine's memory. A zeroed one is empty. */
typedef struct jinja_text {
    char *bytes;
    jinja_mark *marks;
    int64_t count, capacity;
} jinja_text;

typedef struct jinja_list {
    jinja_value *items;
    int64_t count, capacity;
} jinja_list;

/* value.c */
bool keel_jinja_reserve(jinja_machine *machine, jinja_text *text, int64_t more);
void keel_jinja_append(jinja_machine *machine, jinja_text *text, jinja_value string);
void keel_jinja_write(jinja_machine *machine, jinja_text *text, const char *bytes, jinja_mark mark);
jinja_value keel_jinja_string_of(const jinja_text *text);

/* The second takes a list of keys and values in turn, and replaces the value of a key it has. */
void keel_jinja_push(jinja_machine *machine, jinja_list *list, jinja_value item);
void keel_jinja_put(jinja_machine *machine, jinja_list *pairs, jinja_value key, jinja_value value);
jinja_value keel_jinja_collection(jinja_kind kind, const jinja_list *list);
jinja_value keel_jinja_iterator(jinja_machine *machine, const jinja_list *list);

/* It points into the JSON, and has the mark throughout. */
jinja_value keel_jinja_from_json(jinja_machine *machine, json_t *json, jinja_mark mark);

/* Records that `what`, such as "a loop", cannot take the value. */
jinja_value keel_jinja_reject(jinja_machine *machine, const char *what, jinja_value value);

bool keel_jinja_is_true(jinja_value value);
bool keel_jinja_equal(jinja_machine *machine, jinja_value a, jinja_value b);
bool keel_jinja_less(jinja_machine *machine, jinja_value a, jinja_value b);

/* The value of a dict's key; or NULL. */
const jinja_value *keel_jinja_find(jinja_machine *machine, jinja_value dict, jinja_value key);

/* The list that a loop over the value goes through. It uses up an iterator. */
jinja_value keel_jinja_iterate(jinja_machine *machine, jinja_value value);

typedef struct jinja_scope {
    struct jinja_scope *outer;
    struct jinja_binding *bindings;
} jinja_scope;

/* The last searches the outer scopes too, and gives NULL for a name that none has. */
jinja_scope *keel_jinja_scope(jinja_machine *machine, jinja_scope *outer);
void keel_jinja_bind(jinja_machine *machine, jinja_scope *scope, jinja_value name,
                     jinja_value value);
const jinja_value *keel_jinja_look_up(jinja_machine *machine, const jinja_scope *scope,
                                      jinja_value name);

/* printing.c: Python's str, and MarkupSafe's escape. */
jinja_value keel_jinja_print(jinja_machine *machine, jinja_value value);
jinja_value keel_jinja_escape(jinja_machine *machine, jinja_value value);

typedef enum jinja_operator {
    JINJA_ADD,
    JINJA_SUBTRACT,
    JINJA_CONCATENATE,
    JINJA_MULTIPLY,
    JINJA_DIVIDE,
    JINJA_FLOOR_DIVIDE,
    JINJA_REMAINDER,
    JINJA_EQUAL,
    JINJA_UNEQUAL,
    JINJA_LESS,
    JINJA_AT_MOST,
    JINJA_GREATER,
    JINJA_AT_LEAST,
    JINJA_IN,
    JINJA_NOT_IN,
    JINJA_OPERATORS
} jinja_operator;

/* operators.c. The second is a.name, and the third a[key]; each falls back on the other. */
extern const char *const keel_jinja_operator_signs[JINJA_OPERATORS];
jinja_value keel_jinja_operate(jinja_machine *machine, jinja_operator operation, jinja_value a,
                               jinja_value b);
jinja_value keel_jinja_attribute(jinja_machine *machine, jinja_value value, jinja_value name);
jinja_value keel_jinja_item(jinja_machine *machine, jinja_value value, jinja_value key);
jinja_value keel_jinja_slice(jinja_machine *machine, jinja_value value, jinja_value start,
                             jinja_value stop, jinja_value step);

#endif
