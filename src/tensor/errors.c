/* A context's error: raising, reading and clearing it. */
#include "base/number.h"
#include "tensor/context.h"

bool keel_ok(const keel_context *context) {
    return keel_usable(context);
}

keel_status keel_error_code(const keel_context *context) {
    return context ? context->error.code : KEEL_ERROR_MEMORY;
}

const char *keel_error_message(const keel_context *context) {
    return context ? context->error.message : "out of memory: there is no context";
}

void keel_clear_error(keel_context *context) {
    if (!context || context->unusable)
        return;
    context->error.code = KEEL_OK;
    context->error.message[0] = '\0';
    context->ranks.is_told = false;
    keel_free(&context->memory, context->report);
    context->report = NULL;
}

void keel_raise(keel_context *context, keel_status code, const char *format, ...) {
    if (!keel_usable(context))
        return;
    va_list arguments;
    va_start(arguments, format);
    keel_error_set_list(&context->error, code, format, arguments);
    va_end(arguments);
    char *message = context->error.message;
    size_t length = strlen(message);
    if (*context->origin.module)
        keel_format(message + length, sizeof context->error.message - length, " (in module \"%s\")",
                    context->origin.module);
}

void keel_set_error(keel_context *context, keel_status code, const char *message) {
    keel_raise(context, code == KEEL_OK ? KEEL_ERROR_USER : code, "%s", message ? message : "");
}

void keel_interrupt(keel_context *context) {
    if (context)
        context->is_interrupted = true;
}

bool keel_take_interrupt(keel_context *context, keel_error *failure) {
    if (!context->is_interrupted)
        return false;
    context->is_interrupted = false;
    keel_error_set(failure, KEEL_ERROR_INTERRUPTED, "the step was interrupted");
    return true;
}

bool keel_check_not_tracing(keel_context *context, const char *call, const char *advice) {
    if (context && context->tracing)
        keel_raise(context, KEEL_ERROR_CAPTURE,
                   "%s: cannot be captured, because a replay would not repeat it. %s", call,
                   advice);
    return keel_usable(context);
}

bool keel_set_errorf(keel_context *context, keel_status code, const char *format, ...) {
    char message[sizeof context->error.message];
    va_list arguments;
    va_start(arguments, format);
    keel_format_list(message, sizeof message, format ? format : "", arguments);
    va_end(arguments);
    keel_set_error(context, code, message);
    return false;
}
