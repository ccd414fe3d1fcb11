/* The sticky error: the first one wins. */
#ifndef KEEL_BASE_ERROR_H
#define KEEL_BASE_ERROR_H

#include <keel/types.h>

#include <stdarg.h>

/* Of the few functions that the shared libkeel exports for libkeel-data alone. */
#define KEEL_PRIVATE_API KEEL_API

#define KEEL_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

typedef struct keel_error {
    keel_status code;
    char message[2048];
} keel_error;

/* Records an error unless one stands. Returns false, for `return keel_error_set(...)`. */
bool keel_error_set(keel_error *error, keel_status code, const char *format, ...) KEEL_PRINTF(3);
void keel_error_set_list(keel_error *error, keel_status code, const char *format,
                         va_list arguments);

/* Records "PATH: cannot ACTION: " and the system's words for `number`, an errno value. */
bool keel_error_set_system(keel_error *error, const char *path, const char *action, int number);

/* If a lack of memory stands and names no file yet, puts "PATH: " before it. */
void keel_error_blame_file(keel_error *error, const char *path);

/* Records that a model's file asks for something that keel lacks, such as "the activation" of that
 * name. */
bool keel_error_set_lack(keel_error *error, const char *source, const char *kind, const char *name);

#endif
