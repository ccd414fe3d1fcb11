/* The filters of lists, dicts and numbers. */
#include "base/ascii.h"
#include "base/number.h"
#include "text/jinja/builtins.h"

#include <math.h>

enum {
    REJECTS = 1,
    BY_ATTRIBUTE = 2
};

static jinja_value or_default(const jinja_call *call) {
    bool is_missing = keel_jinja_is_true(call->arguments[1]) ? !keel_jinja_is_true(call->self)
                                                             : call->self.kind == JINJA_UNDEFINED;
    bool is_given = call->positional.count > 0 ||
                    keel_jinja_find(call->machine, call->keywords, jinja_string("default_value"));
    return !is_missing ? call->self : is_given ? call->arguments[0] : jinja_string("");
}

static jinja_value as_list(const jinja_call *call) {
    return keel_jinja_iterate(call->machine, call->self);
}

static jinja_value first(const jinja_call *call) {
    jinja_value list = as_list(call);
    if (list.count == 0)
        return JINJA_NOTHING;
    if (call->self.kind == JINJA_ITERATOR)
        *call->self.rest =
            JINJA_VALUE(JINJA_LIST, .items = list.items + 1, .count = list.count - 1);
    return list.items[0];
}

static jinja_value last(const jinja_call *call) {
    jinja_value list = as_list(call);
    return list.count > 0 ? list.items[list.count - 1] : JINJA_NOTHING;
}

static jinja_value reverse(const jinja_call *call) {
    jinja_value none = JINJA_VALUE(JINJA_NONE);
    if (call->self.kind == JINJA_STRING)
        return keel_jinja_slice(call->machine, call->self, none, none, jinja_integer(-1));
    jinja_value list = as_list(call);
    jinja_list reversed = {0};
    for (int64_t i = list.count - 1; i >= 0 && !call->machine->failure; i--)
        keel_jinja_push(call->machine, &reversed, list.items[i]);
    return call->self.kind == JINJA_ITERATOR ? keel_jinja_collection(JINJA_LIST, &reversed)
                                             : keel_jinja_iterator(call->machine, &reversed);
}

static jinja_value items(const jinja_call *call) {
    if (call->self.kind != JINJA_DICT && call->self.kind != JINJA_UNDEFINED)
        return keel_jinja_reject(call->machine, "items", call->self);
    jinja_list pairs = {0};
    if (call->self.kind == JINJA_DICT)
        pairs = keel_jinja_pairs(call->machine, call->self);
    return keel_jinja_iterator(call->machine, &pairs);
}

/* The part of an item that a path such as "function.name" or "args.0" leads to; all of it if the
 * path is none. */
static jinja_value follow(jinja_machine *machine, jinja_value item, jinja_value path) {
    if (path.kind != JINJA_STRING)
        return path.kind == JINJA_NONE ? item : keel_jinja_item(machine, item, path);
    for (int64_t start = 0, end; start <= path.count && !machine->failure; start = end + 1) {
        int64_t index = 0;
        for (end = start; end < path.count && path.text[end] != '.'; end++)
            index = index >= 0 && index < INT32_MAX && keel_is_digit(path.text[end])
                        ? 10 * index + path.text[end] - '0'
                        : -1;
        keel_jinja_spend(machine, 1 + end - start);
        item = keel_jinja_item(machine, item,
                               index >= 0 && end > start ? jinja_integer(index)
                                                         : jinja_substring(path, start, end));
    }
    return item;
}

static jinja_value join(const jinja_call *call) {
    jinja_machine *machine = call->machine;
    jinja_value list = as_list(call);
    jinja_text text = {0};
    for (int64_t i = 0; i < list.count && keel_jinja_spend(machine, 1); i++) {
        if (i > 0 && call->arguments[0].kind != JINJA_NONE)
            keel_jinja_append(machine, &text, keel_jinja_print(machine, call->arguments[0]));
        jinja_value item = follow(machine, list.items[i], call->arguments[1]);
        keel_jinja_append(machine, &text, keel_jinja_print(machine, item));
    }
    return keel_jinja_string_of(&text);
}

