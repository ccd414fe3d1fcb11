#include "data/text/lines.h"

#include "base/escape.h"
#include "data/messages.h"

#include <inttypes.h>

enum {
    LONGEST_LINE = 1 << 27 /* text8 is one line of 100,000,000 bytes */
};

keel_lines keel_lines_open(keel_memory *memory, const char *path, keel_decoding *decoding) {
    keel_lines lines = {memory, path,
                        .file = keel_sound(memory) ? keel_text_file_open(memory, path, decoding)
                                                   : NULL};
    keel_text_add(memory, &lines.text, "", 0);
    return lines;
}

void keel_lines_close(keel_lines *lines) {
    keel_text_file_close(lines->file);
    keel_free(lines->memory, lines->text.items);
}

bool keel_check_line_length(keel_memory *memory, const char *path, int64_t number, int64_t bytes) {
    return bytes <= LONGEST_LINE ||
           KEEL_BAD_DATA(memory, "%s:%" PRId64 ": the line is longer than the limit of %d bytes",
                         path, number, LONGEST_LINE);
}

bool keel_next_line(keel_lines *lines) {
    keel_text *text = &lines->text;
    for (int64_t searched = 0; keel_sound(lines->memory);) {
        char *start = text->items + lines->next,
             *end = start + searched + strcspn(start + searched, "\r\n");
        if (!keel_check_line_length(lines->memory, lines->path, lines->number + 1, end - start))
            return false;
        /* A return at the very end may be half of a line end. */
        if (lines->ended || *end == '\n' || (*end == '\r' && end[1])) {
            lines->line = (keel_span){start, (size_t)(end - start)};
            lines->next = end - text->items + (*end == '\r' && end[1] == '\n' ? 2 : *end != '\0');
            lines->number++;
            return *start != '\0';
        }
        searched = end - start;
        text->count -= lines->next;
        memmove(text->items, start, (size_t)text->count + 1);
        lines->next = 0;
        lines->ended = !keel_text_file_read(lines->file, text);
    }
    return false;
}

bool keel_next_word(keel_span *rest, keel_span *word) {
    const char *at = rest->text, *end = at + rest->length;
    for (size_t gap; (gap = keel_gap_length((keel_span){at, (size_t)(end - at)})) > 0;)
        at += gap;
    word->text = at;
    while (at < end && keel_gap_length((keel_span){at, (size_t)(end - at)}) == 0)
        at++;
    word->length = (size_t)(at - word->text);
    *rest = (keel_span){at, (size_t)(end - at)};
    return word->length > 0;
}
