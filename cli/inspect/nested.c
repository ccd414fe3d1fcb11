/* A nested JSON object as a tree. */
#include "commands.h"
#include "inspect/tree.h"

#include <keel/text_file.h>

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DOS_END_OF_FILE '\x1A'

enum {
    MOST_BYTES = 100000000
};

/* Python writes these words for the numbers that JSON lacks. They are parsed as strings. */
static const struct special {
    const char *word;
    double value;
} specials[] = {{"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}};

/* The one that the text starts with; or NULL. */
static const struct special *special_at(const char *text) {
    for (int i = 0; i < COUNT(specials); i++)
        if (*text == *specials[i].word &&
            strncmp(text, specials[i].word, strlen(specials[i].word)) == 0)
            return &specials[i];
    return NULL;
}

/* Returns the size of the result, which it also writes unless `quoted` is NULL. */
static size_t quote_specials(const char *text, char *quoted) {
    size_t size = 0;
    for (bool in_string = false; *text && (*text != DOS_END_OF_FILE || text[1]);) {
        const struct special *special = in_string ? NULL : special_at(text);
        size_t length = special                                 ? strlen(special->word)
                        : in_string && *text == '\\' && text[1] ? 2
                                                                : 1;
        if (quoted && special)
            quoted[size] = quoted[size + 1 + length] = '"';
        if (quoted)
            memcpy(quoted + size + (special != NULL), text, length);
        size += length + (special ? 2 : 0);
        in_string ^= *text == '"';
        text += length;
    }
    return size;
}

static json_t *parse_object(keel_context *context, const char *path, const char *text) {
    size_t size = quote_specials(text, NULL);
    char *quoted = malloc(size + 1);
    json_error_t problem = {0};
    errno = quoted ? 0 : ENOMEM;
    json_t *value =
        quoted ? json_loadb(quoted, quote_specials(text, quoted), JSON_REJECT_DUPLICATES, &problem)
               : NULL;
    if (!value && errno == ENOMEM) /* Jansson itself says nothing of it, or blames a token */
        keel_set_errorf(context, KEEL_ERROR_MEMORY, "%s: out of memory for its %zu bytes of JSON",
                        path, size);
    else if (!value)
        keel_set_errorf(context, KEEL_ERROR_FORMAT, "%s: bad JSON at line %d, column %d: %s", path,
                        problem.line, problem.column, problem.text);
    else if (!json_is_object(value))
        keel_set_errorf(context, KEEL_ERROR_FORMAT, "%s: the JSON is a list, not an object", path);
    free(quoted);
    return value;
}

/* A value that may be a tensor of the entry's shape. In case all its numbers are integers, those
 * are also summed up on their own. */
typedef struct candidate {
    keel_entry entry;
    keel_value_summary reals, integers;
    int64_t booleans;
} candidate;

static bool add_number(candidate *self, const json_t *value, bool is_in_list) {
    const struct special *special =
        json_is_string(value) ? special_at(json_string_value(value)) : NULL;
    if (json_is_integer(value))
        keel_summary_add_i64(&self->integers, json_integer_value(value));
    self->booleans += json_is_boolean(value);
    if (json_is_number(value) || json_is_boolean(value))
        keel_summary_add_real(&self->reals, json_is_true(value) ? 1 : json_number_value(value));
    else if (special && strlen(special->word) == json_string_length(value))
        keel_summary_add_real(&self->reals, special->value);
    else if (json_is_null(value) && is_in_list)
        keel_summary_add_real(&self->reals, NAN);
    else
        return false;
    return true;
}

static bool add_numbers(candidate *self, const json_t *value, int axis) {
    if (axis == self->entry.rank)
        return add_number(self, value, axis > 0);
    bool is_even =
        json_is_array(value) && (int64_t)json_array_size(value) == self->entry.shape[axis];
    for (size_t i = 0; is_even && i < json_array_size(value); i++)
        is_even = add_numbers(self, json_array_get(value, i), axis + 1);
    return is_even;
}

static bool read_tensor(keel_tree_node *node, const json_t *value) {
    candidate self = {.entry.readable = true};
    keel_entry *entry = &self.entry;
    for (const json_t *first = value; json_is_array(first) && entry->rank < KEEL_MAX_RANK;
         first = json_array_get(first, 0))
        entry->shape[entry->rank++] = (int64_t)json_array_size(first);
    if (!add_numbers(&self, value, 0))
        return false;
    int64_t count = keel_entry_numel(entry);
    bool is_i64 = count > 0 && self.integers.count == count;
    entry->stored_as = is_i64 ? "i64" : count > 0 && self.booleans == count ? "bool" : "f64";
    node->is_tensor = true;
    node->entry = *entry;
    node->values = is_i64 ? self.integers : self.reals;
    return true;
}

static void add_value(keel_tree *tree, int64_t node, json_t *value) {
    if (!keel_ok(tree->context) || read_tensor(&tree->nodes[node], value))
        return;
    const char *key;
    json_t *member;
    json_object_foreach(value, key, member) {
        add_value(tree, keel_tree_child(tree, node, key, strlen(key)), member);
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        char label[24];
        size_t length = (size_t)snprintf(label, sizeof label, "%zu", i);
        add_value(tree, keel_tree_child(tree, node, label, length), json_array_get(value, i));
    }
    if (json_is_object(value) || json_is_array(value))
        return;
    char *text = json_dumps(value, JSON_ENCODE_ANY);
    if (text)
        tree->nodes[node].text = keel_tree_text(tree, "%s", text);
    else
        keel_set_error(tree->context, KEEL_ERROR_MEMORY, "out of memory for JSON");
    free(text);
}

void keel_tree_add_json(keel_tree *tree, const char *path, const char *encoding) {
    keel_text_options options;
    keel_text_options_init(&options, sizeof options);
    options.encoding = encoding;
    options.max_bytes = MOST_BYTES;
    keel_scope scope = keel_scope_begin(tree->context);
    const char *text = keel_data(keel_load_text(tree->context, path, &options));
    json_t *object = text ? parse_object(tree->context, path, text) : NULL;
    keel_scope_end(scope);
    add_value(tree, 0, object);
    json_decref(object);
}
