/* Arithmetic, comparisons, attributes, items and slices. */
#include "base/integer.h"
#include "text/jinja/builtins.h"

#include <math.h>

const char *const keel_jinja_operator_signs[JINJA_OPERATORS] = {
    [JINJA_ADD] = "+",       [JINJA_SUBTRACT] = "-", [JINJA_CONCATENATE] = "~",
    [JINJA_MULTIPLY] = "*",  [JINJA_DIVIDE] = "/",   [JINJA_FLOOR_DIVIDE] = "//",
    [JINJA_REMAINDER] = "%", [JINJA_EQUAL] = "==",   [JINJA_UNEQUAL] = "!=",
    [JINJA_LESS] = "<",      [JINJA_AT_MOST] = "<=", [JINJA_GREATER] = ">",
    [JINJA_AT_LEAST] = ">=", [JINJA_IN] = "in",      [JINJA_NOT_IN] = "not in"};

static bool is_sequence(jinja_value value) {
    return value.kind == JINJA_STRING || value.kind == JINJA_LIST || value.kind == JINJA_TUPLE;
}

/* `a` so many times and then `b`, which are sequences of one kind. */
static jinja_value chain(jinja_machine *machine, jinja_value a, int64_t times, jinja_value b) {
    times = a.count == 0 ? 0 : keel_smaller(keel_larger(times, 0), INT32_MAX);
    int64_t count = a.count * times + b.count;
    if (a.kind == JINJA_STRING) {
        jinja_text text = {0};
        if (!keel_jinja_reserve(machine, &text, count))
            return JINJA_NOTHING;
        for (int64_t i = 0; i < times && keel_jinja_spend(machine, 1); i++)
            keel_jinja_append(machine, &text, a);
        keel_jinja_append(machine, &text, b);
        return keel_jinja_string_of(&text);
    }
    jinja_value *items = keel_jinja_allocate(machine, count, sizeof *items);
    if (!items)
        return JINJA_NOTHING;
    for (int64_t i = 0, border = count - b.count; i < count; i++)
        items[i] = i < border ? a.items[i % a.count] : b.items[i - border];
    return JINJA_VALUE(a.kind, .items = items, .count = count);
}

/* Python rounds a quotient down, so a remainder has the divisor's sign. */
static jinja_value compute_whole(jinja_machine *machine, jinja_operator operation, int64_t a,
                                 int64_t b) {
    int64_t result = 0;
    bool overflows = operation == JINJA_ADD        ? __builtin_add_overflow(a, b, &result)
                     : operation == JINJA_SUBTRACT ? __builtin_sub_overflow(a, b, &result)
                     : operation == JINJA_MULTIPLY ? __builtin_mul_overflow(a, b, &result)
                                                   : a == INT64_MIN && b == -1;
    if (overflows)
        return JINJA_FAIL(machine, "keel lacks integers of over 64 bits");
    if (operation >= JINJA_FLOOR_DIVIDE && b != 0) {
        bool rounds = a % b != 0 && (a < 0) != (b < 0);
        result = operation == JINJA_FLOOR_DIVIDE ? a / b - rounds : a % b + (rounds ? b : 0);
    }
    return jinja_integer(result);
}

static jinja_value compute(jinja_machine *machine, jinja_operator operation, jinja_value first,
                           jinja_value second) {
    double a = jinja_real_of(first), b = jinja_real_of(second);
    if (operation >= JINJA_DIVIDE && b == 0)
        return JINJA_FAIL(machine, "it divides by zero");
    if (jinja_is_whole(first) && jinja_is_whole(second) && operation != JINJA_DIVIDE)
        return compute_whole(machine, operation, first.integer, second.integer);
    double rest = operation > JINJA_DIVIDE ? fmod(a, b) : 0;
    rest = rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
    return JINJA_VALUE(JINJA_REAL, .real = operation == JINJA_ADD         ? a + b
                                           : operation == JINJA_SUBTRACT  ? a - b
                                           : operation == JINJA_MULTIPLY  ? a * b
                                           : operation == JINJA_DIVIDE    ? a / b
                                           : operation == JINJA_REMAINDER ? rest
                                                                          : round((a - rest) / b));
}

