#include "data/labelled.h"

#include "data/idx_folder.h"
#include "data/messages.h"
#include "os/lookup.h"
#include "os/path.h"
#include "os/reader.h"

#include <ctype.h>

enum {
    /* Indented, it must still fit in a run.json that can be opened. */
    MOST_DESCRIBED_BYTES = KEEL_MOST_JSON_BYTES / 4
};

static const struct {
    const char *name;
    bool (*load)(keel_labelled *labelled);
    keel_more_function load_more;
} readers[] = {
    [KEEL_DATA_TABLE] = {"a table", keel_load_table, keel_load_more_table},
    [KEEL_DATA_IDX] = {"IDX files", keel_load_arrays, keel_load_more_arrays},
    [KEEL_DATA_NUMPY] = {"NumPy arrays", keel_load_arrays, keel_load_more_arrays},
    [KEEL_DATA_PICTURES] = {"pictures", keel_load_pictures, keel_load_more_pictures},
};

/* One npy file beside subfolders is a stray. */
static keel_data_kind kind_of_folder(keel_memory *memory, const char *path) {
    keel_folder_listing listing;
    keel_list_folder(memory, path, &listing);
    bool has_idx = false, has_folders = keel_vocabulary_count(&listing.folders) > 0;
    int64_t arrays = 0;
    for (int64_t i = 0; i < keel_vocabulary_count(&listing.files); i++) {
        has_idx |= keel_is_idx_name(keel_vocabulary_text(&listing.files, i));
        arrays += keel_has_ending(keel_vocabulary_text(&listing.files, i), ".npy");
    }
    keel_folder_listing_free(memory, &listing);
    return has_idx ? KEEL_DATA_IDX : arrays > has_folders ? KEEL_DATA_NUMPY : KEEL_DATA_PICTURES;
}

keel_data_kind keel_kind_of_data(keel_memory *memory, const char *path) {
    keel_file_kind kind = keel_look_up(memory, path).kind;
    if (kind == KEEL_FOLDER)
        return kind_of_folder(memory, path);
    /* A pipe can be read only once. */
    uint8_t start[6] = {1};
    keel_reader *reader = kind == KEEL_PLAIN_FILE ? keel_reader_open(memory, path) : NULL;
    if (reader)
        keel_reader_read(reader, start, sizeof start);
    keel_reader_close(reader);
    if (memcmp(start, "\x93NUMPY", 6) == 0 || memcmp(start, "PK\3\4", 4) == 0 ||
        keel_has_ending(path, ".npy") || keel_has_ending(path, ".npz"))
        return KEEL_DATA_NUMPY;
    if (memcmp(start, "\x89PNG", 4) == 0 || memcmp(start, "\xFF\xD8\xFF", 3) == 0)
        return KEEL_DATA_PICTURES;
    bool is_idx = start[0] == 0 && start[1] == 0 && start[2] >= 0x08 && start[2] <= 0x0E;
    return is_idx || keel_is_idx_name(keel_name_of(path)) ? KEEL_DATA_IDX : KEEL_DATA_TABLE;
}

keel_data_split keel_choose_split(keel_purpose purpose, const bool present[KEEL_SPLITS]) {
    static const keel_data_split preferences[][KEEL_SPLITS + 1] = {
        [KEEL_FOR_TRAINING] = {KEEL_MAIN_SPLIT, KEEL_NO_SPLIT},
        [KEEL_FOR_OWN_VALID] = {KEEL_VALID_SPLIT, KEEL_NO_SPLIT},
        [KEEL_FOR_OWN_TEST] = {KEEL_TEST_SPLIT, KEEL_NO_SPLIT},
        [KEEL_FOR_OWN_HELD_OUT] = {KEEL_TEST_SPLIT, KEEL_VALID_SPLIT, KEEL_NO_SPLIT},
        [KEEL_FOR_VALID] = {KEEL_VALID_SPLIT, KEEL_TEST_SPLIT, KEEL_MAIN_SPLIT, KEEL_NO_SPLIT},
        [KEEL_FOR_TEST] = {KEEL_TEST_SPLIT, KEEL_VALID_SPLIT, KEEL_MAIN_SPLIT, KEEL_NO_SPLIT},
    };
    const keel_data_split *split = preferences[purpose];
    while (*split != KEEL_NO_SPLIT && !present[*split])
        split++;
    return *split;
}

const char *const *keel_split_words(keel_data_split split) {
    static const char *const words[KEEL_SPLITS][5] = {
        {"train", "training"}, {"val", "valid", "validation", "dev"}, {"test", "testing"}};
    return words[split];
}

bool keel_names_split(const char *name, keel_data_split split) {
    for (const char *const *word = keel_split_words(split); *word; word++)
        for (const char *at = strcasestr(name, *word); at; at = strcasestr(at + 1, *word))
            if ((at == name || !isalpha((unsigned char)at[-1])) &&
                !isalpha((unsigned char)at[strlen(*word)]))
                return true;
    return false;
}

