#include "formats/dictionary.h"

#include <keel/keel.h>

#include <string.h>

static void clear_record(keel_item_record *record) {
    keel_release(record->tensor);
    keel_contents_release(record->stored.contents);
}

static void clear_dictionary(keel_object *object) {
    keel_dictionary *dictionary = (keel_dictionary *)object;
    keel_memory *memory = &object->context->memory;
    for (int64_t i = 0; i < dictionary->records.count; i++)
        clear_record(&dictionary->records.items[i]);
    keel_vocabulary_free(memory, &dictionary->names);
    keel_free(memory, dictionary->records.items);
    keel_free(memory, dictionary->missing.items);
    keel_free(memory, dictionary->unexpected.items);
    json_decref(dictionary->notes);
    keel_vocabulary_free(&object->context->memory, &dictionary->note_keys);
}

keel_dictionary *keel_dictionary_new(keel_context *context) {
    keel_dictionary *dictionary =
        keel_usable(context) ? keel_object_new(context, sizeof *dictionary, clear_dictionary)
                             : NULL;
    if (dictionary) {
        dictionary->notes = json_object();
        dictionary->source = "the dictionary";
    }
    return dictionary;
}

void keel_dictionary_free(keel_dictionary *dictionary) {
    keel_object_disown(dictionary);
}

keel_dictionary *keel_dictionary_finish(keel_dictionary *dictionary) {
    if (keel_usable_dictionary(dictionary))
        return dictionary;
    keel_dictionary_free(dictionary);
    return NULL;
}

static bool put(keel_dictionary *dictionary, const char *name, keel_item_record record) {
    keel_context *context = keel_usable_dictionary(dictionary);
    if (!context || !name)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "dictionary: the name is NULL");
    int64_t count = dictionary->records.count;
    int64_t index =
        KEEL_RESERVE(&context->memory, &dictionary->records, count + 1)
            ? keel_vocabulary_add(&context->memory, &dictionary->names, keel_span_of(name))
            : -1;
    if (index < 0)
        return false;
    const keel_stored *stored = &record.stored;
    record.entry =
        (keel_entry){NULL, stored->type->name, stored->type->dtype >= 0, stored->shape.rank};
    if (stored->format)
        record.entry.stored_as = stored->format->name;
    memcpy(record.entry.shape, stored->shape.sizes, (size_t)stored->shape.rank * sizeof(int64_t));
    keel_hold(record.tensor);
    if (stored->contents)
        stored->contents->references++;
    if (index < count)
        clear_record(&dictionary->records.items[index]);
    dictionary->records.count += index == count;
    dictionary->records.items[index] = record;
    return true;
}

bool keel_dictionary_add_stored(keel_dictionary *dictionary, const char *name,
                                const keel_stored *stored) {
    return put(dictionary, name, (keel_item_record){.stored = *stored});
}

bool keel_dictionary_set(keel_dictionary *dictionary, const char *name, keel_tensor *tensor) {
    keel_context *context = keel_usable_dictionary(dictionary);
    if (!context || keel_tensor_context(tensor) != context)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           "dictionary_set: the tensor is NULL, or belongs to another context");
    keel_scope scope = keel_scope_begin(context);
    bool done = put(dictionary, name,
                    (keel_item_record){.tensor = keel_detach(tensor),
                                       .stored = {.type = keel_type_of(tensor->view.dtype),
                                                  .shape = tensor->view.shape}});
    keel_scope_end(scope);
    return done;
}

const keel_item_record *keel_dictionary_find(const keel_dictionary *dictionary, const char *name) {
    int64_t index =
        dictionary && name ? keel_vocabulary_find(&dictionary->names, keel_span_of(name)) : -1;
    return index < 0 ? NULL : &dictionary->records.items[index];
}

bool keel_dictionary_has(const keel_dictionary *dictionary, const char *name) {
    return keel_dictionary_find(dictionary, name) != NULL;
}