/* Runs the filter or the test that argument `index` names, with the arguments after it. */
static jinja_value run_named(const jinja_call *call, int64_t index, bool is_test,
                             jinja_value item) {
    jinja_machine *machine = call->machine;
    jinja_value name = keel_jinja_print(machine, call->positional.items[index]);
    const jinja_builtin *builtin =
        is_test ? keel_jinja_find_builtin(keel_jinja_tests, name) : keel_jinja_find_filter(name);
    if (!builtin)
        return keel_jinja_lack(machine, is_test ? "test" : "filter", name);
    jinja_value rest = JINJA_VALUE(JINJA_LIST, .items = call->positional.items + index + 1,
                                   .count = call->positional.count - index - 1);
    return keel_jinja_run(machine, builtin, item, rest, call->keywords);
}

/* Unlike the other filters, these take none for an empty list. */
static jinja_value items_if_any(const jinja_call *call) {
    return keel_jinja_is_true(call->self) ? as_list(call) : JINJA_VALUE(JINJA_LIST);
}

static jinja_value map(const jinja_call *call) {
    jinja_machine *machine = call->machine;
    const jinja_value *path = keel_jinja_find(machine, call->keywords, jinja_string("attribute")),
                      *usual = keel_jinja_find(machine, call->keywords, jinja_string("default"));
    if (call->positional.count == 0 && !path)
        return JINJA_FAIL(machine, "map needs a filter or an attribute");
    jinja_value list = items_if_any(call);
    jinja_list results = {0};
    for (int64_t i = 0; i < list.count && !machine->failure; i++) {
        jinja_value result = call->positional.count > 0 ? run_named(call, 0, false, list.items[i])
                                                        : follow(machine, list.items[i], *path);
        bool takes_usual = result.kind == JINJA_UNDEFINED && usual && usual->kind != JINJA_NONE;
        keel_jinja_push(machine, &results, takes_usual ? *usual : result);
    }
    return keel_jinja_iterator(machine, &results);
}

static jinja_value keep_some(const jinja_call *call) {
    jinja_machine *machine = call->machine;
    int64_t test = call->builtin->variant & BY_ATTRIBUTE ? 1 : 0;
    if (call->positional.count < test)
        return JINJA_FAIL(machine, "%s needs an attribute", call->builtin->name);
    jinja_value list = items_if_any(call);
    jinja_list kept = {0};
    for (int64_t i = 0; i < list.count && keel_jinja_spend(machine, 1); i++) {
        jinja_value tested = list.items[i];
        if (test > 0)
            tested = follow(machine, tested, call->positional.items[0]);
        if (call->positional.count > test)
            tested = run_named(call, test, true, tested);
        if (keel_jinja_is_true(tested) == !(call->builtin->variant & REJECTS))
            keel_jinja_push(machine, &kept, list.items[i]);
    }
    return keel_jinja_iterator(machine, &kept);
}

static jinja_value key_of(jinja_machine *machine, jinja_value item, jinja_value path,
                          jinja_value is_case_sensitive) {
    jinja_value key = follow(machine, item, path);
    return key.kind == JINJA_STRING && !keel_jinja_is_true(is_case_sensitive)
               ? keel_jinja_lower(machine, key)
               : key;
}

/* By insertion, which is stable, and quick enough for the keys of a tool's schema. */
static jinja_value sort_by(jinja_machine *machine, jinja_value list, jinja_value path,
                           jinja_value is_case_sensitive, bool descends) {
    jinja_value *sorted = keel_jinja_allocate(machine, 2 * list.count, sizeof *sorted);
    if (!sorted)
        return JINJA_NOTHING;
    jinja_value *keys = sorted + list.count;
    for (int64_t i = 0; i < list.count; i++) {
        jinja_value key = key_of(machine, list.items[i], path, is_case_sensitive);
        int64_t at = i;
        for (;
             at > 0 && !keel_jinja_equal(machine, keys[at - 1], key) &&
             keel_jinja_less(machine, descends ? keys[at - 1] : key, descends ? key : keys[at - 1]);
             at--) {
            sorted[at] = sorted[at - 1];
            keys[at] = keys[at - 1];
        }
        sorted[at] = list.items[i];
        keys[at] = key;
    }
    return JINJA_VALUE(JINJA_LIST, .items = sorted, .count = list.count);
}