static bool contains(jinja_machine *machine, jinja_value whole, jinja_value part) {
    if (whole.kind == JINJA_DICT)
        return keel_jinja_find(machine, whole, part) != NULL;
    if (whole.kind == JINJA_STRING) {
        if (part.kind != JINJA_STRING)
            keel_jinja_reject(machine, "a search in a string", part);
        return keel_jinja_spend_bytes(machine, whole.count) &&
               memmem(whole.text, (size_t)whole.count, part.text, (size_t)part.count);
    }
    jinja_value list = keel_jinja_iterate(machine, whole);
    for (int64_t i = 0; i < list.count && !machine->failure; i++)
        if (keel_jinja_equal(machine, list.items[i], part))
            return true;
    return false;
}

static bool compare(jinja_machine *machine, jinja_operator operation, jinja_value a,
                    jinja_value b) {
    if (operation >= JINJA_IN)
        return contains(machine, b, a) == (operation == JINJA_IN);
    if (operation <= JINJA_UNEQUAL)
        return keel_jinja_equal(machine, a, b) == (operation == JINJA_EQUAL);
    bool is_reversed = operation >= JINJA_GREATER;
    return keel_jinja_less(machine, is_reversed ? b : a, is_reversed ? a : b) ||
           ((operation == JINJA_AT_MOST || operation == JINJA_AT_LEAST) &&
            keel_jinja_equal(machine, a, b));
}

jinja_value keel_jinja_operate(jinja_machine *machine, jinja_operator operation, jinja_value a,
                               jinja_value b) {
    if (operation >= JINJA_EQUAL)
        return jinja_boolean(compare(machine, operation, a, b));
    if (operation == JINJA_CONCATENATE)
        return chain(machine, keel_jinja_print(machine, a), 1, keel_jinja_print(machine, b));
    if (jinja_is_number(a) && jinja_is_number(b))
        return compute(machine, operation, a, b);
    if (operation == JINJA_ADD && is_sequence(a) && a.kind == b.kind) {
        if (!a.is_markup && !b.is_markup)
            return chain(machine, a, 1, b);
        /* Even with no autoescaping, what is added to markup gets escaped. */
        jinja_value sum =
            chain(machine, keel_jinja_escape(machine, a), 1, keel_jinja_escape(machine, b));
        sum.is_markup = true;
        return sum;
    }
    if (operation == JINJA_MULTIPLY && is_sequence(a) && jinja_is_whole(b))
        return chain(machine, a, b.integer, JINJA_VALUE(a.kind));
    if (operation == JINJA_MULTIPLY && is_sequence(b) && jinja_is_whole(a))
        return chain(machine, b, a.integer, JINJA_VALUE(b.kind));
    if (operation == JINJA_REMAINDER && a.kind == JINJA_STRING)
        return keel_jinja_lack(machine, "formatting operator", jinja_string("%"));
    return keel_jinja_reject(machine, keel_jinja_operator_signs[operation],
                             is_sequence(a) || jinja_is_number(a) ? b : a);
}

static jinja_value missing(jinja_value key) {
    return key.kind == JINJA_STRING
               ? JINJA_VALUE(JINJA_UNDEFINED, .text = key.text, .count = key.count)
               : JINJA_NOTHING;
}