static const keel_item_record *require(keel_dictionary *dictionary, const char *name) {
    keel_context *context = keel_usable_dictionary(dictionary);
    const keel_item_record *record = keel_dictionary_find(dictionary, name);
    if (context && !record)
        keel_raise(context, KEEL_ERROR_ARGUMENT, "%s: has no tensor \"%s\"", dictionary->source,
                   name ? name : "");
    return context ? record : NULL;
}

keel_tensor *keel_dictionary_get(keel_dictionary *dictionary, const char *name) {
    const keel_item_record *record = require(dictionary, name);
    if (!record)
        return NULL;
    return record->tensor ? keel_detach(record->tensor)
                          : keel_stored_tensor(dictionary->object.context, &record->stored, name);
}

const keel_block_format *keel_dictionary_format(const keel_dictionary *dictionary,
                                                const char *name) {
    const keel_item_record *record = keel_dictionary_find(dictionary, name);
    return record ? record->stored.format : NULL;
}

keel_tensor *keel_dictionary_blocks(keel_dictionary *dictionary, const char *name) {
    const keel_item_record *record = require(dictionary, name);
    return record ? keel_stored_blocks(dictionary->object.context, &record->stored) : NULL;
}

keel_tensor *keel_dictionary_get_rows(keel_dictionary *dictionary, const char *name, int64_t count,
                                      const int64_t *rows) {
    const keel_item_record *record = require(dictionary, name);
    if (!record)
        return NULL;
    keel_context *context = dictionary->object.context;
    const keel_shape *shape = &record->stored.shape;
    if (shape->rank == 0 || count < 0 || (!rows && count > 0))
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "dictionary_get_rows: needs an entry with an axis, and a list of rows");
    for (int64_t i = 0; i < count; i++)
        if (rows[i] < 0 || rows[i] >= shape->sizes[0])
            return KEEL_FAIL(context, KEEL_ERROR_INDEX,
                             "%s: row %" PRId64 " is out of range for \"%s\", which is %s",
                             dictionary->source, rows[i], name, KEEL_SHOW(shape));
    if (!record->tensor)
        return keel_stored_rows(context, &record->stored, name, count, rows);
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *numbers = keel_to_device(keel_from_data(context, rows, KEEL_I64, 1, &count),
                                          keel_tensor_device(record->tensor));
    return keel_scope_escape(scope, keel_index_select(record->tensor, 0, numbers));
}

int64_t keel_dictionary_count(const keel_dictionary *dictionary) {
    return dictionary ? dictionary->records.count : 0;
}

const keel_entry *keel_dictionary_entry(keel_dictionary *dictionary, int64_t index) {
    if (!dictionary)
        return NULL;
    if (index < 0 || index >= dictionary->records.count)
        return KEEL_FAIL(dictionary->object.context, KEEL_ERROR_ARGUMENT,
                         "entry %" PRId64 " is out of range for a dictionary with %" PRId64, index,
                         dictionary->records.count);
    keel_entry *entry = &dictionary->records.items[index].entry;
    entry->name = keel_vocabulary_text(&dictionary->names, index);
    return entry;
}

bool keel_dictionary_set_note(keel_dictionary *dictionary, const char *key, const char *text) {
    keel_context *context = keel_usable_dictionary(dictionary);
    if (!context || !key || !text)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "set_note: the key or the text is NULL");
    return keel_json_set(&context->error, dictionary->notes, key, keel_json_string(text)) &&
           keel_vocabulary_add(&context->memory, &dictionary->note_keys, keel_span_of(key)) >= 0;
}

const char *keel_dictionary_note(const keel_dictionary *dictionary, const char *key) {
    return dictionary && key ? json_string_value(json_object_get(dictionary->notes, key)) : NULL;
}

const char *keel_dictionary_note_key(const keel_dictionary *dictionary, int64_t index) {
    return dictionary && index >= 0 && index < keel_vocabulary_count(&dictionary->note_keys)
               ? keel_vocabulary_text(&dictionary->note_keys, index)
               : NULL;
}
