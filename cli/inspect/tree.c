#include "inspect/tree.h"

#include "base/integer.h"
#include "base/number.h"
#include "data/messages.h"

#include <inttypes.h>
#include <math.h>

enum {
    VALUES_PER_PASS = 1 << 16,
    DEEPEST_NAME = 64
};

bool keel_tree_init(keel_tree *tree, keel_context *context, const char *title) {
    *tree = (keel_tree){context, keel_context_memory(context), .notes = json_object()};
    return KEEL_PUSH(tree->memory, &tree->nodes, (keel_tree_node){title, ""});
}

void keel_tree_clear(keel_tree *tree) {
    keel_names_free(tree->memory, &tree->strings);
    keel_vocabulary_free(tree->memory, &tree->keys);
    keel_free(tree->memory, tree->nodes.items);
    json_decref(tree->notes);
}

int64_t keel_tree_child(keel_tree *tree, int64_t parent, keel_span label) {
    keel_text key = {0};
    int64_t number = 0;
    if (keel_sound(tree->memory) && keel_text_append(tree->memory, &key, "%" PRId64 " %.*s", parent,
                                                     (int)label.length, label.text))
        number = keel_vocabulary_add(tree->memory, &tree->keys, keel_span_of(key.items)) + 1;
    if (key.items && number == tree->nodes.count) {
        const char *own = keel_intern(tree->memory, &tree->strings, strchr(key.items, ' ') + 1);
        const char *name = own ? keel_intern_joined(tree->memory, &tree->strings,
                                                    tree->nodes.items[parent].name, '.', own)
                               : NULL;
        if (name && KEEL_PUSH(tree->memory, &tree->nodes, (keel_tree_node){own, name})) {
            keel_tree_node *nodes = tree->nodes.items, *above = &nodes[parent];
            *(above->last_child ? &nodes[above->last_child].next_sibling : &above->first_child) =
                number;
            above->last_child = number;
        }
    }
    keel_free(tree->memory, key.items);
    return keel_sound(tree->memory) ? number : 0;
}

static keel_number real_number(double value) {
    keel_number number = {.value = value};
    double read_back = NAN;
    for (int digits = 15; digits <= 17 && read_back != value; digits++) {
        keel_format(number.text, sizeof number.text, "%.*g", digits, value);
        keel_parse_real(number.text, &read_back);
    }
    return number;
}

/* A double would round an i64 beyond 2^53. */
static keel_number whole_number(int64_t value) {
    keel_number number = {.value = (double)value};
    keel_format(number.text, sizeof number.text, "%" PRId64, value);
    return number;
}

typedef struct totals {
    double least, most;
    int64_t least_whole, most_whole;
    long double sum;
} totals;

static void add_values(keel_tree *tree, keel_tree_node *node, keel_tensor *values, totals *so_far) {
    int64_t count = keel_numel(values);
    values = keel_contiguous(keel_reshape(values, 1, &count));
    const int64_t *whole = keel_tensor_dtype(values) == KEEL_I64 ? keel_data(values) : NULL;
    for (int64_t i = 0; whole && i < count; i++) {
        so_far->least_whole = keel_smaller(so_far->least_whole, whole[i]);
        so_far->most_whole = keel_larger(so_far->most_whole, whole[i]);
    }
    for (int64_t first = 0; first < count && keel_sound(tree->memory); first += VALUES_PER_PASS) {
        keel_scope scope = keel_scope_begin(tree->context);
        const double *piece = keel_data(
            keel_cast(keel_slice(values, 0, first, first + VALUES_PER_PASS, 1), KEEL_F64));
        for (int64_t i = 0; piece && i < keel_smaller(VALUES_PER_PASS, count - first); i++) {
            node->nans += isnan(piece[i]) != 0;
            node->infinities += isinf(piece[i]) != 0;
            so_far->least = piece[i] < so_far->least ? piece[i] : so_far->least;
            so_far->most = piece[i] > so_far->most ? piece[i] : so_far->most;
            so_far->sum += isnan(piece[i]) ? 0 : piece[i];
        }
        keel_scope_end(scope);
    }
}

/* Some rows at a time, since an array can be larger than memory. */
static void sum_up(keel_tree *tree, keel_tree_node *node, const keel_array *array) {
    totals all = {INFINITY, -INFINITY, INT64_MAX, INT64_MIN};
    int64_t count = keel_array_count(array), each = keel_array_stride(array);
    if (array->values)
        add_values(tree, node, array->values, &all);
    for (int64_t first = 0;
         !array->values && count > 0 && first < array->sizes[0] && keel_sound(tree->memory);
         first += each) {
        keel_scope scope = keel_scope_begin(tree->context);
        add_values(tree, node, keel_array_rows(array, first, first + each), &all);
        keel_scope_end(scope);
    }
    if (node->nans == count)
        return;
    bool is_long = array->dtype == KEEL_I64;
    node->least = is_long ? whole_number(all.least_whole) : real_number(all.least);
    node->most = is_long ? whole_number(all.most_whole) : real_number(all.most);
    node->mean = real_number((double)(all.sum / (count - node->nans)));
}

void keel_tree_set_tensor(keel_tree *tree, int64_t node, const keel_entry *entry,
                          const keel_array *values) {
    if (!keel_sound(tree->memory))
        return;
    keel_tree_node *leaf = &tree->nodes.items[node];
    leaf->is_tensor = true;
    leaf->entry = *entry;
    if (values->context)
        sum_up(tree, leaf, values);
}

static void add_entry(keel_tree *tree, keel_dictionary *dictionary, int64_t index) {
    const keel_entry *entry = keel_dictionary_entry(dictionary, index);
    const char *rest = entry->name;
    int64_t node = 0;
    for (size_t length, depth = 0; rest[length = strcspn(rest, "./")] && depth < DEEPEST_NAME;
         rest += length + 1, depth++)
        node = keel_tree_child(tree, node, (keel_span){rest, length});
    int64_t leaf = keel_tree_child(tree, node, keel_span_of(rest));
    /* "a.b" and "a/b" lead to one place. */
    if (tree->nodes.items[leaf].is_tensor)
        leaf = keel_tree_child(tree, node, keel_span_of(entry->name));
    const char *name = keel_intern(tree->memory, &tree->strings, entry->name);
    if (!keel_sound(tree->memory))
        return;
    tree->nodes.items[leaf].name = name;
    if (!entry->readable)
        keel_add_note(tree->memory,
                      "\"%s\": the dtype %s is not supported, so its values are not read", name,
                      entry->stored_as);
    keel_scope scope = keel_scope_begin(tree->context);
    keel_array values =
        entry->readable ? keel_array_in(tree->context, dictionary, index, name) : (keel_array){0};
    keel_tree_set_tensor(tree, leaf, entry, &values);
    keel_scope_end(scope);
}

bool keel_tree_add_dictionary(keel_tree *tree, keel_dictionary *dictionary) {
    for (int64_t i = 0; i < keel_dictionary_count(dictionary) && keel_sound(tree->memory); i++)
        add_entry(tree, dictionary, i);
    const char *key;
    for (int64_t i = 0; (key = keel_dictionary_note_key(dictionary, i)); i++)
        keel_json_set(tree->memory->error, tree->notes, key,
                      keel_json_string(keel_dictionary_note(dictionary, key)));
    return keel_sound(tree->memory);
}
