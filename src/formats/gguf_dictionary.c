/* A GGUF as a dictionary, whose notes are the metadata. */
#include "base/number.h"
#include "formats/gguf.h"

#include <errno.h>

/* The JSON value that a note spells, or else the note as a string. NULL for want of memory. */
static json_t *value_of_note(const char *text) {
    errno = 0;
    json_t *value = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    if (!json_is_object(value) && (value || errno == ENOMEM))
        return value;
    json_decref(value);
    return json_string(text);
}

static void add_note(keel_dictionary *dictionary, const char *key, const json_t *value) {
    keel_memory *memory = &dictionary->object.context->memory;
    json_t *plain = json_is_string(value) ? value_of_note(json_string_value(value)) : NULL;
    keel_text text = {0};
    if (json_equal(plain, value))
        keel_dictionary_set_note(dictionary, key, json_string_value(value));
    else if (json_is_real(value) ? keel_json_append_exactly(memory, &text, value, false)
                                 : keel_json_append(memory, &text, value, false))
        keel_dictionary_set_note(dictionary, key, text.items);
    keel_free(memory, text.items);
    json_decref(plain);
}

keel_dictionary *keel_load_gguf(keel_context *context, const char *path) {
    if (!keel_usable(context) || !path)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "load_gguf: the path is NULL");
    json_t *metadata, *value;
    keel_dictionary *dictionary = keel_read_gguf(context, path, &metadata);
    const char *key;
    json_object_foreach(metadata, key, value) {
        add_note(dictionary, key, value);
    }
    json_decref(metadata);
    return keel_dictionary_finish(dictionary);
}

static keel_gguf_values fetch_entry(void *dictionary, int64_t index) {
    const char *name = keel_dictionary_entry(dictionary, index)->name;
    const keel_block_format *format = keel_dictionary_format(dictionary, name);
    return (keel_gguf_values){
        .tensor = (format ? keel_dictionary_blocks : keel_dictionary_get)(dictionary, name),
        .format = format};
}

static bool describe_entry(keel_dictionary *dictionary, int64_t index, keel_gguf_tensor *tensor) {
    keel_context *context = dictionary->object.context;
    const keel_entry *entry = keel_dictionary_entry(dictionary, index);
    const keel_stored *stored = &dictionary->records.items[index].stored;
    *tensor = (keel_gguf_tensor){.shape = stored->shape};
    if (entry->readable)
        tensor->type = keel_gguf_type_of((keel_dtype)stored->type->dtype, stored->format);
    if (!tensor->type.type)
        return KEEL_REFUSE(context, KEEL_ERROR_DTYPE,
                           "save_gguf: \"%s\": cannot write the dtype %s", entry->name,
                           entry->stored_as);
    return (entry->rank <= KEEL_GGUF_MAX_RANK &&
            keel_format(tensor->name, sizeof tensor->name, "%s", entry->name) <
                KEEL_GGUF_NAME_SIZE) ||
           KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                       "save_gguf: \"%s\": a tensor may have %d axes, and a name of %d bytes",
                       entry->name, KEEL_GGUF_MAX_RANK, KEEL_GGUF_NAME_SIZE - 1);
}

bool keel_save_gguf(keel_dictionary *dictionary, const char *path) {
    keel_context *context = keel_usable_dictionary(dictionary);
    if (!context || !path)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "save_gguf: the path is NULL");
    int64_t count = dictionary->records.count;
    keel_gguf_tensor *tensors =
        keel_allocate_zeroed(&context->memory, (size_t)count, sizeof *tensors);
    for (int64_t i = 0; tensors && i < count && describe_entry(dictionary, i, &tensors[i]); i++)
        continue;
    json_t *metadata = json_object(), *note;
    const char *key;
    json_object_foreach(dictionary->notes, key, note) {
        /* These tell how the file that they came from was laid out. */
        if (strcmp(key, KEEL_GGUF_ALIGNMENT_KEY) != 0 && !keel_pattern_matches("split.*", key))
            keel_json_set(&context->error, metadata, key, value_of_note(json_string_value(note)));
    }
    keel_write_gguf(context, path,
                    &(keel_gguf_content){.metadata = metadata,
                                         .count = count,
                                         .tensors = tensors,
                                         .fetch = fetch_entry,
                                         .user = dictionary});
    json_decref(metadata);
    keel_free(&context->memory, tensors);
    return keel_usable(context);
}
