/* A nested JSON object as a tree. */
#include "base/number.h"
#include "data/messages.h"
#include "data/text_file.h"
#include "inspect/tree.h"

#include <math.h>

/* Python writes these words for the numbers that JSON lacks. They are parsed as strings. */
static const struct {
    const char *word;
    double value;
} specials[] = {{"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}};

static void quote_specials(keel_memory *memory, const char *text, keel_text *quoted) {
    for (bool in_string = false; *text;) {
        size_t length = in_string && *text == '\\' && text[1] ? 2 : 1;
        bool is_special = false;
        for (int i = 0; i < KEEL_COUNT(specials) && !in_string && !is_special; i++) {
            is_special = *text == *specials[i].word &&
                         strncmp(text, specials[i].word, strlen(specials[i].word)) == 0;
            length = is_special ? strlen(specials[i].word) : length;
        }
        if (is_special ? !keel_text_append(memory, quoted, "\"%.*s\"", (int)length, text)
                       : !keel_text_add(memory, quoted, text, length))
            return;
        in_string ^= *text == '"';
        text += length;
    }
}

typedef struct flattening {
    keel_memory *memory;
    keel_entry entry;
    KEEL_ARRAY(double) values;
    KEEL_ARRAY(int64_t) integers;
    int64_t booleans;
} flattening;

static bool add_number(flattening *self, const json_t *value, int axis) {
    if (json_is_integer(value) &&
        !KEEL_PUSH(self->memory, &self->integers, json_integer_value(value)))
        return false;
    self->booleans += json_is_boolean(value);
    if (json_is_number(value) || json_is_boolean(value))
        return KEEL_PUSH(self->memory, &self->values,
                         json_is_true(value) ? 1 : json_number_value(value));
    for (int i = 0; i < KEEL_COUNT(specials) && json_is_string(value); i++)
        if (strcmp(json_string_value(value), specials[i].word) == 0)
            return KEEL_PUSH(self->memory, &self->values, specials[i].value);
    return json_is_null(value) && axis > 0 && KEEL_PUSH(self->memory, &self->values, NAN);
}

static bool flatten(flattening *self, const json_t *value, int axis) {
    if (axis == self->entry.rank)
        return add_number(self, value, axis);
    bool is_even =
        json_is_array(value) && (int64_t)json_array_size(value) == self->entry.shape[axis];
    for (size_t i = 0; is_even && i < json_array_size(value); i++)
        is_even = flatten(self, json_array_get(value, i), axis + 1);
    return is_even;
}

static bool add_tensor(keel_tree *tree, int64_t node, const json_t *value) {
    flattening self = {tree->memory, {.readable = true}};
    keel_entry *entry = &self.entry;
    for (const json_t *first = value; json_is_array(first) && entry->rank < KEEL_MAX_RANK;
         first = json_array_get(first, 0))
        entry->shape[entry->rank++] = (int64_t)json_array_size(first);
    bool is_tensor = flatten(&self, value, 0);
    int64_t count = self.values.count;
    bool is_whole = count > 0 && self.integers.count == count;
    entry->stored_as = is_whole ? "i64" : count > 0 && self.booleans == count ? "bool" : "f64";
    keel_scope scope = keel_scope_begin(tree->context);
    keel_array values = keel_array_of(
        !is_tensor || count == 0 ? NULL
        : is_whole ? keel_from_data(tree->context, self.integers.items, KEEL_I64, 1, &count)
                   : keel_from_data(tree->context, self.values.items, KEEL_F64, 1, &count),
        "");
    if (is_tensor)
        keel_tree_set_tensor(tree, node, entry, &values);
    keel_scope_end(scope);
    keel_free(tree->memory, self.values.items);
    keel_free(tree->memory, self.integers.items);
    return is_tensor;
}

static void add_value(keel_tree *tree, int64_t node, json_t *value) {
    if (!keel_sound(tree->memory) || add_tensor(tree, node, value))
        return;
    const char *key;
    json_t *member;
    json_object_foreach(value, key, member) {
        add_value(tree, keel_tree_child(tree, node, keel_span_of(key)), member);
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        char label[24];
        keel_format(label, sizeof label, "%zu", i);
        add_value(tree, keel_tree_child(tree, node, keel_span_of(label)), json_array_get(value, i));
    }
    keel_text text = {0};
    if (!json_is_object(value) && !json_is_array(value) &&
        keel_json_append(tree->memory, &text, value, false))
        tree->nodes.items[node].text = keel_intern(tree->memory, &tree->strings, text.items);
    keel_free(tree->memory, text.items);
}

bool keel_tree_add_json(keel_tree *tree, const char *path) {
    keel_text text = {0}, quoted = {0};
    keel_decoding decoding = {tree->encoding};
    keel_text_file *file = keel_text_file_open(tree->memory, path, &decoding);
    while (text.count <= KEEL_MOST_JSON_BYTES && keel_text_file_read(file, &text))
        continue;
    keel_text_file_close(file);
    if (text.count > KEEL_MOST_JSON_BYTES)
        (void)KEEL_BAD_DATA(tree->memory, "%s: holds more than %d bytes, the limit", path,
                            KEEL_MOST_JSON_BYTES);
    if (text.items && keel_sound(tree->memory))
        quote_specials(tree->memory, text.items, &quoted);
    json_t *object = keel_sound(tree->memory)
                         ? keel_json_parse(tree->memory->error, path,
                                           quoted.items ? quoted.items : "", (size_t)quoted.count)
                         : NULL;
    keel_free(tree->memory, text.items);
    keel_free(tree->memory, quoted.items);
    add_value(tree, 0, object);
    json_decref(object);
    return keel_sound(tree->memory);
}
