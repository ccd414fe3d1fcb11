/* Results on standard output. */
#include "base/escape.h"
#include "base/json.h"
#include "base/number.h"
#include "features/cell.h"

#include <keel/command.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* Prints the bytes, and adds their characters to an int64_t. It suits json_dump_callback. */
static int print_counted(const char *bytes, size_t size, void *characters) {
    for (size_t i = 0; i < size; i++)
        *(int64_t *)characters += (bytes[i] & 0xC0) != 0x80;
    return fwrite(bytes, 1, size, stdout) == size ? 0 : -1;
}

static void print_csv_cell(const char *text, int64_t *characters) {
    bool is_formula = *text && text[1] && strchr("=+-@\t\r", *text) && !keel_is_number(text);
    bool needs_quotes = strpbrk(text, ",;\t\"\r\n") != NULL;
    print_counted("\"", needs_quotes, characters);
    print_counted("'", is_formula, characters);
    for (; *text; text++) {
        bool is_control = (unsigned char)*text < ' ' && !strchr("\t\r\n", *text);
        print_counted("\"", *text == '"', characters);
        print_counted(is_control ? "?" : text, 1, characters);
    }
    print_counted("\"", needs_quotes, characters);
}

int64_t keel_print_text(const char *text, keel_syntax syntax) {
    int64_t characters = 0;
    text = text ? text : "";
    if (syntax == KEEL_SYNTAX_JSON) {
        json_t *string = keel_json_string(text);
        json_dump_callback(string, print_counted, &characters, JSON_ENCODE_ANY);
        json_decref(string);
    } else if (syntax == KEEL_SYNTAX_CSV) {
        print_csv_cell(text, &characters);
    } else {
        while (*text) {
            keel_span piece =
                keel_escape_next(&text, syntax == KEEL_SYNTAX_DOT ? KEEL_IN_DOT : KEEL_IN_TERMINAL);
            print_counted(piece.text, piece.length, &characters);
        }
    }
    return characters;
}

void keel_print_number(double value, keel_dtype dtype, keel_syntax syntax) {
    value = dtype == KEEL_F64 ? value : (float)value;
    keel_number_text number =
        dtype == KEEL_F64 ? keel_shortest_double(value) : keel_shortest((float)value);
    fputs(syntax == KEEL_SYNTAX_JSON && !isfinite(value) ? "null" : number.text, stdout);
}

static bool begin_field(keel_result *result, const char *key) {
    if (!result || !key)
        return false;
    if (result->json) {
        fputs(result->fields == 0 ? "{" : ", ", stdout);
        keel_print_text(key, KEEL_SYNTAX_JSON);
        fputs(": ", stdout);
    } else {
        fputs(result->fields == 0 ? "" : "\n", stdout);
        int64_t width = keel_print_text(key, KEEL_SYNTAX_TERMINAL);
        printf("%*s ", width < 15 ? 15 - (int)width : 0, "");
    }
    result->fields++;
    return true;
}

void keel_result_text(keel_result *result, const char *key, const char *value) {
    if (begin_field(result, key))
        keel_print_text(value, result->json ? KEEL_SYNTAX_JSON : KEEL_SYNTAX_TERMINAL);
}

void keel_result_integer(keel_result *result, const char *key, int64_t value) {
    if (begin_field(result, key))
        printf("%" PRId64, value);
}

static void print_real(keel_result *result, const char *key, double value, int most_digits) {
    char text[32];
    double read_back = NAN;
    bool suits_f32 = isnormal((float)value);
    for (int digits = 4; digits <= most_digits &&
                         (suits_f32 ? (float)read_back != (float)value : read_back != value);
         digits++) {
        keel_format(text, sizeof text, "%.*g", digits, value);
        keel_parse_real(text, &read_back);
    }
    if (begin_field(result, key))
        fputs(result->json && !isfinite(value) ? "null" : text, stdout);
}

void keel_result_real(keel_result *result, const char *key, double value) {
    print_real(result, key, value, result && result->json ? 9 : 4);
}

void keel_result_measured(keel_result *result, const char *key, double value) {
    print_real(result, key, value, 4);
}

void keel_result_end(const keel_result *result) {
    if (result)
        puts(!result->json ? "" : result->fields > 0 ? "}" : "{}");
}
