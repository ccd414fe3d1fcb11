/* The methods of strings, and the filters of text. Their results keep the bytes' marks. */
#include "base/escape.h"
#include "text/jinja/builtins.h"

#include <utf8proc.h>

enum {
    AT_START = 1,
    AT_END = 2
};

enum {
    LOWER,
    UPPER,
    CAPITALIZED,
    PYTHON_TITLE, /* a word starts after anything that has no case */
    JINJA_TITLE   /* a word starts after white space, a hyphen or an opening bracket */
};

bool keel_jinja_is_space(const char *text) {
    uint32_t point = keel_read_character(&text);
    return keel_is_white_space(point) || (point >= 0x1C && point <= 0x1F);
}

static int64_t after_character(jinja_value string, int64_t at) {
    return at + keel_character_length(string.text + at);
}

static int64_t before_character(jinja_value string, int64_t at) {
    while ((string.text[--at] & 0xC0) == 0x80)
        continue;
    return at;
}

static int64_t count_characters(jinja_value string, int64_t end) {
    int64_t count = 0;
    for (int64_t i = 0; i < end; i++)
        count += (string.text[i] & 0xC0) != 0x80;
    return count;
}

/* The byte at which `part` first starts from `from` on; or -1. */
static int64_t search(jinja_machine *machine, jinja_value string, int64_t from, jinja_value part) {
    const char *found =
        memmem(string.text + from, (size_t)(string.count - from), part.text, (size_t)part.count);
    int64_t at = found ? found - string.text : -1;
    return keel_jinja_spend_bytes(machine, (found ? at : string.count) - from + part.count) ? at
                                                                                            : -1;
}

static bool is_stripped(const jinja_call *call, int64_t at) {
    jinja_value string = call->self, set = call->arguments[0];
    if (set.kind == JINJA_NONE)
        return keel_jinja_spend(call->machine, 1) && keel_jinja_is_space(string.text + at);
    return search(call->machine, set, 0,
                  jinja_substring(string, at, after_character(string, at))) >= 0;
}

static jinja_value strip(const jinja_call *call) {
    if (call->arguments[0].kind != JINJA_NONE && !keel_jinja_expect(call, 0, JINJA_STRING))
        return JINJA_NOTHING;
    int64_t start = 0, end = call->self.count;
    while (call->builtin->variant & AT_START && start < end && is_stripped(call, start))
        start = after_character(call->self, start);
    while (call->builtin->variant & AT_END && start < end &&
           is_stripped(call, before_character(call->self, end)))
        end = before_character(call->self, end);
    return jinja_substring(call->self, start, end);
}

static jinja_value has_affix(const jinja_call *call) {
    jinja_value string = call->self, given = call->arguments[0];
    bool is_tuple = given.kind == JINJA_TUPLE;
    for (int64_t i = 0; i < (is_tuple ? given.count : 1); i++) {
        jinja_value affix = is_tuple ? given.items[i] : given;
        if (affix.kind != JINJA_STRING)
            return keel_jinja_reject(call->machine, call->builtin->name, affix);
        int64_t start = call->builtin->variant == AT_START ? 0 : string.count - affix.count;
        if (keel_jinja_spend_bytes(call->machine, affix.count) && affix.count <= string.count &&
            jinja_same_text(jinja_substring(string, start, start + affix.count), affix))
            return jinja_boolean(true);
    }
    return jinja_boolean(false);
}

/* How many times to split or replace; below 0 for no limit. */
static int64_t read_most(const jinja_call *call, int index) {
    return call->arguments[index].kind != JINJA_NONE &&
                   keel_jinja_expect(call, index, JINJA_INTEGER)
               ? call->arguments[index].integer
               : -1;
}

static int64_t skip_run(jinja_machine *machine, jinja_value string, int64_t at, bool of_space) {
    while (at < string.count && keel_jinja_is_space(string.text + at) == of_space &&
           keel_jinja_spend(machine, 1))
        at = after_character(string, at);
    return at;
}

