#include "schema_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_FILE = 4 << 20
};

static void read_text(keel_context *context, const char *path, char *text) {
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(text, 1, LONGEST_FILE + 1, file) : 0;
    text[size] = '\0';
    if (!file || ferror(file))
        keel_set_errorf(context, KEEL_ERROR_FILE, "%s: cannot read: %s", path, strerror(errno));
    else if (size > LONGEST_FILE)
        keel_set_errorf(context, KEEL_ERROR_FORMAT, "%s: a schema may have at most %d bytes", path,
                        LONGEST_FILE);
    else if (strlen(text) < size)
        keel_set_errorf(context, KEEL_ERROR_FORMAT,
                        "%s: has a zero byte, as UTF-16 does. Save the schema as UTF-8.", path);
    if (file)
        fclose(file);
}

static keel_constraint *compile(keel_context *context, keel_tokenizer *tokenizer, const char *path,
                                const char *text) {
    keel_constraint *constraint = keel_constraint_schema(tokenizer, text);
    if (constraint)
        return constraint;
    char cause[2048];
    snprintf(cause, sizeof cause, "%s", keel_error_message(context));
    keel_status code =
        keel_error_code(context) == KEEL_ERROR_MEMORY ? KEEL_ERROR_MEMORY : KEEL_ERROR_FORMAT;
    keel_clear_error(context);
    keel_set_errorf(context, code, "%s: %s", path, cause);
    return NULL;
}

keel_constraint *keel_read_schema_file(keel_context *context, keel_tokenizer *tokenizer,
                                       const char *path) {
    char *text = malloc(LONGEST_FILE + 2);
    if (text)
        read_text(context, path, text);
    else
        keel_set_error(context, KEEL_ERROR_MEMORY, "out of memory for the schema");
    keel_constraint *constraint = keel_ok(context) ? compile(context, tokenizer, path, text) : NULL;
    free(text);
    return constraint;
}