static jinja_value sort(const jinja_call *call) {
    jinja_value path = call->arguments[2];
    if (path.kind == JINJA_STRING && keel_jinja_spend_bytes(call->machine, path.count) &&
        memchr(path.text, ',', (size_t)path.count))
        return keel_jinja_lack(call->machine, "sorting by several attributes", path);
    return sort_by(call->machine, as_list(call), path, call->arguments[1],
                   keel_jinja_is_true(call->arguments[0]));
}

static jinja_value sort_pairs(const jinja_call *call) {
    if (call->self.kind != JINJA_DICT)
        return keel_jinja_reject(call->machine, "dictsort", call->self);
    jinja_list pairs = keel_jinja_pairs(call->machine, call->self);
    return sort_by(call->machine, keel_jinja_collection(JINJA_LIST, &pairs),
                   jinja_integer(jinja_text_is(call->arguments[1], "value")), call->arguments[0],
                   keel_jinja_is_true(call->arguments[2]));
}

static jinja_value unique(const jinja_call *call) {
    jinja_machine *machine = call->machine;
    jinja_value list = as_list(call);
    jinja_list seen = {0}, kept = {0};
    for (int64_t i = 0; i < list.count && !machine->failure; i++) {
        jinja_value key = key_of(machine, list.items[i], call->arguments[1], call->arguments[0]);
        keel_jinja_put(machine, &seen, key, key);
        if (seen.count > 2 * kept.count)
            keel_jinja_push(machine, &kept, list.items[i]);
    }
    return keel_jinja_iterator(machine, &kept);
}

/* A string's number, if it is one; and any other value as it is. */
static jinja_value read_number(jinja_value value) {
    char text[64];
    while (value.kind == JINJA_STRING && value.count > 0 &&
           (unsigned char)value.text[value.count - 1] <= ' ')
        value.count--;
    if (value.kind != JINJA_STRING || value.count >= (int64_t)sizeof text)
        return value;
    memcpy(text, value.text, (size_t)value.count);
    text[value.count] = '\0';
    jinja_value number = {.kind = JINJA_INTEGER};
    if (keel_parse_integer(text, &number.integer))
        return number;
    number.kind = JINJA_REAL;
    return !strpbrk(text, "xX") && keel_parse_real(text, &number.real) ? number : value;
}

static jinja_value to_number(const jinja_call *call) {
    bool wants_whole = call->builtin->variant == JINJA_INTEGER;
    if (call->self.kind == JINJA_UNDEFINED ||
        !keel_jinja_spend_bytes(call->machine, call->self.count))
        return keel_jinja_reject(call->machine, call->builtin->name, call->self);
    jinja_value number = read_number(call->self);
    if (!jinja_is_number(number)) {
        if (call->positional.count + call->keywords.count > 0)
            return call->arguments[0];
        number = jinja_integer(0);
    }
    if (!wants_whole)
        return JINJA_VALUE(JINJA_REAL, .real = jinja_real_of(number));
    if (number.kind == JINJA_REAL && !(fabs(number.real) < 0x1p63))
        return JINJA_FAIL(call->machine, "keel lacks integers of over 64 bits");
    return jinja_integer(number.kind == JINJA_REAL ? (int64_t)number.real : number.integer);
}

const jinja_builtin keel_jinja_filters[] = {
    {"default", or_default, {"default_value", "boolean"}},
    {"d", or_default, {"default_value", "boolean"}},
    {"list", as_list},
    {"first", first},
    {"last", last},
    {"reverse", reverse},
    {"items", items},
    {"join", join, {"d", "attribute"}},
    {"map", map, .takes_any = true},
    {"select", keep_some, .takes_any = true},
    {"reject", keep_some, .variant = REJECTS, .takes_any = true},
    {"selectattr", keep_some, .variant = BY_ATTRIBUTE, .takes_any = true},
    {"rejectattr", keep_some, .variant = REJECTS | BY_ATTRIBUTE, .takes_any = true},
    {"sort", sort, {"reverse", "case_sensitive", "attribute"}},
    {"dictsort", sort_pairs, {"case_sensitive", "by", "reverse"}},
    {"unique", unique, {"case_sensitive", "attribute"}},
    {"int", to_number, {"default"}, .variant = JINJA_INTEGER},
    {"float", to_number, {"default"}, .variant = JINJA_REAL},
    {0}};
