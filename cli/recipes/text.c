/* A class or a number for a text, or for a pair of texts, from a pretrained encoder. */
#include "encoding_flag.h"
#include "recipes/table_flags.h"
#include "recipes/transfer.h"

#include <keel/notes.h>

#define ENGLISH_MODEL "sentence-transformers/all-MiniLM-L6-v2"
#define MULTILINGUAL_MODEL "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

/* Names and loan words put up to a few English texts in a hundred on the wrong side. */
#define LEAST_FOREIGN_SHARE 0.1

typedef struct text {
    keel_transfer transfer;
    int64_t max_length, cut_count;
    keel_dataset_options data;
} text;

#define FIELD(name) offsetof(text, name)

static const keel_flag flags[] = {
    {"--text", "COLUMN[,COLUMN]", KEEL_FLAG_TEXT, FIELD(data.text),
     "the texts, or for pairs two columns; default: the one with text"},
    {"--target", "COLUMN", KEEL_FLAG_TEXT, FIELD(data.target),
     "a name, or a number from 1; default: the one with labels"},
    {"--ignore", "A,B", KEEL_FLAG_TEXT, FIELD(data.ignore), "columns that are neither of those"},
    KEEL_TRANSFER_FLAGS("an encoder: a run, a folder, or a name on the hub; default: by language"),
    {"--max-length", "N", KEEL_FLAG_COUNT, FIELD(max_length),
     "cut a text at this many tokens; default: the model's"},
    KEEL_TABLE_FLAGS(FIELD(data)),
    KEEL_ENCODING_FLAG(FIELD(data.encoding)),
    {0},
};

static const char *choose_model(const keel_training *training, const keel_dataset_info *data) {
    const text *self = training->user;
    bool is_foreign = data->foreign_share >= LEAST_FOREIGN_SHARE;
    if (!self->transfer.from)
        keel_note(training->context,
                  "%.0f%% of the texts seem not to be in English, so the model is %s; "
                  "--from names another",
                  100 * data->foreign_share, is_foreign ? "a multilingual one" : "an English one");
    return is_foreign ? MULTILINGUAL_MODEL : ENGLISH_MODEL;
}

static keel_encoder *open_model(keel_training *training, const keel_dataset_info *data) {
    const text *self = training->user;
    keel_encoder_options options;
    keel_encoder_options_init(&options, sizeof options);
    options.max_length = self->max_length;
    keel_head_options head = keel_head_for_data(data);
    return keel_open_base(training, choose_model(training, data), false, options, &head);
}

static keel_items items(keel_training *training, keel_tensor *const *batch) {
    const text *self = training->user;
    return (keel_items){.features = keel_encoder_features(self->transfer.encoder, batch, NULL),
                        .targets = batch[KEEL_TEXT_TENSORS]};
}

static void add_results(keel_training *training, keel_result *result) {
    const text *self = training->user;
    keel_add_transfer_results(training, result);
    keel_result_integer(result, "cut", self->cut_count);
}

static void build(keel_training *training) {
    text *self = training->user;
    keel_dataset *data =
        keel_check_transfer_flags(training) ? keel_open_training_data(training, self->data) : NULL;
    const keel_dataset_info *info = keel_dataset_describe(data);
    keel_encoder *encoder = info ? open_model(training, info) : NULL;
    if (!encoder || !keel_dataset_encode_texts(data, encoder))
        return;
    self->max_length = keel_encoder_describe(encoder)->max_length;
    self->cut_count = info->cut_count;
    keel_use_dataset(training, data);
    keel_transfer_learn(
        training, data,
        &(keel_transfer_task){.items = items, .needs_tuning = info->texts_per_row > 1});
    training->add_results = add_results;
    keel_dataset_free(data);
}

void keel_text_recipe(keel_recipe *recipe) {
    static text state = {.transfer = KEEL_TRANSFER_DEFAULTS};
    keel_dataset_options_init(&state.data, sizeof state.data);
    state.data.kind = KEEL_DATA_LABELLED_TEXTS;
    recipe->name = "text";
    recipe->summary =
        "A class or a number for a text or a pair of texts, from a pretrained model.\n"
        "The data is a table with a column of text, or a folder of text files for each class.\n"
        "It fits a head first, and then tunes the whole model where the data and the time allow.";
    recipe->example = "keel train text --data messages.csv --out runs/intents";
    recipe->batch = 32;
    recipe->flags = flags;
    recipe->user = &state;
    recipe->build = build;
}