static jinja_value split_words(jinja_machine *machine, jinja_value string, int64_t most) {
    jinja_list words = {0};
    for (int64_t at = 0;
         (at = skip_run(machine, string, at, true)) < string.count && !machine->failure;) {
        int64_t end = words.count == most ? string.count : skip_run(machine, string, at, false);
        keel_jinja_push(machine, &words, jinja_substring(string, at, end));
        at = end;
    }
    return keel_jinja_collection(JINJA_LIST, &words);
}

static jinja_value split(const jinja_call *call) {
    jinja_machine *machine = call->machine;
    jinja_value string = call->self, separator = call->arguments[0];
    int64_t most = read_most(call, 1), done = 0;
    if (separator.kind == JINJA_NONE)
        return split_words(machine, string, most);
    if (!keel_jinja_expect(call, 0, JINJA_STRING) || separator.count == 0)
        return JINJA_FAIL(machine, "split cannot take an empty separator");
    jinja_list parts = {0};
    for (int64_t at; parts.count != most && (at = search(machine, string, done, separator)) >= 0;
         done = at + separator.count)
        keel_jinja_push(machine, &parts, jinja_substring(string, done, at));
    keel_jinja_push(machine, &parts, jinja_substring(string, done, string.count));
    return keel_jinja_collection(JINJA_LIST, &parts);
}

/* An empty text is found before each character, and at the end. */
static jinja_value replace(const jinja_call *call) {
    jinja_machine *machine = call->machine;
    jinja_value string = call->self, old = keel_jinja_print(machine, call->arguments[0]),
                new = keel_jinja_print(machine, call->arguments[1]);
    jinja_text text = {0};
    int64_t most = read_most(call, 2), done = 0;
    for (int64_t count = 0, from = 0, at;
         count != most && from <= string.count && (at = search(machine, string, from, old)) >= 0;
         count++) {
        keel_jinja_append(machine, &text, jinja_substring(string, done, at));
        keel_jinja_append(machine, &text, new);
        done = at + old.count;
        from = old.count > 0 ? done : at < string.count ? after_character(string, at) : at + 1;
    }
    keel_jinja_append(machine, &text, jinja_substring(string, done, string.count));
    return keel_jinja_string_of(&text);
}

static jinja_value find(const jinja_call *call) {
    if (!keel_jinja_expect(call, 0, JINJA_STRING))
        return JINJA_NOTHING;
    int64_t at = search(call->machine, call->self, 0, call->arguments[0]);
    return jinja_integer(at < 0 ? -1 : count_characters(call->self, at));
}

static jinja_value join(const jinja_call *call) {
    jinja_value list = keel_jinja_iterate(call->machine, call->arguments[0]);
    jinja_text text = {0};
    for (int64_t i = 0; i < list.count && keel_jinja_spend(call->machine, 1); i++) {
        if (list.items[i].kind != JINJA_STRING)
            return keel_jinja_reject(call->machine, "join", list.items[i]);
        if (i > 0)
            keel_jinja_append(call->machine, &text, call->self);
        keel_jinja_append(call->machine, &text, list.items[i]);
    }
    return keel_jinja_string_of(&text);
}

static jinja_value recase(jinja_machine *machine, jinja_value string, int style) {
    jinja_text text = {0};
    bool starts_word = style != LOWER;
    for (const char *at = string.text;
         at < string.text + string.count && keel_jinja_spend(machine, 1);) {
        const char *start = at;
        utf8proc_int32_t point = (utf8proc_int32_t)keel_read_character(&at),
                         lower = utf8proc_tolower(point), upper = utf8proc_toupper(point);
        char bytes[4];
        int length = keel_write_character((uint32_t)(starts_word ? upper : lower), bytes);
        keel_jinja_append(
            machine, &text,
            JINJA_VALUE(JINJA_STRING, .text = bytes, .count = length,
                        .mark = string.marks ? string.marks[start - string.text] : string.mark));
        starts_word = style == UPPER || (style == PYTHON_TITLE && lower == upper) ||
                      (style == JINJA_TITLE &&
                       (keel_jinja_is_space(start) || (*start && strchr("-({[<", *start))));
    }
    return keel_jinja_string_of(&text);
}

