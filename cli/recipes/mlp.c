/* A multilayer perceptron on standardised inputs, with AdamW and cosine decay. */
#include "encoding_flag.h"
#include "recipes/recipes.h"
#include "recipes/supervised.h"

enum {
    MOST_VALUES_OF_TABLE = 256
};

typedef struct mlp {
    keel_number_list hidden;
    keel_data_settings data;
    keel_supervised task;
} mlp;

#define FIELD(name) offsetof(mlp, name)

static const keel_flag flags[] = {
    {"--hidden", "N,N", KEEL_FLAG_COUNTS, FIELD(hidden), "the widths of the hidden layers"},
    {"--target", "COLUMN", KEEL_FLAG_TEXT, FIELD(data.target),
     "a name, or a number from 1; default the last"},
    {"--ignore", "A,B", KEEL_FLAG_TEXT, FIELD(data.ignore), "columns to leave out"},
    {"--numbers", "A,B", KEEL_FLAG_TEXT, FIELD(data.numbers), "columns to take as numbers"},
    {"--categories", "A,B", KEEL_FLAG_TEXT, FIELD(data.categories),
     "columns to take as categories"},
    {"--task", KEEL_TASK_CHOICES, KEEL_FLAG_CHOICE, FIELD(data.task),
     "default: as the target suggests"},
    {"--target-gaps", KEEL_GAPS_CHOICES, KEEL_FLAG_CHOICE, FIELD(data.target_gaps),
     "rows whose target, such as NA, may be a gap or a class"},
    {"--target-spellings", KEEL_SPELLINGS_CHOICES, KEEL_FLAG_CHOICE, FIELD(data.target_spellings),
     "classes that differ only as Aa and AA do"},
    {"--header", KEEL_HEADER_CHOICES, KEEL_FLAG_CHOICE, FIELD(data.header),
     "whether the table has a header"},
    {"--decimal", KEEL_DECIMAL_CHOICES, KEEL_FLAG_CHOICE, FIELD(data.decimal),
     "the table's decimal mark"},
    KEEL_ENCODING_FLAG(FIELD(data.encoding)),
    {"--image-size", "PIXELS", KEEL_FLAG_COUNT, FIELD(data.image_size),
     "the side that pictures are brought to"},
    {0},
};

/* A few dozen values need far fewer weights than pixels do. */
static json_t *describe_model(const keel_labelled *labelled) {
    keel_number_list *hidden = &((mlp *)labelled->training->user)->hidden;
    const json_t *shape = keel_described(labelled->description, "inputs", "shape");
    bool is_wide = json_array_size(shape) > 1 ||
                   json_integer_value(json_array_get(shape, 0)) > MOST_VALUES_OF_TABLE;
    int64_t width = is_wide                                                               ? 1000
                    : keel_loader_row_count(labelled->data) > KEEL_MOST_ROWS_OF_SMALL_SET ? 128
                                                                                          : 64;
    if (hidden->count == 0)
        *hidden = (keel_number_list){2, {width, width}};
    json_t *widths = json_array();
    for (int64_t i = 0; i < hidden->count; i++)
        json_array_append_new(widths, json_integer(hidden->values[i]));
    return json_pack("{ss so}", "architecture", "mlp", "hidden", widths);
}

static void build(keel_training *training) {
    mlp *self = training->user;
    keel_labelled labelled;
    if (keel_load_labelled(training, &self->data, describe_model, &labelled)) {
        keel_suit_small_set(training, keel_loader_row_count(labelled.data));
        keel_use_labelled(&labelled);
        keel_train_supervised(
            &labelled,
            keel_usual_optimizer(training, keel_predictor_describe(labelled.predictor)->module),
            &self->task);
    }
    json_decref(labelled.description);
}

void keel_mlp_recipe(keel_recipe *recipe) {
    static mlp state;
    recipe->name = "mlp";
    recipe->summary =
        "A multilayer perceptron for a table, NumPy or IDX arrays, or folders of pictures.\n"
        "It takes 10 epochs, a batch of 100 and a rate of 0.001 unless told otherwise. Up to\n"
        "10,000 rows get a batch of 32 and 30 epochs or more. The layers suit the data.";
    recipe->example = "keel train mlp --data penguins.csv --target species --out runs/penguins";
    recipe->flags = flags;
    recipe->user = &state;
    recipe->build = build;
}
