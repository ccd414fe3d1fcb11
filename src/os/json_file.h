/* JSON in files. */
#ifndef KEEL_OS_JSON_FILE_H
#define KEEL_OS_JSON_FILE_H

#include "base/json.h"

/* As keel_json_parse. */
json_t *keel_json_load(keel_memory *memory, const char *path);

/* The same for a file of a folder. If it is not there, the result is NULL with no error. The second
 * reads as keel_python_json_parse does. */
json_t *keel_json_load_if_there(keel_memory *memory, const char *folder, const char *name);
json_t *keel_python_json_load(keel_memory *memory, const char *folder, const char *name);

/* Both replace the file atomically with the indented value, exactly. The first gives whether the
 * file is now the new one, which it can be in spite of an error. */
bool keel_json_replace(keel_memory *memory, const char *path, const json_t *value);
bool keel_json_save(keel_memory *memory, const char *path, const json_t *value);

#endif
