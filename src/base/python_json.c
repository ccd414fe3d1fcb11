/* Jansson refuses such values, so they are respelled first. */
#include "base/python_json.h"

#include "base/number.h"

enum {
    SAFE_DIGITS = 18
};

static bool is_too_large(keel_span number) {
    char digits[32];
    int64_t value;
    return number.length > SAFE_DIGITS && strspn(number.text, "-0123456789") == number.length &&
           (keel_format(digits, sizeof digits, "%.*s", (int)number.length, number.text) >=
                (int)sizeof digits ||
            !keel_parse_integer(digits, &value));
}

static bool respell(keel_memory *memory, keel_text *out, keel_span token) {
    static const char *const words[][2] = {
        {"NaN", "\"NaN\""}, {"Infinity", "1e308"}, {"-Infinity", "-1e308"}};
    for (int i = 0; i < KEEL_COUNT(words); i++)
        if (keel_span_equal(token, keel_span_of(words[i][0])))
            return keel_text_append(memory, out, "%s", words[i][1]);
    return keel_text_add(memory, out, token.text, token.length) &&
           (!is_too_large(token) || keel_text_append(memory, out, ".0"));
}

json_t *keel_python_json_parse(keel_memory *memory, const char *source, const char *text) {
    keel_text plain = {0};
    bool sound = keel_text_add(memory, &plain, "", 0);
    for (size_t length; sound && *text; text += length)
        sound = respell(memory, &plain, (keel_span){text, length = keel_json_token_length(text)});
    json_t *value =
        sound ? keel_json_parse(memory->error, source, plain.items, (size_t)plain.count) : NULL;
    keel_free(memory, plain.items);
    return value;
}
