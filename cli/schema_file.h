/* The constraint of keel generate --schema. */
#ifndef KEEL_CLI_SCHEMA_FILE_H
#define KEEL_CLI_SCHEMA_FILE_H

#include <keel/keel.h>

/* From a file or a pipe. Errors name it. */
keel_constraint *keel_read_schema_file(keel_context *context, keel_tokenizer *tokenizer,
                                       const char *path);

#endif
