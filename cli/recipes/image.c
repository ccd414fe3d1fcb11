/* A class or a number for a picture, from a pretrained encoder. */
#include "encoding_flag.h"
#include "recipes/table_flags.h"
#include "recipes/transfer.h"

#include <keel/pictures.h>

#define USUAL_MODEL "microsoft/resnet-50"

typedef struct image {
    keel_transfer transfer;
    int64_t side, augmentation;
    keel_dataset_options data;
} image;

#define FIELD(name) offsetof(image, name)

static const keel_flag flags[] = {
    KEEL_TRANSFER_FLAGS("a run, a folder, or a name on the hub; default " USUAL_MODEL),
    {"--image-size", "PIXELS", KEEL_FLAG_COUNT, FIELD(side),
     "the side that pictures are brought to; default: the model's"},
    {"--augment", "both|crop|flip|none", KEEL_FLAG_CHOICE, FIELD(augmentation),
     "random changes to the pictures in tuning; default both"},
    {"--paths", "COLUMN", KEEL_FLAG_TEXT, FIELD(data.paths),
     "of a table; default: the one that names pictures"},
    {"--target", "COLUMN", KEEL_FLAG_TEXT, FIELD(data.target),
     "a name, or a number from 1; default: the one with labels"},
    {"--ignore", "A,B", KEEL_FLAG_TEXT, FIELD(data.ignore), "columns that are neither of those"},
    KEEL_TABLE_FLAGS(FIELD(data)),
    KEEL_ENCODING_FLAG(FIELD(data.encoding)),
    {0},
};

/* By the choices of --augment. */
static const int64_t augments[] = {KEEL_AUGMENT_CROP | KEEL_AUGMENT_FLIP, KEEL_AUGMENT_CROP,
                                   KEEL_AUGMENT_FLIP, 0};

static keel_items items(keel_training *training, keel_tensor *const *batch) {
    const image *self = training->user;
    return (keel_items){.features = keel_encoder_features(self->transfer.encoder, batch, NULL),
                        .targets = batch[1]};
}

static keel_encoder *open_model(keel_training *training, const keel_dataset_info *data) {
    const image *self = training->user;
    keel_encoder_options options;
    keel_encoder_options_init(&options, sizeof options);
    options.picture_size = self->side;
    keel_head_options head = keel_head_for_data(data);
    return keel_open_base(training, USUAL_MODEL, true, options, &head);
}

static void build(keel_training *training) {
    image *self = training->user;
    keel_dataset *data =
        keel_check_transfer_flags(training) ? keel_open_training_data(training, self->data) : NULL;
    const keel_dataset_info *info = keel_dataset_describe(data);
    const keel_encoder_info *model =
        info ? keel_encoder_describe(open_model(training, info)) : NULL;
    if (!model || !keel_dataset_prepare_pictures(data, model->picture_rules, -1))
        return;
    keel_use_dataset(training, data);
    keel_transfer_task task = {.items = items, .plain_data = training->train_data};
    keel_loader_options batches = keel_batch_options(training);
    training->train_data =
        keel_dataset_augmented_loader(data, augments[self->augmentation], &batches);
    keel_transfer_learn(training, data, &task);
    keel_dataset_free(data);
}

void keel_image_recipe(keel_recipe *recipe) {
    static image state = {.transfer = KEEL_TRANSFER_DEFAULTS};
    keel_dataset_options_init(&state.data, sizeof state.data);
    state.data.kind = KEEL_DATA_PICTURES;
    recipe->name = "image";
    recipe->summary =
        "A class or a number for a picture, from a pretrained model.\n"
        "The data is a folder of pictures for each class, or a table of paths and labels.\n"
        "It fits a head first, and then tunes the whole model where the data and the time allow.";
    recipe->example = "keel train image --data photos --out runs/photos";
    recipe->batch = 32;
    recipe->flags = flags;
    recipe->user = &state;
    recipe->build = build;
}
