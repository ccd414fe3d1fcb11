#include "base/notes.h"
#include "tensor/context.h"

void keel_on_note(keel_context *context, keel_note_function function, void *user) {
    if (!context)
        return;
    context->memory.listener.note = function;
    context->memory.listener.note_user = user;
}

void keel_on_progress(keel_context *context, keel_progress_function function, void *user) {
    if (!context)
        return;
    context->memory.listener.progress = function;
    context->memory.listener.progress_user = user;
}

void keel_note(keel_context *context, const char *format, ...) {
    if (!context || !format)
        return;
    va_list arguments;
    va_start(arguments, format);
    keel_add_note_list(&context->memory, format, arguments);
    va_end(arguments);
}
