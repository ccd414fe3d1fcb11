#include "data/text/whole_text.h"

#include "base/integer.h"
#include "base/options.h"
#include "data/messages.h"
#include "data/text/lines.h"
#include "os/lookup.h"
#include "tensor/object.h"

#include <inttypes.h>
#include <keel/context.h>
#include <keel/tensor.h>
#include <keel/text_file.h>

/* `start` is where the last line so far starts. */
static void check_lines(keel_memory *memory, const char *path, const keel_text *text, int64_t from,
                        int64_t *start, int64_t *number) {
    for (const char *at = text->items + from;; at++) {
        at += strcspn(at, "\r\n");
        if (!keel_check_line_length(memory, path, *number, at - text->items - *start) || !*at)
            return;
        *number += *at == '\r' || at == text->items || at[-1] != '\r';
        *start = at + 1 - text->items;
    }
}

bool keel_read_whole_text(keel_memory *memory, const char *path, keel_decoding *decoding,
                          int64_t max_bytes, keel_text *text) {
    /* Growing would take three times the memory. */
    int64_t size =
        keel_smaller(keel_look_up(memory, path).size, max_bytes > 0 ? max_bytes : INT64_MAX - 1);
    keel_text_file *file = keel_sound(memory) && KEEL_RESERVE(memory, text, size + 1) &&
                                   keel_text_add(memory, text, "", 0)
                               ? keel_text_file_open(memory, path, decoding)
                               : NULL;
    keel_text_file_keep_characters(file);
    if (max_bytes == 0)
        keel_text_file_note_all_held(file);
    int64_t line_start = 0, number = 1;
    for (int64_t from = 0; keel_text_file_read(file, text); from = text->count) {
        if (max_bytes > 0 && text->count > max_bytes)
            (void)KEEL_BAD_DATA(memory, "%s: holds more than %" PRId64 " bytes, the limit", path,
                                max_bytes);
        if (decoding->format_version != 1)
            check_lines(memory, path, text, from, &line_start, &number);
    }
    keel_text_file_close(file);
    keel_error_blame_file(memory->error, path);
    return keel_sound(memory);
}

static const keel_text_options defaults = {0};

void keel_text_options_init(keel_text_options *options, size_t size) {
    keel_options_init(options, size, &defaults, sizeof defaults);
}

typedef struct owned_text {
    keel_memory *memory;
    keel_text text;
} owned_text;

static void free_text(void *user) {
    owned_text *self = user;
    keel_free(self->memory, self->text.items);
    keel_free(self->memory, self);
}

keel_tensor *keel_load_text(keel_context *context, const char *path,
                            const keel_text_options *options) {
    if (!keel_ok(context))
        return NULL;
    keel_memory *memory = keel_context_memory(context);
    keel_text_options given = defaults;
    keel_options_read(memory->error, "keel_text_options", &given, sizeof given, options);
    if (!path || given.max_bytes < 0)
        keel_error_set(memory->error, KEEL_ERROR_ARGUMENT, "load_text: %s",
                       path ? "max_bytes is negative" : "the path is NULL");
    owned_text *self = keel_sound(memory) ? keel_allocate(memory, sizeof *self) : NULL;
    if (!self)
        return NULL;
    *self = (owned_text){.memory = memory};
    keel_read_whole_text(memory, path, &(keel_decoding){.encoding = given.encoding},
                         given.max_bytes, &self->text);
    return keel_wrap(context, self->text.items, KEEL_U8, 1, &self->text.count, NULL, free_text,
                     self);
}
