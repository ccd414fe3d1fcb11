#include "report/input.h"

#include "base/number.h"

#include <inttypes.h>

#define SHORTEST_HOLE 8 /* UTF-32 has up to six zero bytes in a row */

void keel_input_warn(keel_report_input *input, const char *format, ...) {
    char warning[512];
    va_list arguments;
    va_start(arguments, format);
    keel_format_list(warning, sizeof warning, format, arguments);
    va_end(arguments);
    keel_vocabulary_add(input->memory, &input->warnings, keel_span_of(warning));
}

/* Text with no line end, such as a trace, is kept whole. */
static char *after_last_line(const char *start, char *end) {
    for (char *at = end; at > start; at--)
        if (at[-1] == '\n' || at[-1] == '\r')
            return at;
    return end;
}

/* Cuts out the runs of zero bytes, each with the unfinished line before it, whose last number may
 * lack digits. Returns false at a run that is too short for a crash to have left it. One at the end
 * may go on in the next piece. */
static bool drop_holes(keel_report_input *input, keel_text *text, int64_t from) {
    char *start = text->items + from, *end = text->items + text->count, *kept = start;
    for (const char *at = start; at < end;) {
        size_t length = strlen(at), zeros = 0;
        memmove(kept, at, length);
        kept += length;
        for (at += length; at < end && !*at; at++)
            zeros++;
        if (zeros > 0 && zeros < SHORTEST_HOLE && at < end && !input->ends_in_hole)
            return false;
        input->ends_in_hole = zeros > 0 && at == end;
        if (zeros > 0)
            start = kept = after_last_line(start, kept);
    }
    *kept = '\0';
    text->count = kept - text->items;
    return true;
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
    if (!drop_holes(input, &lines->text, lines->next)) {
        lines->text.items[lines->text.count = lines->next] = '\0';
        lines->ended = true;
        return false;
    }
    error->code = KEEL_OK;
    lines->ended = !has_zeros;
    keel_input_warn(input, "%s",
                    has_zeros ? "it holds runs of zero bytes, which were passed over with any line "
                                "that they cut short"
                              : cause);
    return true;
}

void keel_warn_of_bad_lines(keel_report_input *input, keel_bad_lines bad, const char *cause) {
    if (bad.count == 1)
        keel_input_warn(input, "line %" PRId64 ": %s", bad.first, cause);
    else if (bad.count > 1)
        keel_input_warn(input, "line %" PRId64 ", and %" PRId64 " more: %s", bad.first,
                        bad.count - 1, cause);
}
