#include "data/text/lines.h"

#include "base/escape.h"
#include "data/messages.h"
#include "os/lookup.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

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

static keel_path choose_file(keel_memory *memory, const char *path, keel_purpose purpose,
                             const keel_vocabulary *files) {
    const char *names[KEEL_SPLITS][2] = {0};
    bool present[KEEL_SPLITS] = {0};
    for (int64_t i = 0; i < keel_vocabulary_count(files); i++) {
        for (keel_data_split split = 0; split < KEEL_SPLITS; split++) {
            if (keel_names_split(keel_vocabulary_text(files, i), split)) {
                names[split][present[split]] = keel_vocabulary_text(files, i);
                present[split] = true;
            }
        }
    }
    keel_data_split split = keel_choose_split(purpose, present);
    if (split != KEEL_NO_SPLIT && names[split][1])
        (void)KEEL_BAD_DATA(
            memory,
            "%s: holds more than one data set, such as %s and %s; name the file that you mean",
            path, names[split][0], names[split][1]);
    else if (split != KEEL_NO_SPLIT)
        return keel_join_path(path, names[split][0]);
    else if (!keel_is_optional(purpose))
        (void)KEEL_BAD_DATA(memory,
                            "%s: is a folder with no file named for training, such as train.txt; "
                            "name the file that you mean",
                            path);
    return (keel_path){""};
}

keel_path keel_file_of_split(keel_memory *memory, const char *path, keel_purpose purpose) {
    keel_path chosen = {""};
    if (!path || !keel_finds_folder(memory, path)) {
        snprintf(chosen.text, sizeof chosen.text, "%s",
                 path && !keel_is_optional(purpose) ? path : "");
        return chosen;
    }
    keel_folder_listing listing;
    if (keel_list_folder(memory, path, &listing))
        chosen = choose_file(memory, path, purpose, &listing.files);
    keel_folder_listing_free(memory, &listing);
    return chosen;
}

keel_text_paths keel_find_text_paths(const keel_training *training) {
    keel_memory *memory = keel_context_memory(training->context);
    keel_text_paths paths = {keel_file_of_split(memory, training->data, KEEL_FOR_TRAINING)};
    /* A run of format 1 holds out the test split. */
    bool is_format_1 = training->format_version == 1;
    paths.valid = training->valid ? keel_file_of_split(memory, training->valid, KEEL_FOR_VALID)
                                  : keel_file_of_split(memory, training->data,
                                                       is_format_1 ? KEEL_FOR_OWN_HELD_OUT
                                                                   : KEEL_FOR_OWN_VALID);
    paths.test = training->test || is_format_1
                     ? keel_file_of_split(memory, training->test, KEEL_FOR_TEST)
                     : keel_file_of_split(memory, training->data, KEEL_FOR_OWN_TEST);
    return paths;
}

json_t *keel_list_strings(keel_memory *memory, const keel_vocabulary *vocabulary) {
    json_t *list = json_array();
    for (int64_t i = 0; i < keel_vocabulary_count(vocabulary); i++)
        keel_json_push(memory->error, list, keel_json_string(keel_vocabulary_text(vocabulary, i)));
    return list;
}

bool keel_read_strings(keel_memory *memory, const json_t *list, keel_vocabulary *vocabulary) {
    for (size_t i = 0; i < json_array_size(list) && keel_sound(memory); i++) {
        const char *text = json_string_value(json_array_get(list, i));
        if (!text || keel_vocabulary_add(memory, vocabulary, keel_span_of(text)) != (int64_t)i)
            return KEEL_BAD_DATA(
                memory, "the run's vocabulary is damaged: entry %zu is no string, or a repeat",
                i + 1);
    }
    return keel_sound(memory);
}
