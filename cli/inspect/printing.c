/* A tree as text, JSON and Graphviz. */
#include "inspect/tree.h"

#include <keel/command.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    INDENT = 2,
    WIDEST_LABELS = 48,
    SHAPE_WIDTH = 14,
    LONGEST_TEXT = 100
};

/* From column `at` up to `width`, and then a gap. */
static void pad(int64_t at, int64_t width) {
    printf("%*s", 2 + (int)(at < width ? width - at : 0), "");
}

static void print_value_text(const char *text, keel_syntax syntax) {
    char start[LONGEST_TEXT + sizeof "..."];
    size_t length = strnlen(text, LONGEST_TEXT);
    while ((text[length] & 0xC0) == 0x80 && length > 0)
        length--;
    snprintf(start, sizeof start, "%.*s%s", (int)length, text, text[length] ? "..." : "");
    keel_print_text(start, syntax);
}

static int print_shape(const keel_entry *entry) {
    int columns = printf("[");
    for (int axis = 0; axis < entry->rank; axis++)
        columns += printf("%s%" PRId64, axis ? ", " : "", entry->shape[axis]);
    return columns + printf("]");
}

static double mean_of(const keel_value_summary *values) {
    return (double)(values->sum / values->count);
}

/* A person gets six digits of a fraction. */
static void print_bound(const keel_value_summary *values, bool is_max, keel_syntax syntax) {
    double value = is_max ? values->max : values->min;
    if (values->is_i64)
        printf("%" PRId64, is_max ? values->max_i64 : values->min_i64);
    else if (syntax == KEEL_SYNTAX_JSON || value == floor(value))
        keel_print_number(value, KEEL_F64, syntax);
    else
        printf("%.6g", value);
}

static void print_range(const keel_value_summary *values) {
    if (values->count > 0)
        print_bound(values, false, KEEL_SYNTAX_TERMINAL);
    if (values->count > 0 && values->count + values->nans > 1) {
        fputs(" to ", stdout);
        print_bound(values, true, KEEL_SYNTAX_TERMINAL);
        printf(", mean %.6g", mean_of(values));
    }
    if (values->nans > 0)
        printf("%s%" PRId64 " NaN", values->count > 0 ? ", " : "", values->nans);
    if (values->infinities > 0)
        printf(", %" PRId64 " infinite", values->infinities);
}

static int64_t widest_label(const keel_tree *tree, int64_t parent, int64_t depth) {
    int64_t widest = 0;
    for (int64_t i = tree->nodes[parent].first_child; i; i = tree->nodes[i].next_sibling) {
        int64_t own = INDENT * depth + (int64_t)strlen(tree->nodes[i].label);
        int64_t below = widest_label(tree, i, depth + 1);
        widest = own > widest ? own : widest;
        widest = below > widest ? below : widest;
    }
    return widest < WIDEST_LABELS ? widest : WIDEST_LABELS;
}

static void print_children(const keel_tree *tree, int64_t parent, int depth, int64_t width) {
    for (int64_t i = tree->nodes[parent].first_child; i; i = tree->nodes[i].next_sibling) {
        const keel_tree_node *node = &tree->nodes[i];
        int64_t columns = printf("%*s", INDENT * depth, "");
        columns += keel_print_text(node->label, KEEL_SYNTAX_TERMINAL);
        if (node->is_tensor || node->text)
            pad(columns, width);
        if (node->text)
            print_value_text(node->text, KEEL_SYNTAX_TERMINAL);
        if (node->is_tensor) {
            printf("%-4s ", node->entry.stored_as);
            pad(print_shape(&node->entry), SHAPE_WIDTH);
            print_range(&node->values);
        }
        putchar('\n');
        print_children(tree, i, depth + 1, width);
    }
}

void keel_print_tree(const keel_tree *tree) {
    int64_t tensors = 0, values = 0, nans = 0;
    for (const keel_tree_node *node = tree->nodes; node < tree->nodes + tree->count; node++) {
        tensors += node->is_tensor;
        values += node->is_tensor ? keel_entry_numel(&node->entry) : 0;
        nans += node->values.nans;
    }
    keel_print_text(tree->nodes[0].label, KEEL_SYNTAX_TERMINAL);
    printf(": %" PRId64 " tensor%s, %" PRId64 " value%s, %" PRId64 " NaN\n", tensors,
           tensors == 1 ? "" : "s", values, values == 1 ? "" : "s", nans);
    print_children(tree, 0, 1, widest_label(tree, 0, 1));
    const char *key;
    json_t *note;
    json_object_foreach(tree->metadata, key, note) {
        keel_print_text(key, KEEL_SYNTAX_TERMINAL);
        fputs(": ", stdout);
        print_value_text(json_string_value(note), KEEL_SYNTAX_TERMINAL);
        putchar('\n');
    }
}

static void print_json_figures(const keel_value_summary *values) {
    if (values->count == 0) {
        fputs("\"min\": null, \"max\": null, \"mean\": null", stdout);
        return;
    }
    fputs("\"min\": ", stdout);
    print_bound(values, false, KEEL_SYNTAX_JSON);
    fputs(", \"max\": ", stdout);
    print_bound(values, true, KEEL_SYNTAX_JSON);
    fputs(", \"mean\": ", stdout);
    keel_print_number(mean_of(values), KEEL_F64, KEEL_SYNTAX_JSON);
}

void keel_print_tree_json(const keel_tree *tree) {
    fputs("{\"tensors\": [", stdout);
    const char *separator = "\n  ";
    for (const keel_tree_node *node = tree->nodes; node < tree->nodes + tree->count; node++) {
        if (!node->is_tensor)
            continue;
        printf("%s{\"name\": ", separator);
        keel_print_text(node->name, KEEL_SYNTAX_JSON);
        printf(", \"dtype\": \"%s\", \"shape\": ", node->entry.stored_as);
        print_shape(&node->entry);
        fputs(", ", stdout);
        print_json_figures(&node->values);
        printf(node->entry.readable ? ", \"nan\": %" PRId64 ", \"inf\": %" PRId64 "}"
                                    : ", \"nan\": null, \"inf\": null}",
               node->values.nans, node->values.infinities);
        separator = ",\n  ";
    }
    fputs("\n], \"metadata\": ", stdout);
    json_dumpf(tree->metadata, stdout, 0);
    puts("}");
}

void keel_print_tree_dot(const keel_tree *tree) {
    puts("digraph tree {\n  rankdir=LR;\n  node [shape=box, style=rounded, "
         "fontname=\"sans-serif\"];");
    for (int64_t i = 0; i < tree->count; i++) {
        const keel_tree_node *node = &tree->nodes[i];
        printf("  n%" PRId64 " [label=\"", i);
        keel_print_text(node->label, KEEL_SYNTAX_DOT);
        if (node->text) {
            fputs("\\n", stdout);
            print_value_text(node->text, KEEL_SYNTAX_DOT);
        }
        if (node->is_tensor) {
            printf("\\n%s ", node->entry.stored_as);
            print_shape(&node->entry);
            fputs("\\n", stdout);
            print_range(&node->values);
        }
        printf("\"%s];\n", !node->is_tensor ? ""
                           : node->values.nans + node->values.infinities > 0
                               ? ", style=filled, fillcolor=\"#f6c8b0\""
                               : ", style=filled, fillcolor=\"#dcebf5\"");
        for (int64_t child = node->first_child; child; child = tree->nodes[child].next_sibling)
            printf("  n%" PRId64 " -> n%" PRId64 ";\n", i, child);
    }
    puts("}");
}
