#include "text/jinja/value.h"

#include "base/escape.h"
#include "base/integer.h"

typedef struct jinja_binding {
    struct jinja_binding *next;
    jinja_value name, value;
} jinja_binding;

static const char *const kind_names[JINJA_KINDS] = {[JINJA_UNDEFINED] = "an undefined value",
                                                    [JINJA_NONE] = "none",
                                                    [JINJA_BOOLEAN] = "a boolean",
                                                    [JINJA_INTEGER] = "an integer",
                                                    [JINJA_REAL] = "a float",
                                                    [JINJA_STRING] = "a string",
                                                    [JINJA_LIST] = "a list",
                                                    [JINJA_TUPLE] = "a tuple",
                                                    [JINJA_VIEW] = "a range or a dict's view",
                                                    [JINJA_DICT] = "a dict",
                                                    [JINJA_ITERATOR] = "a generator",
                                                    [JINJA_NAMESPACE] = "a namespace",
                                                    [JINJA_LOOP] = "a loop",
                                                    [JINJA_MACRO] = "a macro",
                                                    [JINJA_FUNCTION] = "a function"};

jinja_value keel_jinja_reject(jinja_machine *machine, const char *what, jinja_value value) {
    return value.kind == JINJA_UNDEFINED && value.count > 0
               ? JINJA_FAIL(machine, "\"%.*s\" is undefined", JINJA_QUOTE(value))
               : JINJA_FAIL(machine, "%s cannot take %s", what, kind_names[value.kind]);
}

bool keel_jinja_reserve(jinja_machine *machine, jinja_text *text, int64_t more) {
    if (more > JINJA_MOST_TEXT_BYTES - text->count)
        return keel_jinja_stop(machine, JINJA_PAST_LIMIT,
                               "it makes a text longer than the limit of %d MiB",
                               JINJA_MOST_TEXT_BYTES >> 20);
    if (text->count + more <= text->capacity)
        return !machine->failure;
    int64_t capacity =
        keel_smaller(keel_larger(text->count + more, 2 * text->capacity), JINJA_MOST_TEXT_BYTES);
    jinja_mark *marks = keel_jinja_allocate(machine, capacity, sizeof *marks + 1);
    if (!marks)
        return false;
    char *bytes = (char *)(marks + capacity);
    if (text->count > 0) {
        memcpy(bytes, text->bytes, (size_t)text->count);
        memcpy(marks, text->marks, (size_t)text->count * sizeof *marks);
    }
    *text =
        (jinja_text){.bytes = bytes, .marks = marks, .count = text->count, .capacity = capacity};
    return true;
}

void keel_jinja_append(jinja_machine *machine, jinja_text *text, jinja_value string) {
    if (string.kind != JINJA_STRING || string.count == 0 ||
        !keel_jinja_reserve(machine, text, string.count))
        return;
    jinja_mark *marks = text->marks + text->count;
    memcpy(text->bytes + text->count, string.text, (size_t)string.count);
    if (string.marks)
        memcpy(marks, string.marks, (size_t)string.count * sizeof *marks);
    else
        for (int64_t i = 0; i < string.count; i++)
            marks[i] = string.mark;
    text->count += string.count;
}

void keel_jinja_write(jinja_machine *machine, jinja_text *text, const char *bytes,
                      jinja_mark mark) {
    jinja_value string = jinja_string(bytes);
    string.mark = mark;
    keel_jinja_append(machine, text, string);
}

jinja_value keel_jinja_string_of(const jinja_text *text) {
    return JINJA_VALUE(JINJA_STRING, .text = text->bytes ? text->bytes : "", .count = text->count,
                       .marks = text->marks);
}

