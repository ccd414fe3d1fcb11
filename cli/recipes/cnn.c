/* A convolutional network on standardised pictures, with AdamW and cosine decay. */
#include "base/integer.h"
#include "data/messages.h"
#include "recipes/recipes.h"
#include "recipes/supervised.h"

enum {
    LARGEST_LAST_SIDE = 8
};

typedef struct cnn {
    keel_supervised task; /* first, so that a pointer to it leads here */
    keel_number_list channels;
    keel_data_settings data;
    int64_t shift;
    bool flip, channels_first;
} cnn;

#define FIELD(name) offsetof(cnn, name)

static const keel_flag flags[] = {
    {"--channels", "N,N", KEEL_FLAG_COUNTS, FIELD(channels),
     "of each block; default 32,64, and more for large pictures"},
    {"--image-size", "PIXELS", KEEL_FLAG_COUNT, FIELD(data.image_size),
     "the side that pictures are brought to"},
    {"--flip", NULL, KEEL_FLAG_SWITCH, FIELD(flip),
     "mirror half the training pictures, left to right"},
    {"--shift", "PIXELS", KEEL_FLAG_WHOLE, FIELD(shift),
     "move each training picture by up to this, both ways"},
    {"--task", KEEL_TASK_CHOICES, KEEL_FLAG_CHOICE, FIELD(data.task),
     "default: as the target suggests"},
    {0},
};

static json_t *describe_model(const keel_labelled *labelled) {
    cnn *self = labelled->training->user;
    const json_t *sizes = keel_described(labelled->description, "inputs", "shape");
    size_t rank = json_array_size(sizes);
    if (rank < 2 || rank > 3)
        (void)KEEL_BAD_DATA(
            labelled->memory,
            "%s: is not pictures, which are [rows, height, width] with or without an axis of "
            "channels; the mlp recipe takes tables and flat rows",
            labelled->training->data);
    int64_t shape[3];
    for (size_t axis = 0; axis < 3; axis++)
        shape[axis] = json_integer_value(json_array_get(sizes, axis));
    self->channels_first = rank == 3 && keel_has_channels_first(shape);
    int64_t side = keel_larger(shape[self->channels_first], shape[self->channels_first + 1]);
    keel_number_list *channels = &self->channels;
    if (channels->count == 0)
        for (int block = 0; block < 2 || side >> block > LARGEST_LAST_SIDE; block++)
            channels->values[channels->count++] = 32 << keel_smaller(block, 3);
    json_t *widths = json_array();
    for (int64_t i = 0; i < channels->count; i++)
        json_array_append_new(widths, json_integer(channels->values[i]));
    return json_pack("{ss so si sf sb}", "architecture", "cnn", "channels", widths, "hidden", 128,
                     "dropout", 0.3, "channels_first", self->channels_first);
}

/* Each picture reads its pixels along the axis from places of its own. The edge repeats. */
static keel_tensor *move_along(keel_tensor *pictures, int axis, int64_t shift, bool flips) {
    keel_context *context = keel_tensor_context(pictures);
    int rank = keel_rank(pictures);
    int64_t size = keel_size(pictures, axis), each[] = {keel_size(pictures, 0), 1, 1, 1},
            along[] = {1, 1, 1, 1};
    along[axis] = size;
    keel_tensor *places = keel_reshape(keel_arange(context, 0, size, 1, KEEL_I64), rank, along),
                *last = keel_integer(context, size - 1);
    if (flips)
        places =
            keel_where(keel_bernoulli(context, 0.5, rank, each), keel_sub(last, places), places);
    shift = keel_smaller(shift, size);
    places = keel_add(places, keel_randint(context, -shift, shift + 1, rank, each));
    return keel_gather(
        pictures, axis,
        keel_expand(keel_minimum(keel_maximum(places, keel_integer(context, 0)), last), rank,
                    keel_sizes(pictures)));
}

static keel_tensor *augment(const keel_supervised *task, keel_tensor *pictures) {
    const cnn *self = (const cnn *)task;
    return move_along(move_along(pictures, 1 + self->channels_first, self->shift, false),
                      2 + self->channels_first, self->shift, self->flip);
}

static void build(keel_training *training) {
    cnn *self = training->user;
    keel_labelled labelled;
    if (keel_load_labelled(training, &self->data, describe_model, &labelled)) {
        keel_suit_small_set(training, keel_loader_row_count(labelled.data));
        keel_use_labelled(&labelled);
        self->task.augment = self->flip || self->shift > 0 ? augment : NULL;
        keel_train_supervised(
            &labelled,
            keel_usual_optimizer(training, keel_predictor_describe(labelled.predictor)->module),
            &self->task);
    }
    json_decref(labelled.description);
}

void keel_cnn_recipe(keel_recipe *recipe) {
    static cnn state;
    recipe->name = "cnn";
    recipe->summary =
        "A convolutional network for NumPy or IDX arrays of pictures, or folders of them.\n"
        "It takes 8 epochs, a batch of 64 and a rate of 0.002 unless told otherwise. Up to\n"
        "10,000 pictures get a batch of 32 and 30 epochs or more.";
    recipe->example = "keel train cnn --data /usr/share/datasets/fashion-mnist --epochs 1";
    recipe->epochs = 8;
    recipe->batch = 64;
    recipe->learning_rate = 2e-3;
    recipe->flags = flags;
    recipe->user = &state;
    recipe->build = build;
}
