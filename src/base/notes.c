#include "base/notes.h"

#include "base/escape.h"
#include "base/number.h"

void keel_add_note_list(keel_memory *memory, const char *format, va_list arguments) {
    if (!memory->listener.note || memory->error->code != KEEL_OK)
        return;
    char line[2048];
    keel_format_list(line, sizeof line, format, arguments);
    keel_text safe = {0};
    if (keel_append_escaped(memory, &safe, line, KEEL_IN_TERMINAL))
        memory->listener.note(safe.items, memory->listener.note_user);
    keel_free(memory, safe.items);
}

void keel_add_note(keel_memory *memory, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    keel_add_note_list(memory, format, arguments);
    va_end(arguments);
}

bool keel_tell_progress(keel_memory *memory, const char *task, int64_t done, int64_t total,
                        bool is_over) {
    const keel_listener *listener = &memory->listener;
    return !listener->progress ||
           listener->progress(task, done, total, is_over, listener->progress_user) ||
           keel_error_set(memory->error, KEEL_ERROR_INTERRUPTED, "%s: was stopped", task);
}
