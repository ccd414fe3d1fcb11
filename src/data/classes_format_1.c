/* The classes of a run of format 1. */
#include "base/ascii.h"
#include "data/classes.h"

static bool are_one_in_format_1(const keel_label *a, const keel_label *b) {
    return a->value == b->value || (strlen(a->text) > 1 && keel_strcasecmp(a->text, b->text) == 0);
}

json_t *keel_list_classes_of_format_1(keel_memory *memory, keel_label *labels, int64_t count) {
    keel_sort_labels(labels, count);
    json_t *classes = json_array();
    for (int64_t first = 0, end; first < count; first = end) {
        const keel_label *commonest = &labels[first];
        for (end = first + 1; end < count && are_one_in_format_1(&labels[first], &labels[end]);
             end++)
            commonest = labels[end].count > commonest->count ? &labels[end] : commonest;
        keel_json_push(memory->error, classes, keel_json_string(commonest->text));
    }
    return classes;
}

int64_t keel_search_class_in_format_1(const json_t *classes, const char *text) {
    keel_label wanted = {.text = text, .value = keel_label_value(text)};
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const char *name = json_string_value(json_array_get(classes, i));
        if (are_one_in_format_1(&wanted,
                                &(keel_label){.text = name, .value = keel_label_value(name)}))
            return (int64_t)i;
    }
    return KEEL_UNKNOWN_CLASS;
}
