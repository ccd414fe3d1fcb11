/* What may follow "is". */
#include "text/jinja/builtins.h"

#define KIND(name) (1 << JINJA_##name)

/* In Python an undefined value has a length and items, and so does a dict. */
enum {
    SEQUENCES = KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(DICT)
};

static jinja_value is_of_kind(const jinja_call *call) {
    return jinja_boolean(call->builtin->variant >> call->self.kind & 1);
}

static jinja_value is_truth(const jinja_call *call) {
    return jinja_boolean(call->self.kind == JINJA_BOOLEAN &&
                         call->self.integer == call->builtin->variant);
}

static jinja_value compares(const jinja_call *call) {
    return keel_jinja_operate(call->machine, (jinja_operator)call->builtin->variant, call->self,
                              call->arguments[0]);
}

static jinja_value leaves_remainder(const jinja_call *call) {
    jinja_value divisor = call->builtin->required ? call->arguments[0] : jinja_integer(2);
    jinja_value rest = keel_jinja_operate(call->machine, JINJA_REMAINDER, call->self, divisor);
    return jinja_boolean(
        keel_jinja_equal(call->machine, rest, jinja_integer(call->builtin->variant)));
}

/* Whether two equal numbers or strings are one object is an accident of Python's. */
static jinja_value is_same(const jinja_call *call) {
    jinja_value other = call->arguments[0];
    if (other.kind != JINJA_NONE && other.kind != JINJA_BOOLEAN)
        return keel_jinja_reject(call->machine, "keel's sameas", other);
    return jinja_boolean(call->self.kind == other.kind && call->self.integer == other.integer);
}

#define COMPARISON(name, operation)                                                                \
    { name, compares, {"other"}, .required = 1, .variant = (operation) }

const jinja_builtin keel_jinja_tests[] = {
    {"defined", is_of_kind, .variant = (1 << JINJA_KINDS) - 1 - KIND(UNDEFINED)},
    {"undefined", is_of_kind, .variant = KIND(UNDEFINED)},
    {"none", is_of_kind, .variant = KIND(NONE)},
    {"string", is_of_kind, .variant = KIND(STRING)},
    {"mapping", is_of_kind, .variant = KIND(DICT)},
    {"boolean", is_of_kind, .variant = KIND(BOOLEAN)},
    {"integer", is_of_kind, .variant = KIND(INTEGER)},
    {"float", is_of_kind, .variant = KIND(REAL)},
    {"number", is_of_kind, .variant = KIND(BOOLEAN) | KIND(INTEGER) | KIND(REAL)},
    {"sequence", is_of_kind, .variant = SEQUENCES},
    {"iterable", is_of_kind, .variant = SEQUENCES | KIND(VIEW) | KIND(ITERATOR) | KIND(LOOP)},
    {"true", is_truth, .variant = true},
    {"false", is_truth, .variant = false},
    {"sameas", is_same, {"other"}, .required = 1},
    {"even", leaves_remainder, .variant = 0},
    {"odd", leaves_remainder, .variant = 1},
    {"divisibleby", leaves_remainder, {"num"}, .required = 1},
    COMPARISON("equalto", JINJA_EQUAL),
    COMPARISON("eq", JINJA_EQUAL),
    COMPARISON("==", JINJA_EQUAL),
    COMPARISON("ne", JINJA_UNEQUAL),
    COMPARISON("!=", JINJA_UNEQUAL),
    COMPARISON("lt", JINJA_LESS),
    COMPARISON("le", JINJA_AT_MOST),
    COMPARISON("gt", JINJA_GREATER),
    COMPARISON("ge", JINJA_AT_LEAST),
    COMPARISON("in", JINJA_IN),
    {0}};
