/* Values as text: Python's str and repr, and json.dumps. */
#include "base/escape.h"
#include "base/number.h"
#include "text/jinja/builtins.h"

#include <inttypes.h>
#include <math.h>
#include <utf8proc.h>

enum {
    STEPS_OF_FORMATTING = 8
};

typedef struct printer {
    jinja_machine *machine;
    jinja_text text;
    bool is_json, is_ascii, sorts_keys;
    jinja_value indent; /* a string, if each member gets a line */
    jinja_value comma, colon;
    int level;
} printer;

static void put(printer *self, const char *text, jinja_mark mark) {
    keel_jinja_write(self->machine, &self->text, text, mark);
}

/* The fewest digits that read back the same, with an exponent only below 1e-4 and from 1e16. */
static keel_number_text spell_real(jinja_machine *machine, double real) {
    keel_number_text number;
    double read_back = NAN;
    int decimals = -1;
    while (read_back != real && ++decimals < 17) {
        keel_format(number.text, sizeof number.text, "%.*e", decimals, real);
        keel_parse_real(number.text, &read_back);
        keel_jinja_spend(machine, STEPS_OF_FORMATTING);
    }
    int64_t exponent = 0;
    keel_parse_integer(strchr(number.text, 'e') + 1, &exponent);
    if (exponent >= -4 && exponent < 16)
        keel_format(number.text, sizeof number.text, "%.*f",
                    decimals > exponent ? decimals - (int)exponent : 1, real);
    return number;
}

static void print_scalar(printer *self, jinja_value value) {
    static const char *const words[][2] = {{"None", "null"},    {"False", "false"},
                                           {"True", "true"},    {"nan", "NaN"},
                                           {"inf", "Infinity"}, {"-inf", "-Infinity"}};
    keel_number_text number;
    if (value.kind == JINJA_INTEGER) {
        keel_format(number.text, sizeof number.text, "%" PRId64, value.integer);
        keel_jinja_spend(self->machine, STEPS_OF_FORMATTING);
    } else if (value.kind == JINJA_REAL && isfinite(value.real)) {
        number = spell_real(self->machine, value.real);
    } else {
        int64_t word = value.kind == JINJA_NONE      ? 0
                       : value.kind == JINJA_BOOLEAN ? 1 + value.integer
                       : isnan(value.real)           ? 3
                                                     : 4 + (value.real < 0);
        put(self, words[word][self->is_json], value.mark);
        return;
    }
    put(self, number.text, value.mark);
}

