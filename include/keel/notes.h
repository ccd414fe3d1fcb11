/* Notes and progress. No library of keel's prints but libkeel-app: what a person may want to know,
 * such as a column that was left out or how far a download is, goes to a function of yours. With
 * none, it is dropped. keel calls them only from the thread that is using the context, and they
 * must not call keel with it. */
#ifndef KEEL_NOTES_H
#define KEEL_NOTES_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

/* `text` is one line of UTF-8, with no line end and no control characters. */
typedef void (*keel_note_function)(const char *text, void *user);

/* `done` of `total` bytes of `task`, such as a file's name, are through; `total` is 0 if it is not
 * known. A task's last call has `is_over` set, whether it succeeded or not. Returning false stops
 * the work with KEEL_ERROR_INTERRUPTED. */
typedef bool (*keel_progress_function)(const char *task, int64_t done, int64_t total, bool is_over,
                                       void *user);

/* Each replaces the context's earlier function. NULL removes it. */
KEEL_API void keel_on_note(keel_context *context, keel_note_function function, void *user);
KEEL_API void keel_on_progress(keel_context *context, keel_progress_function function, void *user);

/* Sends a note of your own, made as printf would in the C locale and cut at 2,047 bytes. Control
 * characters and bytes that are not UTF-8 become question marks. */
KEEL_API void keel_note(keel_context *context, const char *format, ...) KEEL_PRINTF(2);

KEEL_END_DECLARATIONS

#endif
