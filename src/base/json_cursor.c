#include "base/json_cursor.h"

#include "base/escape.h"
#include "base/spans.h"

#define ESCAPES "\"\\/bfnrt"
#define ESCAPED "\"\\/\b\f\n\r\t"

enum {
    MOST_DEPTH = 200
};

static keel_json_token pass_value(keel_json_cursor *cursor, int depth, bool in_list);

/* The four digits of a \u escape, or -1. */
static int32_t read_code_unit(const char *at) {
    if (at[0] != '\\' || at[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        char digit = keel_small_letter(at[i]);
        if (!keel_is_digit(digit) && (digit < 'a' || digit > 'f'))
            return -1;
        unit = 16 * unit + (keel_is_digit(digit) ? digit - '0' : digit - 'a' + 10);
    }
    return unit;
}

static const char *find_closing_quote(keel_json_cursor *cursor, const char *at) {
    for (;; at++) {
        while ((unsigned char)*at >= ' ' && *at != '"' && *at != '\\')
            at++;
        if (*at == '"' || !*at)
            return at;
        if (*at == '\\' && at[1] && (strchr(ESCAPES, at[1]) || read_code_unit(at) >= 0))
            at++;
        else
            cursor->mended = true;
    }
}

static bool could_follow_value(const char *at, bool in_list) {
    at = keel_json_after_space(at);
    if (*at == (in_list ? ']' : '}'))
        return strchr(",}]", *keel_json_after_space(at + 1)) != NULL;
    if (*at != ',' || in_list)
        return *at == ',';
    at = keel_json_after_space(at + 1);
    if (*at != '"')
        return false;
    at += 1 + strcspn(at + 1, "\"\n");
    return *at == '"' && *keel_json_after_space(at + 1) == ':';
}

static const char *guess_closing_quote(const char *at, bool in_list) {
    for (at = strchrnul(at, '"'); *at && !could_follow_value(at + 1, in_list);)
        at = strchrnul(at + 1, '"');
    return at;
}

static keel_span end_string(keel_json_cursor *cursor, const char *quote) {
    keel_span text = keel_span_between(cursor->at, quote);
    cursor->failed |= !*quote;
    cursor->at = quote + (*quote != '\0');
    return text;
}

bool keel_json_next_key(keel_json_cursor *cursor, keel_span *key) {
    if (cursor->failed)
        return false;
    keel_json_take(cursor, ',');
    if (keel_json_take(cursor, '}'))
        return false;
    bool quoted = keel_json_take(cursor, '"');
    if (quoted)
        *key = end_string(cursor, find_closing_quote(cursor, cursor->at));
    cursor->failed |= !quoted || !keel_json_take(cursor, ':');
    return !cursor->failed;
}

static void pass_list(keel_json_cursor *cursor, int depth) {
    while (!cursor->failed && !keel_json_take(cursor, ']')) {
        pass_value(cursor, depth, true);
        cursor->failed |= !keel_json_take(cursor, ',') && *cursor->at != ']';
    }
}

static keel_json_token pass_value(keel_json_cursor *cursor, int depth, bool in_list) {
    if (keel_json_take(cursor, '"'))
        return (keel_json_token){end_string(cursor, cursor->guesses
                                                        ? guess_closing_quote(cursor->at, in_list)
                                                        : find_closing_quote(cursor, cursor->at)),
                                 true};
    const char *start = cursor->at;
    if (depth == MOST_DEPTH) {
        cursor->failed = true;
    } else if (*start == '{') {
        cursor->at++;
        for (keel_span key; keel_json_next_key(cursor, &key);)
            pass_value(cursor, depth + 1, false);
    } else if (*start == '[') {
        cursor->at++;
        pass_list(cursor, depth + 1);
    } else {
        const char *at = start;
        while (keel_is_digit(*at) || *at == '.' || *at == '-' || *at == '+' || keel_is_letter(*at))
            at++;
        cursor->at = at;
        cursor->failed |= at == start && !cursor->guesses;
    }
    return (keel_json_token){keel_span_between(start, cursor->at)};
}

keel_json_token keel_json_pass_value(keel_json_cursor *cursor) {
    return pass_value(cursor, 0, false);
}

/* Moves past one \u escape, or a pair of them. Zero and half a pair become U+FFFD. */
static uint32_t read_code_point(const char **at) {
    int32_t high = read_code_unit(*at), low = read_code_unit(*at += 6);
    if (high >> 10 == 0xD800 >> 10 && low >= 0 && low >> 10 == 0xDC00 >> 10) {
        *at += 6;
        return (uint32_t)(0x10000 + ((high & 0x3FF) << 10 | (low & 0x3FF)));
    }
    return high == 0 || (high >= 0xD800 && high < 0xE000) ? 0xFFFD : (uint32_t)high;
}

keel_span keel_json_unescape(keel_memory *memory, keel_span escaped, keel_text *room) {
    if (!memchr(escaped.text, '\\', escaped.length) ||
        !KEEL_RESERVE(memory, room, (int64_t)escaped.length + 4))
        return escaped;
    char *out = room->items;
    for (const char *at = escaped.text, *end = at + escaped.length; at < end;) {
        const char *escape = *at == '\\' && at + 1 < end ? strchr(ESCAPES, at[1]) : NULL;
        if (escape) {
            *out++ = ESCAPED[strlen(ESCAPES) - strlen(escape)];
            at += 2;
        } else if (read_code_unit(at) >= 0) {
            out += keel_write_character(read_code_point(&at), out);
        } else {
            *out++ = *at++;
        }
    }
    return keel_span_between(room->items, out);
}
