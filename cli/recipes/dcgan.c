/* A generator and a discriminator that train against each other, each with its own Adam. */
#include "recipes/recipes.h"
#include "recipes/sheet.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    NOISE = 64,
    SAMPLES_ON_SHEET = 64,
    FEWEST_STEPS = 2000,
    MOST_EPOCHS = 500
};

typedef struct dcgan {
    keel_dataset_options data;
    int64_t channels;
    const keel_dataset_info *images;
    const keel_predictor_info *gan;
} dcgan;

static const keel_flag flags[] = {
    {"--image-size", "PIXELS", KEEL_FLAG_COUNT, offsetof(dcgan, data.image_size),
     "the side that images are brought to"},
    {"--channels", "N", KEEL_FLAG_COUNT, offsetof(dcgan, channels),
     "of the narrowest layers; default 32"},
    {0},
};

static keel_tensor *forge(keel_module *gan, keel_tensor *like) {
    return keel_forward(gan, keel_normal(keel_module_context(gan), 0, 1, KEEL_F32,
                                         KEEL_SHAPE(keel_size(like, 0), NOISE)));
}

static keel_tensor *judge(keel_module *gan, keel_tensor *images, double verdict) {
    keel_tensor *logits = keel_forward(keel_find_module(gan, "discriminator"), images);
    return keel_binary_cross_entropy(logits, keel_full(keel_module_context(gan), verdict, KEEL_F32,
                                                       keel_rank(logits), keel_sizes(logits)));
}

static keel_tensor *generator_loss(keel_trainer *trainer, keel_module *gan,
                                   keel_tensor *const *batch, void *user) {
    return judge(gan, forge(gan, batch[0]), 1);
}

/* From -1 to 1, as the generator draws them. A range that an f32 would blur is scaled in f64. */
static keel_tensor *scale(const keel_dataset_info *range, keel_tensor *images) {
    double centre = (range->least + range->most) / 2, reach = (range->most - range->least) / 2;
    bool suits_f32 = fabs(centre) <= 0x1p11 * reach && reach >= 0x1p-80 && reach <= 0x1p100;
    keel_tensor *values = keel_cast(images, suits_f32 ? KEEL_F32 : KEEL_F64);
    return keel_cast(keel_div_scalar(keel_add_scalar(values, -centre), reach), KEEL_F32);
}

/* A verdict of 0.9 for real images keeps the discriminator from growing too sure. */
static keel_tensor *discriminator_loss(keel_trainer *trainer, keel_module *gan,
                                       keel_tensor *const *batch, void *user) {
    keel_tensor *real = scale(((const dcgan *)user)->images, batch[0]);
    keel_tensor *on_real = judge(gan, real, 0.9);
    return keel_add(on_real, judge(gan, keel_detach(forge(gan, real)), 0));
}

static keel_optimizer *adam_for(const keel_training *training, keel_module *gan,
                                const char *player) {
    keel_adam_options options;
    keel_adam_options_init(&options, sizeof options);
    options.learning_rate = training->learning_rate;
    options.beta1 = 0.5;
    keel_optimizer *optimizer = keel_adam(keel_find_module(gan, player), &options);
    keel_schedule_cosine(optimizer, keel_total_steps(training), 0.1);
    return optimizer;
}

static void draw_sheet(keel_training *training) {
    const keel_progress *progress = keel_trainer_progress(training->trainer);
    char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "%s/samples", training->folder);
    if (mkdir(path, 0777) != 0 && errno != EEXIST)
        keel_set_errorf(training->context, KEEL_ERROR_FILE, "%s: cannot make the folder: %s", path,
                        strerror(errno));
    snprintf(path, sizeof path, "%s/samples/epoch-%03" PRId64 ".png", training->folder,
             progress->epoch);
    keel_scope scope = keel_scope_begin(training->context);
    keel_tensor *sheet = keel_write_samples(((const dcgan *)training->user)->gan, SAMPLES_ON_SHEET,
                                            (uint64_t)training->seed, path);
    keel_events_image(training->events, "samples", progress->step, sheet);
    keel_scope_end(scope);
}

/* Three epochs of a few thousand images would leave the generator drawing noise. */
static void suit_small_set(keel_training *training) {
    double epochs = ceil(FEWEST_STEPS / (double)keel_loader_batch_count(training->train_data));
    if (!keel_flag_settled(training, "--epochs") && epochs > (double)training->epochs)
        training->epochs = (int64_t)fmin(epochs, MOST_EPOCHS);
}

static void build(keel_training *training) {
    dcgan *self = training->user;
    keel_dataset *data = keel_open_training_data(training, self->data);
    self->images = keel_dataset_describe(data);
    if (!self->images)
        return;
    keel_use_dataset(training, data);
    suit_small_set(training);
    const int64_t *shape = self->images->shape;
    self->gan = keel_predictor_describe(keel_build_model(
        training, data,
        json_pack("{ss sI sI sI sI si}", "architecture", "dcgan", "height", (json_int_t)shape[0],
                  "width", (json_int_t)shape[1], "colours", (json_int_t)shape[2], "channels",
                  (json_int_t)self->channels, "noise", NOISE)));
    if (!self->gan)
        return;
    keel_module *gan = self->gan->module;
    training->trainer =
        keel_trainer_new(gan, adam_for(training, gan, "generator"), generator_loss, self);
    keel_trainer_add_optimizer(training->trainer, "discriminator",
                               adam_for(training, gan, "discriminator"), discriminator_loss, self);
    training->after_evaluation = draw_sheet;
    training->keeps_last = true; /* Neither loss falls as the images improve. */
}

void keel_dcgan_recipe(keel_recipe *recipe) {
    static dcgan state = {.channels = 32};
    keel_dataset_options_init(&state.data, sizeof state.data);
    state.data.kind = KEEL_DATA_UNLABELLED_IMAGES;
    recipe->name = "dcgan";
    recipe->summary =
        "A generative adversarial network that learns to draw images like those it is given.\n"
        "It takes 3 epochs, a batch of 64 and a learning rate of 0.0005 unless told otherwise.\n"
        "A smaller set gets the epochs of 2,000 steps, up to 500. It draws samples after each.";
    recipe->example =
        "keel train dcgan --data /usr/share/datasets/fashion-mnist --out runs/clothes";
    recipe->epochs = 3;
    recipe->batch = 64;
    recipe->learning_rate = 5e-4;
    recipe->flags = flags;
    recipe->user = &state;
    recipe->build = build;
}
