/* Telling a context's listener, as keel/notes.h describes. */
#ifndef KEEL_BASE_NOTES_H
#define KEEL_BASE_NOTES_H

#include "base/memory.h"

/* They do nothing while an error stands. */
void keel_add_note(keel_memory *memory, const char *format, ...) KEEL_PRINTF(2);
void keel_add_note_list(keel_memory *memory, const char *format, va_list arguments);

/* False, after an error, if the listener wants the work stopped. */
bool keel_tell_progress(keel_memory *memory, const char *task, int64_t done, int64_t total,
                        bool is_over);

#endif
