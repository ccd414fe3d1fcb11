#include "app/stored_text.h"

#include "base/escape.h"
#include "os/path.h"

#include <stdlib.h>
#include <string.h>

#define BYTES "bytes"
#define DECODED "text"

static json_t *store(const char *text) {
    if (keel_is_utf8(text))
        return json_string(text);
    json_t *bytes = json_array();
    for (; *text; text++)
        json_array_append_new(bytes, json_integer((unsigned char)*text));
    return json_pack("{so}", BYTES, bytes);
}

json_t *keel_store_text(const keel_flag *flag, const char *text) {
    return store(flag->kind == KEEL_FLAG_PATH ? keel_absolute_path(text).text : text);
}

const char *keel_stored_text(json_t *flags, const char *name) {
    json_t *value = json_object_get(flags, name), *bytes = json_object_get(value, BYTES);
    size_t size = json_array_size(bytes);
    char *text = size > 0 ? malloc(size) : NULL;
    if (!text)
        return json_string_value(value);
    for (size_t i = 0; i < size; i++)
        text[i] = (char)json_integer_value(json_array_get(bytes, i));
    json_object_set_new(value, DECODED, json_stringn_nocheck(text, size));
    free(text);
    return json_string_value(json_object_get(value, DECODED));
}
