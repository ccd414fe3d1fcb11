/* A multilayer perceptron on standardised inputs, with AdamW and cosine decay. */
#include "encoding_flag.h"
#include "recipes/supervised.h"
#include "recipes/table_flags.h"

enum {
    MOST_VALUES_OF_TABLE = 256
};

typedef struct mlp {
    keel_number_list hidden;
    keel_dataset_options data;
    keel_supervised task;
} mlp;

#define FIELD(name) offsetof(mlp, name)

static const keel_flag flags[] = {
    {"--hidden", "N,N", KEEL_FLAG_COUNTS, FIELD(hidden), "the widths of the hidden layers"},
    KEEL_COLUMN_FLAGS(FIELD(data)),
    KEEL_TABLE_FLAGS(FIELD(data)),
    KEEL_ENCODING_FLAG(FIELD(data.encoding)),
    {"--image-size", "PIXELS", KEEL_FLAG_COUNT, FIELD(data.image_size),
     "the side that images are brought to"},
    {0},
};

/* A few dozen values need far fewer weights than pixels do. */
static int64_t usual_width(const keel_dataset_info *data) {
    if (data->kind != KEEL_DATA_TABLE && (data->rank > 1 || data->shape[0] > MOST_VALUES_OF_TABLE))
        return 1000;
    return data->rows_before_split > KEEL_MOST_ROWS_OF_SMALL_SET ? 128 : 64;
}

static void build(keel_training *training) {
    mlp *self = training->user;
    keel_dataset *data = keel_open_training_data(training, self->data);
    if (!data)
        return;
    int64_t width = usual_width(keel_dataset_describe(data));
    if (self->hidden.count == 0)
        self->hidden = (keel_number_list){.count = 2, .values = {width, width}};
    keel_train_supervised(
        training, data,
        json_pack("{ss so}", "architecture", "mlp", "hidden", keel_json_list(&self->hidden)),
        &self->task);
}

void keel_mlp_recipe(keel_recipe *recipe) {
    static mlp state;
    keel_dataset_options_init(&state.data, sizeof state.data);
    recipe->name = "mlp";
    recipe->summary =
        "A multilayer perceptron for a table, NumPy or IDX arrays, or folders of images.\n"
        "It takes 10 epochs, a batch of 100 and a learning rate of 0.001 unless told otherwise.\n"
        "Up to 10,000 rows get a batch of 32 and 30 epochs or more. The layers suit the data.";
    recipe->example = "keel train mlp --data penguins.csv --target species --out runs/penguins";
    recipe->flags = flags;
    recipe->user = &state;
    recipe->build = build;
}