jinja_value keel_jinja_lower(jinja_machine *machine, jinja_value string) {
    return recase(machine, string, LOWER);
}

static jinja_value change_case(const jinja_call *call) {
    return recase(call->machine, call->self, call->builtin->variant);
}

static jinja_value indent(const jinja_call *call) {
    jinja_machine *machine = call->machine;
    jinja_value string = call->self, width = call->arguments[0];
    if (width.kind != JINJA_STRING)
        width = keel_jinja_operate(machine, JINJA_MULTIPLY, jinja_string(" "),
                                   width.kind == JINJA_NONE ? jinja_integer(4) : width);
    jinja_text text = {0};
    for (int64_t at = 0; at <= string.count && !machine->failure;) {
        int64_t end = search(machine, string, at, jinja_string("\n"));
        bool is_empty = end == at || at == string.count;
        if (at == 0 ? keel_jinja_is_true(call->arguments[1])
                    : !is_empty || keel_jinja_is_true(call->arguments[2]))
            keel_jinja_append(machine, &text, width);
        keel_jinja_append(machine, &text,
                          jinja_substring(string, at, end < 0 ? string.count : end + 1));
        at = (end < 0 ? string.count : end) + 1;
    }
    return keel_jinja_string_of(&text);
}

static jinja_value as_text(const jinja_call *call) {
    jinja_value string = call->self;
    string.is_markup |= call->builtin->variant != 0;
    return string;
}

static jinja_value escape(const jinja_call *call) {
    return keel_jinja_escape(call->machine, call->self);
}

static jinja_value length(const jinja_call *call) {
    jinja_value value = call->self;
    if (value.kind == JINJA_STRING && keel_jinja_spend_bytes(call->machine, value.count))
        return jinja_integer(count_characters(value, value.count));
    if (value.kind == JINJA_UNDEFINED)
        return jinja_integer(0);
    return jinja_has_items(value) || value.kind == JINJA_DICT
               ? jinja_integer(value.count)
               : keel_jinja_reject(call->machine, "length", value);
}

const jinja_builtin keel_jinja_string_methods[] = {
    {"startswith", has_affix, {"prefix"}, .required = 1, .variant = AT_START},
    {"endswith", has_affix, {"suffix"}, .required = 1, .variant = AT_END},
    {"strip", strip, {"chars"}, .variant = AT_START | AT_END},
    {"lstrip", strip, {"chars"}, .variant = AT_START},
    {"rstrip", strip, {"chars"}, .variant = AT_END},
    {"split", split, {"sep", "maxsplit"}},
    {"replace", replace, {"old", "new", "count"}, .required = 2},
    {"find", find, {"sub"}, .required = 1},
    {"join", join, {"iterable"}, .required = 1},
    {"lower", change_case, .variant = LOWER},
    {"upper", change_case, .variant = UPPER},
    {"capitalize", change_case, .variant = CAPITALIZED},
    {"title", change_case, .variant = PYTHON_TITLE},
    {"count"},
    {"format"},
    {"index"},
    {0}};

const jinja_builtin keel_jinja_text_filters[] = {
    {"trim", strip, {"chars"}, .variant = AT_START | AT_END, .takes_text = true},
    {"length", length},
    {"count", length},
    {"tojson", keel_jinja_to_json, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"string", as_text, .takes_text = true},
    {"safe", as_text, .variant = true, .takes_text = true},
    {"escape", escape},
    {"e", escape},
    {"replace", replace, {"old", "new", "count"}, .required = 2, .takes_text = true},
    {"indent", indent, {"width", "first", "blank"}, .takes_text = true},
    {"lower", change_case, .variant = LOWER, .takes_text = true},
    {"upper", change_case, .variant = UPPER, .takes_text = true},
    {"capitalize", change_case, .variant = CAPITALIZED, .takes_text = true},
    {"title", change_case, .variant = JINJA_TITLE, .takes_text = true},
    {0}};
