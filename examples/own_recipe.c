/* A model of your own with all that `keel train` has: flags, progress, checkpoints and --resume.
 *
 * A small recurrent network learns to continue runs such as 3 5 7 9, counted modulo 12.
 *
 *     own_recipe --out runs/counting --width 48 */
#include <keel/app.h>

#include <math.h>

enum {
    SYMBOLS = 12,
    LONGEST = 8,
    ROWS = 600,
    IGNORED = -100
};

typedef struct counting {
    int64_t width;
    keel_module *embedding, *cell, *dropout;
} counting;

/* The data source. Runs differ in length, so the ends of the targets do not count. */
static void fetch(keel_context *context, int64_t count, const int64_t *rows, int64_t epoch,
                  keel_tensor **batch, void *user) {
    for (int tensor = 0; tensor < 2; tensor++)
        batch[tensor] = keel_zeros(context, KEEL_I64, KEEL_SHAPE(count, LONGEST));
    for (int64_t i = 0; i < count; i++) {
        int64_t stride = 1 + rows[i] / SYMBOLS % 3, length = 4 + rows[i] % 5, values[2][LONGEST];
        for (int64_t t = 0; t < LONGEST; t++) {
            values[0][t] = (rows[i] + t * stride) % SYMBOLS;
            values[1][t] = t > 0 && t < length ? (values[0][t] + stride) % SYMBOLS : IGNORED;
        }
        for (int tensor = 0; tensor < 2; tensor++)
            keel_assign(keel_select(batch[tensor], 0, i),
                        keel_from_data(context, values[tensor], KEEL_I64, KEEL_SHAPE(LONGEST)));
    }
}

/* The step: it returns the mean loss, and reports what that mean is over and any metrics. */
static keel_tensor *loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                         void *user) {
    const counting *net = user;
    keel_tensor *symbols = keel_forward(net->embedding, batch[0]), *states[LONGEST];
    for (int t = 0; t < LONGEST; t++) {
        keel_tensor *now = keel_select(symbols, 1, t);
        keel_tensor *both[] = {now, t > 0 ? states[t - 1] : keel_zeros_like(now)};
        states[t] = keel_tanh(keel_forward(net->cell, keel_concat(2, both, 1)));
    }
    keel_tensor *logits =
        keel_apply_linear(keel_forward(net->dropout, keel_stack(LONGEST, states, 1)),
                          keel_find_tensor(model, "embedding.weight"), NULL);
    keel_tensor *counts = keel_ne(batch[1], keel_full_like(batch[1], IGNORED));
    keel_tensor *right = keel_eq(keel_argmax(logits, KEEL_AXES(-1), false), batch[1]);
    keel_tensor *count = keel_sum(counts, KEEL_ALL_AXES, false);
    keel_report_count(trainer, count);
    keel_report_metric(trainer, "accuracy", keel_div(keel_sum(right, KEEL_ALL_AXES, false), count));
    return keel_cross_entropy(logits, batch[1]);
}

static double perplexity(const keel_trainer *trainer, void *user) {
    return exp(keel_metric(trainer, "loss"));
}

static void build(keel_training *training) {
    keel_context *context = training->context;
    counting *net = training->user;
    keel_module *model = keel_module_new(context, NULL, 0);
    net->embedding =
        keel_add_module(model, "embedding", keel_embedding(context, SYMBOLS, net->width));
    net->cell = keel_add_module(model, "cell", keel_linear(context, 2 * net->width, net->width));
    net->dropout = keel_add_module(model, "dropout", keel_dropout(context, 0.1));

    keel_use_data(training, keel_loader_from(context, ROWS, 2, fetch, NULL, NULL, NULL), NULL);
    keel_optimizer *adam = keel_adamw(model, NULL);
    keel_optimizer_set_learning_rate(adam, 0, training->learning_rate);
    keel_schedule_cosine(adam, keel_total_steps(training), 0);
    training->trainer = keel_trainer_new(model, adam, loss, net);
    keel_derive_metric(training->trainer, "perplexity", perplexity, NULL);
}

int main(int argc, char **argv) {
    static const keel_flag flags[] = {
        {"--width", "N", KEEL_FLAG_COUNT, offsetof(counting, width),
         "the size of the state; default 32"},
        {0},
    };
    counting net = {.width = 32};
    keel_recipe recipe;
    keel_recipe_init(&recipe, sizeof recipe);
    recipe.name = "counting";
    recipe.summary = "Learns to continue runs such as 3 5 7 9.";
    recipe.needs_data = false;
    recipe.batch = 32;
    recipe.learning_rate = 0.01;
    recipe.flags = flags;
    recipe.user = &net;
    recipe.build = build;
    return keel_app_main(&recipe, argc, argv);
}
