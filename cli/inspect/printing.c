/* A tree as text, JSON and Graphviz. */
#include "base/escape.h"
#include "base/integer.h"
#include "inspect/tree.h"

#include <keel/command.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum {
    INDENT = 2,
    WIDEST_LABELS = 48,
    LONGEST_TEXT = 100
};

/* Returns the columns that it took, near enough. */
static int print_escaped(const keel_tree *tree, const char *text, keel_language language) {
    keel_text escaped = {0};
    int columns = 0;
    if (keel_append_escaped(tree->memory, &escaped, text, language))
        fputs(escaped.items, stdout);
    for (int64_t i = 0; i < escaped.count; i++)
        columns += (escaped.items[i] & 0xC0) != 0x80;
    keel_free(tree->memory, escaped.items);
    return columns;
}

static void print_value_text(const keel_tree *tree, const char *text, keel_language language) {
    char start[LONGEST_TEXT + sizeof "..."];
    size_t length = strnlen(text, LONGEST_TEXT);
    while ((text[length] & 0xC0) == 0x80 && length > 0)
        length--;
    snprintf(start, sizeof start, "%.*s%s", (int)length, text, text[length] ? "..." : "");
    print_escaped(tree, start, language);
}

static int print_shape(const keel_entry *entry) {
    int columns = printf("[");
    for (int axis = 0; axis < entry->rank; axis++)
        columns += printf("%s%" PRId64, axis ? ", " : "", entry->shape[axis]);
    return columns + printf("]");
}

static int64_t count_values(const keel_entry *entry) {
    int64_t count = 1;
    for (int axis = 0; axis < entry->rank; axis++)
        count *= entry->shape[axis];
    return count;
}

static void print_short(const keel_number *number) {
    if (number->value == floor(number->value))
        fputs(number->text, stdout);
    else
        printf("%.6g", number->value);
}

static void print_range(const keel_tree_node *node) {
    if (*node->least.text)
        print_short(&node->least);
    if (*node->least.text && count_values(&node->entry) > 1) {
        fputs(" to ", stdout);
        print_short(&node->most);
        printf(", mean %.6g", node->mean.value);
    }
    if (node->nans > 0)
        printf("%s%" PRId64 " NaN", *node->least.text ? ", " : "", node->nans);
    if (node->infinities > 0)
        printf(", %" PRId64 " infinite", node->infinities);
}

static int64_t widest_label(const keel_tree *tree, int64_t parent, int64_t depth) {
    int64_t widest = 0;
    for (int64_t i = tree->nodes.items[parent].first_child; i;
         i = tree->nodes.items[i].next_sibling)
        widest = keel_larger(
            keel_larger(widest, INDENT * depth + (int64_t)strlen(tree->nodes.items[i].label)),
            widest_label(tree, i, depth + 1));
    return widest;
}

static void print_children(const keel_tree *tree, int64_t parent, int depth, int width) {
    for (int64_t i = tree->nodes.items[parent].first_child; i;
         i = tree->nodes.items[i].next_sibling) {
        const keel_tree_node *node = &tree->nodes.items[i];
        int columns = printf("%*s", INDENT * depth, "");
        columns += print_escaped(tree, node->label, KEEL_IN_TERMINAL);
        if (node->is_tensor || node->text)
            printf("%*s", (int)keel_larger(width - columns, 0) + 2, "");
        if (node->text)
            print_value_text(tree, node->text, KEEL_IN_TERMINAL);
        if (node->is_tensor) {
            printf("%-4s ", node->entry.stored_as);
            printf("%*s", (int)keel_larger(14 - print_shape(&node->entry), 0) + 2, "");
            print_range(node);
        }
        putchar('\n');
        print_children(tree, i, depth + 1, width);
    }
}

void keel_print_tree(const keel_tree *tree) {
    int64_t tensors = 0, values = 0, nans = 0;
    for (const keel_tree_node *node = tree->nodes.items;
         node < tree->nodes.items + tree->nodes.count; node++) {
        tensors += node->is_tensor;
        values += node->is_tensor ? count_values(&node->entry) : 0;
        nans += node->nans;
    }
    print_escaped(tree, tree->nodes.items[0].label, KEEL_IN_TERMINAL);
    printf(": %" PRId64 " tensor%s, %" PRId64 " value%s, %" PRId64 " NaN\n", tensors,
           tensors == 1 ? "" : "s", values, values == 1 ? "" : "s", nans);
    print_children(tree, 0, 1, (int)keel_smaller(widest_label(tree, 0, 1), WIDEST_LABELS));
    const char *key;
    json_t *note;
    json_object_foreach(tree->notes, key, note) {
        print_escaped(tree, key, KEEL_IN_TERMINAL);
        fputs(": ", stdout);
        print_value_text(tree, json_string_value(note), KEEL_IN_TERMINAL);
        putchar('\n');
    }
}

static const char *in_json(const keel_number *number) {
    return *number->text && isfinite(number->value) ? number->text : "null";
}

void keel_print_tree_json(const keel_tree *tree) {
    fputs("{\"tensors\": [", stdout);
    const char *separator = "\n  ";
    for (const keel_tree_node *node = tree->nodes.items;
         node < tree->nodes.items + tree->nodes.count; node++) {
        if (!node->is_tensor)
            continue;
        printf("%s{\"name\": ", separator);
        keel_print_text(node->name, KEEL_SYNTAX_JSON);
        printf(", \"dtype\": \"%s\", \"shape\": ", node->entry.stored_as);
        print_shape(&node->entry);
        printf(", \"min\": %s, \"max\": %s, \"mean\": %s, ", in_json(&node->least),
               in_json(&node->most), in_json(&node->mean));
        printf(node->entry.readable ? "\"nan\": %" PRId64 ", \"inf\": %" PRId64 "}"
                                    : "\"nan\": null, \"inf\": null}",
               node->nans, node->infinities);
        separator = ",\n  ";
    }
    fputs("\n], \"metadata\": ", stdout);
    json_dumpf(tree->notes, stdout, 0);
    puts("}");
}

void keel_print_tree_dot(const keel_tree *tree) {
    puts("digraph tree {\n  rankdir=LR;\n  node [shape=box, style=rounded, "
         "fontname=\"sans-serif\"];");
    for (int64_t i = 0; i < tree->nodes.count; i++) {
        const keel_tree_node *node = &tree->nodes.items[i];
        printf("  n%" PRId64 " [label=\"", i);
        print_escaped(tree, node->label, KEEL_IN_DOT);
        if (node->text) {
            fputs("\\n", stdout);
            print_value_text(tree, node->text, KEEL_IN_DOT);
        }
        if (node->is_tensor) {
            printf("\\n%s ", node->entry.stored_as);
            print_shape(&node->entry);
            fputs("\\n", stdout);
            print_range(node);
        }
        printf("\"%s];\n", !node->is_tensor ? ""
                           : node->nans + node->infinities > 0
                               ? ", style=filled, fillcolor=\"#f6c8b0\""
                               : ", style=filled, fillcolor=\"#dcebf5\"");
        for (int64_t child = node->first_child; child;
             child = tree->nodes.items[child].next_sibling)
            printf("  n%" PRId64 " -> n%" PRId64 ";\n", i, child);
    }
    puts("}");
}
