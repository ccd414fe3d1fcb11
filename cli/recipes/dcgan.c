/* A generator and a discriminator that train against each other, each with its own Adam. */
#include "base/integer.h"
#include "base/number.h"
#include "features/scale.h"
#include "os/path.h"
#include "recipes/recipes.h"
#include "recipes/sheet.h"

#include <errno.h>
#include <inttypes.h>

enum {
    NOISE = 64,
    SAMPLES_ON_SHEET = 64,
    FEWEST_STEPS = 2000,
    MOST_EPOCHS = 500
};

typedef struct dcgan {
    keel_dataset_options data;
    int64_t channels;
    const keel_dataset_info *pictures;
    const keel_predictor_info *gan;
} dcgan;

static const keel_flag flags[] = {
    {"--image-size", "PIXELS", KEEL_FLAG_COUNT, offsetof(dcgan, data.image_size),
     "the side that pictures are brought to"},
    {"--channels", "N", KEEL_FLAG_COUNT, offsetof(dcgan, channels),
     "of the narrowest layers; default 32"},
    {0},
};

static keel_tensor *forge(keel_module *gan, keel_tensor *like) {
    return keel_forward(gan, keel_normal(keel_module_context(gan), 0, 1, KEEL_F32,
                                         KEEL_SHAPE(keel_size(like, 0), NOISE)));
}

static keel_tensor *judge(keel_module *gan, keel_tensor *pictures, double verdict) {
    keel_tensor *logits = keel_forward(keel_find_module(gan, "discriminator"), pictures);
    return keel_binary_cross_entropy(logits, keel_full(keel_module_context(gan), verdict, KEEL_F32,
                                                       keel_rank(logits), keel_sizes(logits)));
}

static keel_tensor *generator_loss(keel_trainer *trainer, keel_module *gan,
                                   keel_tensor *const *batch, void *user) {
    return judge(gan, forge(gan, batch[0]), 1);
}

/* A verdict of 0.9 for real pictures keeps the discriminator from growing too sure. */
static keel_tensor *discriminator_loss(keel_trainer *trainer, keel_module *gan,
                                       keel_tensor *const *batch, void *user) {
    const keel_dataset_info *range = ((const dcgan *)user)->pictures;
    double centre = (range->least + range->most) / 2, reach = (range->most - range->least) / 2;
    keel_dtype dtype = keel_f32_can_scale(centre, reach) ? KEEL_F32 : KEEL_F64;
    keel_tensor *real = keel_cast(
        keel_div_scalar(keel_add_scalar(keel_cast(batch[0], dtype), -centre), reach), KEEL_F32);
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
    char name[48];
    keel_format(name, sizeof name, "epoch-%03" PRId64 ".png",
                keel_trainer_progress(training->trainer)->epoch);
    keel_path folder = keel_join_path(training->folder, "samples");
    if (!keel_make_folders(folder.text))
        keel_error_set_system(keel_context_memory(training->context)->error, folder.text,
                              "make the folder", errno);
    keel_scope scope = keel_scope_begin(training->context);
    keel_tensor *sheet = keel_write_samples(((const dcgan *)training->user)->gan, SAMPLES_ON_SHEET,
                                            (uint64_t)training->seed, KEEL_PATH(folder.text, name));
    keel_events_image(training->events, "samples", keel_trainer_progress(training->trainer)->step,
                      sheet);
    keel_scope_end(scope);
}

/* Three epochs of a few thousand pictures would leave the generator drawing noise. */
static void suit_small_set(keel_training *training) {
    int64_t batches = keel_larger(keel_loader_batch_count(training->train_data), 1);
    if (!keel_flag_settled(training, "--epochs"))
        training->epochs = keel_larger(
            training->epochs, keel_smaller(keel_divide_up(FEWEST_STEPS, batches), MOST_EPOCHS));
}

static void build(keel_training *training) {
    dcgan *self = training->user;
    keel_dataset *data = keel_open_training_data(training, self->data);
    self->pictures = keel_dataset_describe(data);
    if (!self->pictures)
        return;
    keel_use_dataset(training, data);
    suit_small_set(training);
    const int64_t *shape = self->pictures->shape;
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
    training->keeps_last = true; /* Neither loss falls as the pictures improve. */
}

void keel_dcgan_recipe(keel_recipe *recipe) {
    static dcgan state = {.channels = 32};
    keel_dataset_options_init(&state.data, sizeof state.data);
    state.data.kind = KEEL_DATA_UNLABELLED_IMAGES;
    recipe->name = "dcgan";
    recipe->summary =
        "A generative adversarial network that learns to draw pictures like those it is given.\n"
        "It takes 3 epochs, a batch of 64 and a rate of 0.0005 unless told otherwise. A smaller\n"
        "set gets the epochs of 2,000 steps, up to 500. It draws a sheet of samples after each.";
    recipe->example =
        "keel train dcgan --data /usr/share/datasets/fashion-mnist --out runs/clothes";
    recipe->epochs = 3;
    recipe->batch = 64;
    recipe->learning_rate = 5e-4;
    recipe->flags = flags;
    recipe->user = &state;
    recipe->build = build;
}