bool keel_check_kind(keel_memory *memory, const json_t *description, const char *path,
                     keel_data_kind kind) {
    bool takes_table = keel_described(description, "inputs", "columns") != NULL;
    if (!keel_finds(memory, path) || takes_table == (kind == KEEL_DATA_TABLE))
        return keel_sound(memory);
    return KEEL_BAD_DATA(memory, "%s: is read as %s, but the model's training data is %s", path,
                         keel_finds_folder(memory, path) ? "a folder" : readers[kind].name,
                         takes_table ? "a table" : "arrays or pictures");
}

static keel_loader *load_more(const keel_labelled *labelled, const char *path,
                              keel_purpose purpose) {
    keel_data_kind kind = keel_kind_of_data(labelled->memory, path);
    return keel_check_kind(labelled->memory, labelled->description, path, kind)
               ? readers[kind].load_more(labelled, path, purpose)
               : NULL;
}

static bool check_flags(const keel_labelled *labelled, keel_data_kind kind) {
    const keel_data_settings *settings = labelled->settings;
    const char *flag = kind != KEEL_DATA_PICTURES && settings->image_size ? "--image-size"
                       : kind == KEEL_DATA_TABLE                          ? NULL
                       : settings->encoding                               ? "--encoding"
                       : settings->ignore                                 ? "--ignore"
                       : settings->numbers                                ? "--numbers"
                       : settings->categories                             ? "--categories"
                       : settings->target_gaps                            ? "--target-gaps"
                       : settings->target_spellings                       ? "--target-spellings"
                       : settings->target && kind != KEEL_DATA_NUMPY      ? "--target"
                       : settings->task == KEEL_TASK_REGRESS && kind == KEEL_DATA_PICTURES
                           ? "--task regress"
                           : NULL;
    return !flag || !keel_finds(labelled->memory, labelled->training->data) ||
           KEEL_BAD_DATA(labelled->memory, "%s: is read as %s, to which %s does not apply",
                         labelled->training->data, readers[kind].name, flag);
}

static void make_predictor(keel_labelled *labelled, const char *device) {
    keel_memory *memory = labelled->memory;
    keel_text text = {0};
    if (keel_json_append_exactly(memory, &text, labelled->description, false) &&
        (text.count <= MOST_DESCRIBED_BYTES ||
         !keel_described(labelled->description, "inputs", "columns") ||
         KEEL_BAD_DATA(memory,
                       "%s: its categories have too many values for a run to store: the limit is "
                       "%d bytes in all. Name some in --ignore.",
                       labelled->training->data, MOST_DESCRIBED_BYTES)) &&
        keel_describe_run(labelled->training, text.items)) {
        /* The run has its format beside its description, and the predictor needs to be told. */
        text.count--;
        keel_text_append(memory, &text, ", \"format_version\": %d}",
                         keel_is_of_format_1(labelled) ? 1 : KEEL_RUN_FORMAT);
        keel_set_default_device(labelled->context, device);
        labelled->predictor = keel_predictor_new(labelled->context, text.items);
        keel_set_default_device(labelled->context, "cpu");
    }
    keel_free(memory, text.items);
}

bool keel_load_labelled(keel_training *training, const keel_data_settings *settings,
                        keel_model_function model, keel_labelled *labelled) {
    keel_memory *memory = keel_context_memory(training->context);
    *labelled = (keel_labelled){
        training, training->context, memory,
        settings, json_object(),     .decoding = {settings->encoding, training->format_version}};
    keel_data_kind kind = keel_kind_of_data(memory, training->data);
    const char *device = keel_set_default_device(training->context, "cpu");
    if (keel_sound(memory) && check_flags(labelled, kind) && readers[kind].load(labelled) &&
        keel_store_decoding(memory, &labelled->decoding, labelled->description) &&
        keel_json_set(memory->error, labelled->description, "model", model(labelled)))
        make_predictor(labelled, device);
    if (training->valid && keel_sound(memory))
        labelled->held_out = load_more(labelled, training->valid, KEEL_FOR_VALID);
    if (training->test && keel_sound(memory))
        labelled->test = load_more(labelled, training->test, KEEL_FOR_TEST);
    keel_set_default_device(training->context, device);
    return keel_sound(memory);
}

bool keel_use_labelled(const keel_labelled *labelled) {
    keel_training *training = labelled->training;
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = training->batch;
    options.shuffle = false;
    training->test_data = keel_loader_over(labelled->test, &options);
    if (!labelled->training_rows)
        return keel_use_data(training, labelled->data, labelled->held_out);
    options.rows = labelled->training_rows;
    keel_loader *trained_on = keel_loader_over(labelled->data, &options);
    options.rows = labelled->held_out_rows;
    return keel_use_data(training, trained_on, keel_loader_over(labelled->data, &options));
}
