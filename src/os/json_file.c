#include "os/json_file.h"

#include "base/python_json.h"
#include "os/contents.h"
#include "os/lookup.h"
#include "os/path.h"
#include "os/writer.h"

json_t *keel_json_load(keel_memory *memory, const char *path) {
    keel_contents *file = keel_contents_open(memory, path, KEEL_MOST_JSON_BYTES);
    json_t *value =
        file ? keel_json_parse(memory->error, path, (char *)file->data, file->size) : NULL;
    keel_contents_release(file);
    return value;
}

json_t *keel_json_load_if_there(keel_memory *memory, const char *folder, const char *name) {
    keel_path path = keel_join_path(folder, name);
    return memory->error->code == KEEL_OK && keel_finds(memory, path.text)
               ? keel_json_load(memory, path.text)
               : NULL;
}

json_t *keel_python_json_load(keel_memory *memory, const char *folder, const char *name) {
    keel_path path = keel_join_path(folder, name);
    if (memory->error->code != KEEL_OK || !keel_finds(memory, path.text))
        return NULL;
    keel_contents *file = keel_contents_open(memory, path.text, KEEL_MOST_JSON_BYTES);
    keel_text text = {0};
    json_t *value = NULL;
    if (file &&
        keel_text_add(memory, &text, file->size ? (const char *)file->data : "", file->size))
        value = strlen(text.items) == file->size
                    ? keel_python_json_parse(memory, path.text, text.items)
                    : keel_json_parse(memory->error, path.text, text.items, file->size);
    keel_free(memory, text.items);
    keel_contents_release(file);
    return value;
}

bool keel_json_replace(keel_memory *memory, const char *path, const json_t *value) {
    keel_text text = {0};
    if (keel_json_append_exactly(memory, &text, value, true))
        keel_text_append(memory, &text, "\n");
    keel_writer writer;
    keel_writer_open(&writer, memory->error, path);
    keel_writer_append(&writer, text.items, (size_t)text.count);
    keel_writer_close(&writer);
    keel_free(memory, text.items);
    return writer.has_replaced;
}

bool keel_json_save(keel_memory *memory, const char *path, const json_t *value) {
    return keel_json_replace(memory, path, value) && memory->error->code == KEEL_OK;
}
