#include "data/arrays/files.h"

#include "base/number.h"
#include "data/arrays/idx_folder.h"
#include "data/arrays/npy_set.h"
#include "data/messages.h"
#include "features/cell.h"
#include "os/lookup.h"

static const char *const input_words[] = {"x",        "images", "data", "inputs",
                                          "features", "arr_0",  NULL};
static const char *const target_words[] = {"y",      "labels", "label", "targets",
                                           "target", "arr_1",  NULL};

static bool read_idx(keel_context *context, const char *path, keel_purpose purpose,
                     bool wants_targets, keel_arrays *arrays) {
    keel_idx_pair pairs[KEEL_SPLITS] = {0};
    arrays->is_idx = true;
    if (!wants_targets && !keel_finds_folder(keel_context_memory(context), path))
        keel_format(pairs[KEEL_SPLIT_TRAIN].images, PATH_MAX, "%s", path);
    else if (!keel_find_idx_pairs(context, path, &pairs[KEEL_SPLIT_TRAIN], &pairs[KEEL_SPLIT_TEST]))
        return false;
    keel_data_split split =
        keel_choose_split(purpose, (bool[]){*pairs[0].images, *pairs[1].images, *pairs[2].images});
    if (split == KEEL_NO_SPLIT)
        return purpose != KEEL_FOR_TRAINING ||
               KEEL_BAD_DATA(
                   keel_context_memory(context),
                   "%s: has a test split, but no train-images-idx3-ubyte or .gz to train on", path);
    const keel_idx_pair *pair = &pairs[split];
    arrays->inputs = keel_array_of(keel_load_idx(context, pair->images), pair->images);
    if (wants_targets)
        arrays->targets = keel_array_of(keel_load_idx(context, pair->labels), pair->labels);
    return keel_ok(context);
}

/* x_train, X_train, train_x, trainX; and for the main split, plain x. */
static bool names_array(const char *name, const char *word, keel_data_split split) {
    char joined[64];
    for (const char *const *part = keel_split_words(split); *part; part++) {
        for (int order = 0; order < 2; order++) {
            keel_format(joined, sizeof joined, "%s%s", order ? *part : word, order ? word : *part);
            if (keel_same_name(name, joined, true))
                return true;
        }
    }
    return split == KEEL_SPLIT_TRAIN && keel_same_name(name, word, true);
}

static int64_t find_array(const keel_npy_set *set, const char *const *words,
                          keel_data_split split) {
    for (; *words; words++)
        for (int64_t i = 0; i < keel_vocabulary_count(&set->names); i++)
            if (names_array(keel_name_of(keel_vocabulary_text(&set->names, i)), *words, split))
                return i;
    return -1;
}

static bool refuse_names(const keel_npy_set *set, const char *lacking) {
    keel_memory *memory = keel_context_memory(set->context);
    keel_text names = {0};
    for (int64_t i = 0; i < keel_vocabulary_count(&set->names); i++)
        keel_text_append(memory, &names, "%s%s", i ? ", " : "",
                         keel_vocabulary_text(&set->names, i));
    (void)KEEL_BAD_DATA(memory,
                        "%s: has no %s: it holds %.500s. Name the arrays x and y, or x_train, "
                        "y_train, x_test and y_test.",
                        set->path, lacking, names.items ? names.items : "no array");
    keel_free(memory, names.items);
    return false;
}

static bool read_from_set(keel_npy_set *set, keel_purpose purpose, bool wants_targets,
                          keel_arrays *arrays) {
    bool is_lone = keel_vocabulary_count(&set->names) == 1, present[KEEL_SPLITS];
    for (keel_data_split split = 0; split < KEEL_SPLITS; split++)
        present[split] =
            is_lone ? split == KEEL_SPLIT_TRAIN : find_array(set, input_words, split) >= 0;
    keel_data_split split = keel_choose_split(purpose, present);
    if (split == KEEL_NO_SPLIT)
        return keel_is_optional(purpose) || refuse_names(set, "inputs");
    int64_t targets = is_lone || !wants_targets ? -1 : find_array(set, target_words, split);
    /* A test split without targets is there to be predicted, not scored. */
    if (targets < 0 && wants_targets && !is_lone)
        return keel_is_optional(purpose) || refuse_names(set, "targets");
    arrays->inputs =
        keel_npy_set_array(set, is_lone ? 0 : find_array(set, input_words, split), false);
    if (targets >= 0)
        arrays->targets = keel_npy_set_array(set, targets, true);
    return keel_ok(set->context);
}

bool keel_read_arrays(keel_context *context, const char *path, int64_t kind, keel_purpose purpose,
                      bool wants_targets, keel_arrays *arrays) {
    *arrays = (keel_arrays){0};
    if ((kind == KEEL_DATA_AUTO ? keel_kind_of_data(context, path) : kind) == KEEL_DATA_IDX)
        return read_idx(context, path, purpose, wants_targets, arrays);
    keel_npy_set set;
    bool found = keel_npy_set_open(context, path, &set) &&
                 read_from_set(&set, purpose, wants_targets, arrays);
    arrays->dictionary = set.lends_dictionary ? set.dictionary : NULL;
    keel_npy_set_close(&set);
    return found;
}

void keel_arrays_clear(keel_arrays *arrays) {
    keel_dictionary_free(arrays->dictionary);
}
