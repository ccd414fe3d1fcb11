/* Calling what is built in; the global functions, and the methods of dicts. */
#include "base/integer.h"
#include "text/jinja/builtins.h"

#include <locale.h>

enum {
    MOST_IN_RANGE = 100000 /* as in Jinja's sandbox */
};

const jinja_builtin *keel_jinja_find_builtin(const jinja_builtin *table, jinja_value name) {
    for (; name.count > 0 && table->name; table++)
        if (*table->name == *name.text && jinja_text_is(name, table->name))
            return table;
    return NULL;
}

const jinja_builtin *keel_jinja_find_filter(jinja_value name) {
    const jinja_builtin *filter = keel_jinja_find_builtin(keel_jinja_text_filters, name);
    return filter ? filter : keel_jinja_find_builtin(keel_jinja_filters, name);
}

const jinja_builtin *keel_jinja_find_method(jinja_kind kind, jinja_value name) {
    return kind == JINJA_STRING ? keel_jinja_find_builtin(keel_jinja_string_methods, name)
           : kind == JINJA_DICT ? keel_jinja_find_builtin(keel_jinja_dict_methods, name)
                                : NULL;
}

jinja_value keel_jinja_lack(jinja_machine *machine, const char *sort, jinja_value name) {
    return JINJA_FAIL(machine, "keel lacks the %s \"%.*s\"", sort, JINJA_QUOTE(name));
}

bool keel_jinja_expect(const jinja_call *call, int index, jinja_kind kind) {
    if (call->arguments[index].kind != kind)
        keel_jinja_reject(call->machine, call->builtin->name, call->arguments[index]);
    return !call->machine->failure;
}

static bool match_arguments(jinja_call *call) {
    const jinja_builtin *builtin = call->builtin;
    int64_t taken = 0;
    for (int i = 0; i < JINJA_MOST_PARAMETERS && builtin->parameters[i]; i++) {
        const jinja_value *given = i < call->positional.count
                                       ? &call->positional.items[i]
                                       : keel_jinja_find(call->machine, call->keywords,
                                                         jinja_string(builtin->parameters[i]));
        if (!given && i < builtin->required)
            return keel_jinja_stop(call->machine, JINJA_MISTAKE, "%s needs the argument \"%s\"",
                                   builtin->name, builtin->parameters[i]);
        call->arguments[i] = given ? *given : JINJA_VALUE(JINJA_NONE);
        taken += given != NULL;
    }
    return taken == call->positional.count + call->keywords.count ||
           keel_jinja_stop(call->machine, JINJA_MISTAKE,
                           "%s is given an argument that it lacks in keel", builtin->name);
}

jinja_value keel_jinja_run(jinja_machine *machine, const jinja_builtin *builtin, jinja_value self,
                           jinja_value positional, jinja_value keywords) {
    if (!builtin->run)
        return keel_jinja_lack(machine, "method", jinja_string(builtin->name));
    jinja_call call = {.machine = machine,
                       .builtin = builtin,
                       .self = builtin->takes_text ? keel_jinja_print(machine, self) : self,
                       .positional = positional,
                       .keywords = keywords};
    if (!(builtin->takes_any || match_arguments(&call)) || !keel_jinja_descend(machine))
        return JINJA_NOTHING;
    jinja_value result = builtin->run(&call);
    machine->depth--;
    return machine->failure ? JINJA_NOTHING : result;
}

jinja_list keel_jinja_pairs(jinja_machine *machine, jinja_value dict) {
    jinja_list pairs = {0};
    for (int64_t i = 0; i < dict.count && !machine->failure; i++)
        keel_jinja_push(machine, &pairs,
                        JINJA_VALUE(JINJA_TUPLE, .items = dict.items + 2 * i, .count = 2));
    return pairs;
}

static jinja_value view_items(const jinja_call *call) {
    jinja_list pairs = keel_jinja_pairs(call->machine, call->self);
    return keel_jinja_collection(JINJA_VIEW, &pairs);
}

static jinja_value view_halves(const jinja_call *call) {
    jinja_list list = {0};
    for (int64_t i = 0; i < call->self.count && !call->machine->failure; i++)
        keel_jinja_push(call->machine, &list, call->self.items[2 * i + call->builtin->variant]);
    return keel_jinja_collection(JINJA_VIEW, &list);
}

static jinja_value get(const jinja_call *call) {
    const jinja_value *found = keel_jinja_find(call->machine, call->self, call->arguments[0]);
    return found ? *found : call->arguments[1];
}

const jinja_builtin keel_jinja_dict_methods[] = {{"items", view_items},
                                                 {"keys", view_halves, .variant = 0},
                                                 {"values", view_halves, .variant = 1},
                                                 {"get", get, {"key", "default"}, .required = 1},
                                                 {"copy"},
                                                 {0}};

