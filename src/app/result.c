#include "app/result.h"

#include "base/json.h"
#include "base/number.h"
#include "features/cell.h"

#include <keel/memory.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

void keel_print_json_string(const char *text) {
    json_t *string = keel_json_string(text);
    json_dumpf(string, stdout, JSON_ENCODE_ANY);
    json_decref(string);
}

void keel_print_csv_text(const char *text) {
    bool is_formula = *text && text[1] && strchr("=+-@\t\r", *text) && !keel_is_number(text);
    bool needs_quotes = strpbrk(text, ",;\t\"\r\n") != NULL;
    fputs(needs_quotes ? "\"" : "", stdout);
    fputs(is_formula ? "'" : "", stdout);
    for (; *text; text++) {
        if (*text == '"')
            putchar('"');
        putchar((unsigned char)*text < ' ' && !strchr("\t\r\n", *text) ? '?' : *text);
    }
    fputs(needs_quotes ? "\"" : "", stdout);
}

static void begin_field(keel_result *result, const char *key) {
    if (result->json) {
        fputs(result->fields == 0 ? "{" : ", ", stdout);
        keel_print_json_string(key);
        fputs(": ", stdout);
    } else {
        printf("%s%-15s ", result->fields == 0 ? "" : "\n", key);
    }
    result->fields++;
}

void keel_result_text(keel_result *result, const char *key, const char *value) {
    begin_field(result, key);
    if (result->json)
        keel_print_json_string(value);
    else
        fputs(value, stdout);
}

void keel_result_integer(keel_result *result, const char *key, int64_t value) {
    begin_field(result, key);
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
    begin_field(result, key);
    fputs(result->json && !isfinite(value) ? "null" : text, stdout);
}

void keel_result_real(keel_result *result, const char *key, double value) {
    print_real(result, key, value, result->json ? 9 : 4);
}

void keel_result_measured(keel_result *result, const char *key, double value) {
    print_real(result, key, value, 4);
}

void keel_result_end(const keel_result *result) {
    puts(!result->json ? "" : result->fields > 0 ? "}" : "{}");
}

void keel_result_peak_memory(keel_result *result) {
    keel_result_measured(result, "peak_rss_mb", (double)keel_process_memory_peak() / 1e6);
}
