/* What a file holds, as a tree of names. */
#ifndef KEEL_CLI_INSPECT_TREE_H
#define KEEL_CLI_INSPECT_TREE_H

#include "base/json.h"
#include "base/names.h"
#include "base/vocabulary.h"

#include "data/array.h"

typedef struct keel_number {
    char text[32]; /* empty if there is none */
    double value;
} keel_number;

typedef struct keel_tree_node {
    const char *label, *name;                      /* its own part, and the whole */
    int64_t first_child, last_child, next_sibling; /* 0 for none, since the root is no child */
    const char *text;                              /* of a value that is no tensor; or NULL */
    bool is_tensor;
    keel_entry entry;
    keel_number least, most, mean; /* of the values that are not NaN */
    int64_t nans, infinities;
} keel_tree_node;

typedef struct keel_tree {
    keel_context *context;
    keel_memory *memory;
    keel_names strings;
    keel_vocabulary keys;             /* a node's parent and label, by its number less 1 */
    KEEL_ARRAY(keel_tree_node) nodes; /* the root first */
    json_t *notes;
    const char *encoding; /* of a JSON file, if --encoding names it */
} keel_tree;

/* Fills the struct, which must be cleared even after a failure. */
bool keel_tree_init(keel_tree *tree, keel_context *context, const char *title);
void keel_tree_clear(keel_tree *tree);

/* The number of the child with that label, which is added if it is new; 0 after an error. */
int64_t keel_tree_child(keel_tree *tree, int64_t parent, keel_span label);

/* Makes the node a tensor, and sums up its values, unless there is no array. */
void keel_tree_set_tensor(keel_tree *tree, int64_t node, const keel_entry *entry,
                          const keel_array *values);

/* Adds the entries, with their names cut at dots and slashes, and the notes. */
bool keel_tree_add_dictionary(keel_tree *tree, keel_dictionary *dictionary);

/* nested.c. Adds a JSON object. Its numbers, and its even lists of numbers, are tensors. */
bool keel_tree_add_json(keel_tree *tree, const char *path);

/* printing.c */
void keel_print_tree(const keel_tree *tree);
void keel_print_tree_json(const keel_tree *tree);
void keel_print_tree_dot(const keel_tree *tree);

#endif