static jinja_value make_dict(const jinja_call *call) {
    jinja_list pairs = {0};
    for (int64_t i = 0; i <= call->positional.count; i++) {
        jinja_value dict = i < call->positional.count ? call->positional.items[i] : call->keywords;
        if (dict.kind != JINJA_DICT)
            return keel_jinja_reject(call->machine, call->builtin->name, dict);
        for (int64_t j = 0; j < dict.count && !call->machine->failure; j++)
            keel_jinja_put(call->machine, &pairs, dict.items[2 * j], dict.items[2 * j + 1]);
    }
    return keel_jinja_collection(JINJA_DICT, &pairs);
}

static jinja_value make_namespace(const jinja_call *call) {
    jinja_value dict = call->positional.count > 0 ? make_dict(call) : call->keywords;
    jinja_scope *members = keel_jinja_scope(call->machine, NULL);
    for (int64_t i = 0; i < dict.count; i++)
        keel_jinja_bind(call->machine, members, keel_jinja_print(call->machine, dict.items[2 * i]),
                        dict.items[2 * i + 1]);
    return JINJA_VALUE(JINJA_NAMESPACE, .scope = members);
}

static jinja_value make_range(const jinja_call *call) {
    int64_t given = call->positional.count, bounds[] = {0, 0, 1};
    for (int i = 0; i < given; i++) {
        if (!jinja_is_whole(call->arguments[i]))
            return keel_jinja_reject(call->machine, "range", call->arguments[i]);
        bounds[given == 1 ? 1 : i] = call->arguments[i].integer;
    }
    if (bounds[2] == 0 || call->keywords.count > 0)
        return JINJA_FAIL(call->machine, "range takes no keywords, and no step of 0");
    jinja_list list = {0};
    for (int64_t at = bounds[0];
         (bounds[2] > 0 ? at < bounds[1] : at > bounds[1]) && !call->machine->failure;) {
        if (list.count == MOST_IN_RANGE)
            keel_jinja_stop(call->machine, JINJA_PAST_LIMIT,
                            "it makes a range longer than the limit of %d", MOST_IN_RANGE);
        keel_jinja_push(call->machine, &list, jinja_integer(at));
        if (__builtin_add_overflow(at, bounds[2], &at))
            break;
    }
    return keel_jinja_collection(JINJA_VIEW, &list);
}

static jinja_value raise_exception(const jinja_call *call) {
    jinja_value message = keel_jinja_print(call->machine, call->arguments[0]);
    keel_jinja_stop(call->machine, JINJA_RAISED, "%.*s",
                    (int)keel_smaller(message.count, sizeof call->machine->problem), message.text);
    return JINJA_NOTHING;
}

/* One code, such as "%d" or "%-d". Python's time here has no zone. */
static void write_date_code(jinja_machine *machine, jinja_text *text, jinja_value code,
                            locale_t locale) {
    static const char letters[] = "aAbBcCdDeFgGhHIjklmMnprRStTuUVwWxXyYzZ%";
    char format[4] = {0}, written[64] = {0}, letter = code.text[code.count - 1];
    memcpy(format, code.text, (size_t)code.count);
    if (code.count < 2 || !memchr(letters, letter, sizeof letters - 1))
        keel_jinja_lack(machine, "date format", code);
    else if (letter != 'z' && letter != 'Z' && keel_jinja_spend(machine, 8) &&
             strftime_l(written, sizeof written, format, &machine->today, locale) > 0)
        keel_jinja_write(machine, text, written, 0);
}

static jinja_value format_today(const jinja_call *call) {
    jinja_value format = call->arguments[0];
    locale_t locale = keel_jinja_expect(call, 0, JINJA_STRING)
                          ? newlocale(LC_ALL_MASK, "C", (locale_t)0)
                          : (locale_t)0;
    if (!locale)
        return JINJA_FAIL(call->machine, "the C locale is missing");
    jinja_text text = {0};
    for (int64_t at = 0, end; at < format.count && keel_jinja_spend(call->machine, 1); at = end) {
        end = at + 1;
        if (format.text[at] == '%') {
            end += end < format.count && format.text[end] == '-';
            end += end < format.count;
            write_date_code(call->machine, &text, jinja_substring(format, at, end), locale);
        } else {
            keel_jinja_append(call->machine, &text, jinja_substring(format, at, end));
        }
    }
    freelocale(locale);
    return keel_jinja_string_of(&text);
}

const jinja_builtin keel_jinja_functions[] = {
    {"namespace", make_namespace, .takes_any = true},
    {"dict", make_dict, .takes_any = true},
    {"range", make_range, {"start", "stop", "step"}, .required = 1},
    {"raise_exception", raise_exception, {"message"}, .required = 1},
    {"strftime_now", format_today, {"format"}, .required = 1},
    {0}};