static bool is_printable(uint32_t point) {
    utf8proc_category_t category = utf8proc_category((utf8proc_int32_t)point);
    return point == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

/* Whether the character needs an escape between these quotes. */
static bool find_escape(const printer *self, uint32_t point, char quote, keel_number_text *escape) {
    const char *controls = self->is_json ? "\n\r\t\b\f" : "\n\r\t";
    const char *control = point > 0 && point < ' ' ? strchr(controls, (int)point) : NULL;
    char *text = escape->text;
    size_t size = sizeof escape->text;
    if (control || point == '\\' || point == (uint32_t)quote)
        keel_format(text, size, "\\%c", control ? "nrtbf"[control - controls] : (char)point);
    else if (self->is_json ? point >= ' ' && (point < 0x7F || !self->is_ascii)
                           : is_printable(point))
        return false;
    else if (!self->is_json)
        keel_format(text, size,
                    point < 0x100     ? "\\x%02x"
                    : point < 0x10000 ? "\\u%04x"
                                      : "\\U%08x",
                    point);
    else if (point < 0x10000)
        keel_format(text, size, "\\u%04x", point);
    else
        keel_format(text, size, "\\u%04x\\u%04x", 0xD7C0 + (point >> 10), 0xDC00 + (point & 0x3FF));
    return true;
}

static jinja_mark mark_at(jinja_value string, int64_t at) {
    return string.marks ? string.marks[at] : string.mark;
}

static void print_quoted(printer *self, jinja_value string) {
    size_t size = (size_t)string.count;
    const char *quote =
        self->is_json || (memchr(string.text, '\'', size) && !memchr(string.text, '"', size)) ? "\""
                                                                                              : "'";
    put(self, quote, string.mark);
    int64_t done = 0;
    for (const char *at = string.text; at < string.text + size && !self->machine->failure;) {
        int64_t start = at - string.text;
        keel_number_text escape;
        if (find_escape(self, keel_read_character(&at), *quote, &escape)) {
            keel_jinja_append(self->machine, &self->text, jinja_substring(string, done, start));
            put(self, escape.text, mark_at(string, start));
            keel_jinja_spend(self->machine, STEPS_OF_FORMATTING);
            done = at - string.text;
        }
    }
    keel_jinja_append(self->machine, &self->text, jinja_substring(string, done, string.count));
    put(self, quote, string.mark);
}

static void put_marked(printer *self, jinja_value string, jinja_mark mark) {
    string.mark = string.mark ? string.mark : mark;
    keel_jinja_append(self->machine, &self->text, string);
}

static void break_line(printer *self, jinja_mark mark) {
    if (self->indent.kind != JINJA_STRING)
        return;
    put(self, "\n", mark);
    for (int i = 0; i < self->level && keel_jinja_spend(self->machine, 1); i++)
        put_marked(self, self->indent, mark);
}

static void print_value(printer *self, jinja_value value);

/* JSON's keys are all strings. */
static void print_pair(printer *self, const jinja_value *pair, jinja_mark mark) {
    const char *quote = self->is_json && pair[0].kind != JINJA_STRING ? "\"" : "";
    put(self, quote, mark);
    print_value(self, pair[0]);
    put(self, quote, mark);
    put_marked(self, self->colon, mark);
    print_value(self, pair[1]);
}

static void print_members(printer *self, jinja_value value) {
    jinja_machine *machine = self->machine;
    bool is_tuple = value.kind == JINJA_TUPLE && !self->is_json, is_dict = value.kind == JINJA_DICT;
    jinja_value sorted = JINJA_NOTHING;
    if (is_dict && self->sorts_keys)
        sorted = keel_jinja_run(
            machine, keel_jinja_find_filter(jinja_string("dictsort")), value,
            JINJA_VALUE(JINJA_LIST, .items = (jinja_value[]){jinja_boolean(true)}, .count = 1),
            JINJA_VALUE(JINJA_DICT));
    put(self, is_dict ? "{" : is_tuple ? "(" : "[", value.mark);
    self->level++;
    for (int64_t i = 0; i < value.count && !machine->failure; i++) {
        if (i > 0)
            put_marked(self, self->comma, value.mark);
        break_line(self, value.mark);
        if (is_dict)
            print_pair(self, sorted.count > 0 ? sorted.items[i].items : &value.items[2 * i],
                       value.mark);
        else
            print_value(self, value.items[i]);
    }
    self->level--;
    if (value.count > 0)
        break_line(self, value.mark);
    put(self, is_dict ? "}" : !is_tuple ? "]" : value.count == 1 ? ",)" : ")", value.mark);
}

static void print_value(printer *self, jinja_value value) {
    if (!keel_jinja_descend(self->machine))
        return;
    if (value.kind == JINJA_STRING)
        print_quoted(self, value);
    else if (value.kind == JINJA_NONE || jinja_is_number(value))
        print_scalar(self, value);
    else if (value.kind == JINJA_LIST || value.kind == JINJA_TUPLE || value.kind == JINJA_DICT)
        print_members(self, value);
    else if (value.kind == JINJA_UNDEFINED && !self->is_json)
        put(self, "Undefined", 0);
    else
        keel_jinja_reject(self->machine, self->is_json ? "tojson" : "printing", value);
    self->machine->depth--;
}

jinja_value keel_jinja_print(jinja_machine *machine, jinja_value value) {
    if (value.kind == JINJA_STRING)
        return value;
    printer self = {.machine = machine, .comma = jinja_string(", "), .colon = jinja_string(": ")};
    if (value.kind != JINJA_UNDEFINED)
        print_value(&self, value);
    return keel_jinja_string_of(&self.text);
}

jinja_value keel_jinja_to_json(const jinja_call *call) {
    jinja_machine *machine = call->machine;
    jinja_value indent = call->arguments[1], separators = call->arguments[2];
    if (jinja_is_whole(indent))
        indent = keel_jinja_operate(machine, JINJA_MULTIPLY, jinja_string(" "), indent);
    else if (indent.kind != JINJA_NONE && !keel_jinja_expect(call, 1, JINJA_STRING))
        return JINJA_NOTHING;
    printer self = {.machine = machine,
                    .is_json = true,
                    .is_ascii = keel_jinja_is_true(call->arguments[0]),
                    .sorts_keys = keel_jinja_is_true(call->arguments[3]),
                    .indent = indent,
                    .comma = jinja_string(indent.kind == JINJA_STRING ? "," : ", "),
                    .colon = jinja_string(": ")};
    if (jinja_has_items(separators) && separators.count == 2) {
        self.comma = keel_jinja_print(machine, separators.items[0]);
        self.colon = keel_jinja_print(machine, separators.items[1]);
    } else if (separators.kind != JINJA_NONE) {
        return JINJA_FAIL(machine, "tojson takes two separators");
    }
    print_value(&self, call->self);
    return keel_jinja_string_of(&self.text);
}

jinja_value keel_jinja_escape(jinja_machine *machine, jinja_value value) {
    static const char signs[] = "&<>'\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    jinja_value string = keel_jinja_print(machine, value);
    if (string.is_markup)
        return string;
    jinja_text text = {0};
    for (int64_t i = 0; i < string.count && keel_jinja_spend(machine, 1); i++) {
        const char *sign = memchr(signs, string.text[i], sizeof signs - 1);
        if (sign)
            keel_jinja_write(machine, &text, entities[sign - signs], mark_at(string, i));
        else
            keel_jinja_append(machine, &text, jinja_substring(string, i, i + 1));
    }
    string = keel_jinja_string_of(&text);
    string.is_markup = true;
    return string;
}