/* A method comes before a dict's key of the same name, such as a schema's "items". */
jinja_value keel_jinja_attribute(jinja_machine *machine, jinja_value value, jinja_value name) {
    if (value.kind == JINJA_UNDEFINED)
        return keel_jinja_reject(machine, "a dot", value);
    if (value.kind == JINJA_LOOP)
        return keel_jinja_loop_attribute(machine, value.loop, name);
    const jinja_builtin *method = keel_jinja_find_method(value.kind, name);
    jinja_value *self = method ? keel_jinja_allocate(machine, 1, sizeof *self) : NULL;
    if (self) {
        *self = value;
        return JINJA_VALUE(JINJA_FUNCTION, .function = method, .self = self);
    }
    const jinja_value *member = value.kind == JINJA_DICT ? keel_jinja_find(machine, value, name)
                                : value.kind == JINJA_NAMESPACE
                                    ? keel_jinja_look_up(machine, value.scope, name)
                                    : NULL;
    return member ? *member : missing(name);
}

static bool is_ascii(jinja_machine *machine, jinja_value string) {
    unsigned char bits = 0;
    for (int64_t i = 0; i < string.count; i++)
        bits |= (unsigned char)string.text[i];
    return keel_jinja_spend_bytes(machine, string.count) && bits < 0x80;
}

/* What can be indexed: a string's characters, unless those are its bytes. */
static jinja_value elements_of(jinja_machine *machine, jinja_value value) {
    return value.kind == JINJA_STRING && is_ascii(machine, value)
               ? value
               : keel_jinja_iterate(machine, value);
}

static jinja_value element(jinja_value elements, int64_t index) {
    return elements.kind == JINJA_STRING ? jinja_substring(elements, index, index + 1)
                                         : elements.items[index];
}

jinja_value keel_jinja_item(jinja_machine *machine, jinja_value value, jinja_value key) {
    if (value.kind == JINJA_UNDEFINED)
        return keel_jinja_reject(machine, "an index", value);
    const jinja_value *member =
        value.kind == JINJA_DICT ? keel_jinja_find(machine, value, key) : NULL;
    if (member)
        return *member;
    if (key.kind == JINJA_STRING)
        return keel_jinja_attribute(machine, value, key);
    if (!jinja_is_whole(key) || !(value.kind == JINJA_STRING || jinja_has_items(value)))
        return JINJA_NOTHING;
    jinja_value elements = elements_of(machine, value);
    int64_t index = key.integer + (key.integer < 0 ? elements.count : 0);
    return index >= 0 && index < elements.count ? element(elements, index) : JINJA_NOTHING;
}

static int64_t find_bound(jinja_machine *machine, jinja_value bound, int64_t count, int64_t step,
                          bool is_start) {
    int64_t lowest = step < 0 ? -1 : 0, highest = lowest + count;
    if (!jinja_is_whole(bound)) {
        if (bound.kind != JINJA_NONE)
            keel_jinja_reject(machine, "a slice's bound", bound);
        return is_start == (step > 0) ? lowest : highest;
    }
    return bound.integer < 0 ? keel_larger(bound.integer + count, lowest)
                             : keel_smaller(bound.integer, highest);
}

jinja_value keel_jinja_slice(jinja_machine *machine, jinja_value value, jinja_value start,
                             jinja_value stop, jinja_value step) {
    if (value.kind != JINJA_STRING && !jinja_has_items(value))
        return keel_jinja_reject(machine, "a slice", value);
    if (step.kind != JINJA_NONE && (!jinja_is_whole(step) || step.integer == 0))
        return JINJA_FAIL(machine, "a slice's step must be an integer other than 0");
    int64_t stride = step.kind == JINJA_NONE ? 1 : keel_smaller(step.integer, INT32_MAX);
    jinja_value elements = elements_of(machine, value);
    int64_t at = find_bound(machine, start, elements.count, stride, true),
            end = find_bound(machine, stop, elements.count, stride, false);
    jinja_text text = {0};
    jinja_list list = {0};
    for (; (stride > 0 ? at < end : at > end) && keel_jinja_spend(machine, 1); at += stride)
        if (value.kind == JINJA_STRING)
            keel_jinja_append(machine, &text, element(elements, at));
        else
            keel_jinja_push(machine, &list, element(elements, at));
    return value.kind == JINJA_STRING ? keel_jinja_string_of(&text)
                                      : keel_jinja_collection(value.kind, &list);
}