void keel_jinja_push(jinja_machine *machine, jinja_list *list, jinja_value item) {
    if (list->count == list->capacity) {
        int64_t capacity = keel_larger(2 * list->capacity, 2);
        jinja_value *items = keel_jinja_allocate(machine, capacity, sizeof *items);
        if (!items)
            return;
        if (list->count > 0)
            memcpy(items, list->items, (size_t)list->count * sizeof *items);
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = item;
}

void keel_jinja_put(jinja_machine *machine, jinja_list *pairs, jinja_value key, jinja_value value) {
    const jinja_value *old =
        keel_jinja_find(machine, keel_jinja_collection(JINJA_DICT, pairs), key);
    if (old) {
        pairs->items[old - pairs->items] = value;
    } else {
        keel_jinja_push(machine, pairs, key);
        keel_jinja_push(machine, pairs, value);
    }
}

jinja_value keel_jinja_collection(jinja_kind kind, const jinja_list *list) {
    return JINJA_VALUE(kind, .items = list->items,
                       .count = kind == JINJA_DICT ? list->count / 2 : list->count);
}

jinja_value keel_jinja_iterator(jinja_machine *machine, const jinja_list *list) {
    jinja_value *rest = keel_jinja_allocate(machine, 1, sizeof *rest);
    if (!rest)
        return JINJA_NOTHING;
    *rest = keel_jinja_collection(JINJA_LIST, list);
    return JINJA_VALUE(JINJA_ITERATOR, .rest = rest);
}

static jinja_value collection_from_json(jinja_machine *machine, json_t *json, jinja_mark mark) {
    jinja_list list = {.capacity = (int64_t)(json_array_size(json) + 2 * json_object_size(json))};
    list.items = keel_jinja_allocate(machine, list.capacity, sizeof *list.items);
    if (!list.items || !keel_jinja_descend(machine))
        return JINJA_NOTHING;
    for (size_t i = 0; i < json_array_size(json); i++)
        list.items[list.count++] = keel_jinja_from_json(machine, json_array_get(json, i), mark);
    const char *key;
    json_t *member;
    json_object_foreach(json, key, member) {
        list.items[list.count] = jinja_string(key);
        list.items[list.count++].mark = mark;
        list.items[list.count++] = keel_jinja_from_json(machine, member, mark);
    }
    machine->depth--;
    return keel_jinja_collection(json_is_array(json) ? JINJA_LIST : JINJA_DICT, &list);
}

jinja_value keel_jinja_from_json(jinja_machine *machine, json_t *json, jinja_mark mark) {
    jinja_value value =
        json_is_string(json)    ? JINJA_VALUE(JINJA_STRING, .text = json_string_value(json),
                                              .count = (int64_t)json_string_length(json))
        : json_is_integer(json) ? jinja_integer(json_integer_value(json))
        : json_is_real(json)    ? JINJA_VALUE(JINJA_REAL, .real = json_real_value(json))
        : json_is_boolean(json) ? jinja_boolean(json_is_true(json))
        : json_is_array(json) || json_is_object(json) ? collection_from_json(machine, json, mark)
                                                      : JINJA_VALUE(JINJA_NONE);
    value.mark = mark;
    return value;
}

bool keel_jinja_is_true(jinja_value value) {
    return jinja_is_number(value)
               ? jinja_real_of(value) != 0
               : value.kind > JINJA_DICT || (value.kind >= JINJA_STRING && value.count > 0);
}

static bool have_equal_members(jinja_machine *machine, jinja_value a, jinja_value b) {
    if (a.count != b.count || !keel_jinja_descend(machine))
        return false;
    bool equal = true;
    for (int64_t i = 0; equal && i < a.count; i++) {
        const jinja_value *other =
            a.kind == JINJA_DICT ? keel_jinja_find(machine, b, a.items[2 * i]) : &b.items[i];
        equal = other &&
                keel_jinja_equal(machine, a.items[a.kind == JINJA_DICT ? 2 * i + 1 : i], *other);
    }
    machine->depth--;
    return equal;
}

bool keel_jinja_equal(jinja_machine *machine, jinja_value a, jinja_value b) {
    if (!keel_jinja_spend_bytes(machine, a.count == b.count ? a.count : 0))
        return false;
    if (jinja_is_whole(a) && jinja_is_whole(b))
        return a.integer == b.integer;
    if (jinja_is_number(a) && jinja_is_number(b))
        return jinja_real_of(a) == jinja_real_of(b);
    if (a.kind != b.kind)
        return false;
    return a.kind == JINJA_STRING ? jinja_same_text(a, b)
           : a.kind > JINJA_DICT  ? a.items == b.items && a.scope == b.scope
                                  : a.kind <= JINJA_NONE || have_equal_members(machine, a, b);
}

static bool has_lesser_items(jinja_machine *machine, jinja_value a, jinja_value b) {
    int64_t common = keel_smaller(a.count, b.count), i = 0;
    while (i < common && keel_jinja_equal(machine, a.items[i], b.items[i]))
        i++;
    if (i == common || !keel_jinja_descend(machine))
        return a.count < b.count;
    bool is_less = keel_jinja_less(machine, a.items[i], b.items[i]);
    machine->depth--;
    return is_less;
}

/* UTF-8 sorts as its code points do. */
bool keel_jinja_less(jinja_machine *machine, jinja_value a, jinja_value b) {
    int64_t common = keel_smaller(a.count, b.count);
    if (!keel_jinja_spend_bytes(machine, common))
        return false;
    if (jinja_is_whole(a) && jinja_is_whole(b))
        return a.integer < b.integer;
    if (jinja_is_number(a) && jinja_is_number(b))
        return jinja_real_of(a) < jinja_real_of(b);
    if (a.kind == JINJA_STRING && b.kind == JINJA_STRING) {
        int order = memcmp(a.text, b.text, (size_t)common);
        return order != 0 ? order < 0 : a.count < b.count;
    }
    if (a.kind == b.kind && (a.kind == JINJA_LIST || a.kind == JINJA_TUPLE))
        return has_lesser_items(machine, a, b);
    keel_jinja_reject(machine, "this comparison", jinja_is_number(a) ? b : a);
    return false;
}

const jinja_value *keel_jinja_find(jinja_machine *machine, jinja_value dict, jinja_value key) {
    for (int64_t i = 0; i < dict.count && !machine->failure; i++)
        if (keel_jinja_equal(machine, dict.items[2 * i], key))
            return &dict.items[2 * i + 1];
    return NULL;
}

jinja_value keel_jinja_iterate(jinja_machine *machine, jinja_value value) {
    jinja_list list = {0};
    if (jinja_has_items(value))
        return JINJA_VALUE(JINJA_LIST, .items = value.items, .count = value.count);
    if (value.kind == JINJA_ITERATOR) {
        jinja_value rest = *value.rest;
        value.rest->count = 0;
        return rest;
    }
    if (value.kind == JINJA_DICT) {
        for (int64_t i = 0; i < value.count && !machine->failure; i++)
            keel_jinja_push(machine, &list, value.items[2 * i]);
    } else if (value.kind == JINJA_STRING) {
        for (int64_t at = 0, end; at < value.count && !machine->failure; at = end) {
            end = at + keel_character_length(value.text + at);
            keel_jinja_push(machine, &list, jinja_substring(value, at, end));
        }
    } else if (value.kind != JINJA_UNDEFINED) {
        keel_jinja_reject(machine, "iteration", value);
    }
    return keel_jinja_collection(JINJA_LIST, &list);
}

jinja_scope *keel_jinja_scope(jinja_machine *machine, jinja_scope *outer) {
    jinja_scope *scope = keel_jinja_allocate(machine, 1, sizeof *scope);
    if (scope)
        *scope = (jinja_scope){.outer = outer};
    return scope;
}

static jinja_binding *find_binding(jinja_machine *machine, const jinja_scope *scope,
                                   jinja_value name) {
    int64_t bytes = 0;
    jinja_binding *binding = scope->bindings;
    for (; binding && !jinja_same_text(binding->name, name); binding = binding->next)
        bytes += 1 + name.count;
    keel_jinja_spend_bytes(machine, bytes + name.count);
    return binding;
}

void keel_jinja_bind(jinja_machine *machine, jinja_scope *scope, jinja_value name,
                     jinja_value value) {
    if (machine->failure)
        return;
    jinja_binding *binding = find_binding(machine, scope, name);
    if (binding) {
        binding->value = value;
    } else if ((binding = keel_jinja_allocate(machine, 1, sizeof *binding))) {
        *binding = (jinja_binding){.next = scope->bindings, .name = name, .value = value};
        scope->bindings = binding;
    }
}

const jinja_value *keel_jinja_look_up(jinja_machine *machine, const jinja_scope *scope,
                                      jinja_value name) {
    for (; scope; scope = scope->outer) {
        const jinja_binding *binding = find_binding(machine, scope, name);
        if (binding)
            return &binding->value;
    }
    return NULL;
}
