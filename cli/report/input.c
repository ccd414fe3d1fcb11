#include "report/input.h"

#include "base/number.h"

#include <inttypes.h>

#define BYTES_FOR_A_CONTROL 50

void keel_input_warn(keel_report_input *input, const char *format, ...) {
    char warning[512];
    va_list arguments;
    va_start(arguments, format);
    keel_format_list(warning, sizeof warning, format, arguments);
    va_end(arguments);
    keel_lexicon_add(input->memory, &input->warnings, keel_span_of(warning));
}

/* Returns whether the rest is text. In random bytes, one in ten is a control character. */
static bool drop_zeros(keel_text *text, int64_t from) {
    int64_t kept = from, controls = 0;
    for (int64_t i = from; i < text->count; i++) {
        char character = text->items[i];
        text->items[kept] = character;
        kept += character != '\0';
        controls += (unsigned char)character < ' ' && !strchr("\t\n\r\b\x1B", character);
    }
    text->items[text->count = kept] = '\0';
    return controls <= (kept - from) / BYTES_FOR_A_CONTROL;
}

bool keel_input_recover(keel_report_input *input, keel_lines *lines) {
    keel_error *error = input->memory->error;
    size_t named = strlen(input->path) + strlen(": ");
    if (error->code != KEEL_ERROR_FORMAT || strlen(error->message) < named)
        return false;
    const char *cause = error->message + named;
    bool has_zeros = strstr(cause, "is not text") != NULL;
    if (!has_zeros && !strstr(cause, "cut off"))
        return false;
    error->code = KEEL_OK;
    bool is_text = drop_zeros(&lines->text, lines->next);
    lines->ended = !has_zeros || !is_text;
    if (!is_text)
        lines->text.items[lines->text.count = lines->next] = '\0';
    keel_input_warn(input, "%s",
                    !has_zeros ? cause
                    : is_text ? "it holds zero bytes, which were passed over; if it is UTF-16 with "
                                "no mark, give --encoding utf-16le or utf-16be"
                              : "it holds binary data, at which reading stopped");
    return true;
}

void keel_warn_of_bad_lines(keel_report_input *input, keel_bad_lines bad, const char *cause) {
    if (bad.count == 1)
        keel_input_warn(input, "line %" PRId64 ": %s", bad.first, cause);
    else if (bad.count > 1)
        keel_input_warn(input, "line %" PRId64 ", and %" PRId64 " more: %s", bad.first,
                        bad.count - 1, cause);
}
