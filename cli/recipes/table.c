/* An ensemble of small networks for a table, after RealMLP and TabM.
 *
 * Each network holds out a fold of its own, so between them they train on every row. The run's
 * model is a running average of the weights that train, at the epoch where the held-out rows'
 * calibrated loss is lowest. */
#include "recipes/table.h"

#include "encoding_flag.h"
#include "recipes/table_flags.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_NETWORKS = 100
};

/* Shares of the run. Dropout fades, so that a noisy table has its best weights early, and a clean
 * one ends with an exact fit. */
#define WARM_UP 0.1
#define AVERAGED 0.1
#define END_OF_DROPOUT 0.7
#define PATIENCE 0.25

#define DROPOUT 0.15
#define WEIGHT_DECAY 0.02

/* The logits are tried with factors that are so far apart, in their logarithms. */
#define SHARPNESS_STEP 0.25
static const char *const sharpnesses[] = {"_-4", "_-3", "_-2", "_-1", "_0", "_1", "_2"};
enum {
    SHARPNESSES = sizeof sharpnesses / sizeof *sharpnesses,
    UNCHANGED = 4
};

typedef struct table {
    keel_dataset_options data;
    keel_table_size size;
    keel_table_folds folds;
    keel_supervised task; /* its predictor has the averages */
    keel_predictor *trained;
    bool classifies;
    char use_of_rows[128];
} table;

#define FIELD(name) offsetof(table, name)

static const keel_flag flags[] = {
    KEEL_COLUMN_FLAGS(FIELD(data)),
    {"--dates", "A,B", KEEL_FLAG_TEXT, FIELD(data.dates), "columns to take as dates or times"},
    {"--texts", "A,B", KEEL_FLAG_TEXT, FIELD(data.texts), "columns to take as short texts"},
    KEEL_DATE_ORDER_FLAG(FIELD(data)),
    KEEL_TABLE_FLAGS(FIELD(data)),
    KEEL_ENCODING_FLAG(FIELD(data.encoding)),
    {"--seconds", "N", KEEL_FLAG_RATE, FIELD(size.seconds),
     "about how long to take, in place of --epochs"},
    {"--networks", "N", KEEL_FLAG_COUNT, FIELD(size.networks), "how many the ensemble has"},
    {"--hidden", "N,N", KEEL_FLAG_COUNTS, FIELD(size.hidden), "the widths of their hidden layers"},
    {0},
};

static keel_module *module_of(const keel_predictor *predictor) {
    return predictor ? keel_predictor_describe(predictor)->module : NULL;
}

static double sharpness_at(double index) {
    return exp((index - UNCHANGED) * SHARPNESS_STEP);
}

static keel_tensor *train_loss(keel_trainer *trainer, const table *self,
                               keel_tensor *const *batch) {
    keel_tensor *left = keel_relu(keel_rsub_scalar(keel_trainer_fraction(trainer), END_OF_DROPOUT)),
                *outputs = keel_table_outputs(module_of(self->trained), batch[0],
                                              keel_mul_scalar(left, DROPOUT / END_OF_DROPOUT));
    return self->classifies
               ? keel_cross_entropy(outputs, batch[1])
               : keel_mse_loss(outputs, keel_prepare_targets(self->task.predictor,
                                                             keel_unsqueeze(batch[1], 2)));
}

static keel_tensor *valid_loss(keel_trainer *trainer, const table *self,
                               keel_tensor *const *batch) {
    keel_tensor *outputs = keel_table_outputs(keel_trainer_model(trainer), batch[0], NULL);
    if (keel_size(batch[0], 1) == 1)
        outputs = keel_mean(outputs, KEEL_AXES(1), true);
    outputs = keel_index_select(keel_flatten(outputs, 0, 1), 0, batch[2]);
    keel_report_count(trainer, keel_full(keel_tensor_context(outputs), (double)keel_numel(batch[2]),
                                         KEEL_F32, KEEL_SCALAR_SHAPE));
    for (int i = 0; self->classifies && i < SHARPNESSES; i++)
        keel_report_metric(trainer, sharpnesses[i],
                           keel_cross_entropy(keel_mul_scalar(outputs, sharpness_at(i)), batch[1]));
    return keel_score_outputs(trainer, &self->task, outputs, batch[1]);
}

static keel_tensor *find_loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                              void *user) {
    const table *self = user;
    return keel_is_training(model) ? train_loss(trainer, self, batch)
           : keel_rank(batch[0]) == 3
               ? valid_loss(trainer, self, batch)
               : keel_score_outputs(trainer, &self->task, keel_forward(model, batch[0]), batch[1]);
}

/* Temperature scaling, at every validation: the lowest point of a parabola through the logarithms
 * of the three lowest losses. Stopping on the loss that is left lets the networks go on learning
 * after they have begun to be too sure (Berta, Holzmüller, Jordan and Bach, 2025). A test set
 * reports no such losses, and is scored as the model stands. */
static double calibrate(const keel_trainer *trainer, void *user) {
    double losses[SHARPNESSES];
    int best = UNCHANGED;
    for (int i = 0; i < SHARPNESSES; i++)
        losses[i] = keel_metric(trainer, sharpnesses[i]);
    for (int i = 0; i < SHARPNESSES; i++)
        best = losses[i] < losses[best] ? i : best;
    if (!isfinite(losses[best]))
        return keel_metric(trainer, "loss");
    double shift = 0, loss = losses[best];
    if (best > 0 && best < SHARPNESSES - 1 && loss > 0) {
        double before = log(losses[best - 1] / loss), after = log(losses[best + 1] / loss);
        shift = before + after > 0 && isfinite(before + after)
                    ? (before - after) / (2 * (before + after))
                    : 0;
        loss *= shift == 0 ? 1 : exp(-shift * shift * (before + after) / 2);
    }
    keel_tensor *sharpness = keel_find_tensor(keel_trainer_model(trainer), "sharpness");
    keel_scope scope = keel_scope_begin(keel_tensor_context(sharpness));
    keel_assign(sharpness, keel_full_like(sharpness, sharpness_at(best + shift)));
    keel_scope_end(scope);
    return loss;
}

/* The share of the run's learning rate that a parameter gets. A matrix's falls with its inputs. */
static double share_of_rate(const char *name, const keel_tensor *parameter) {
    static const struct {
        const char *start;
        double share;
    } inputs[] = {{"inputs.scale", 2},
                  {"inputs.numbers.", 0.15},
                  {"inputs.large.", 0.04},
                  {"inputs.text", 0.03}};
    for (size_t i = 0; i < sizeof inputs / sizeof *inputs; i++)
        if (strncmp(name, inputs[i].start, strlen(inputs[i].start)) == 0)
            return inputs[i].share;
    return strstr(name, ".bias") ? 0.1 : 1 / sqrt((double)keel_size(parameter, 1));
}

static keel_optimizer *new_optimizer(const keel_training *training, const table *self) {
    keel_module *model = module_of(self->trained);
    keel_adamw_options options;
    keel_adamw_options_init(&options, sizeof options);
    options.learning_rate = training->learning_rate;
    options.beta2 = 0.95;
    keel_optimizer *optimizer = keel_adamw(model, &options);
    for (int64_t i = 0; i < keel_parameter_count(model); i++) {
        const char *name = keel_parameter_name(model, i);
        double share = share_of_rate(name, keel_parameter_at(model, i));
        keel_optimizer_add_group(optimizer, name, share * training->learning_rate,
                                 strstr(name, ".bias")     ? 0
                                 : strstr(name, "inputs.") ? WEIGHT_DECAY
                                                           : WEIGHT_DECAY / share);
    }
    int64_t steps = keel_total_steps(training);
    keel_schedule_warmup(optimizer, (int64_t)(WARM_UP * (double)steps));
    keel_schedule_cosine(optimizer, steps, 0);
    keel_optimizer_keep_average(optimizer, module_of(self->task.predictor), AVERAGED);
    return optimizer;
}

static keel_predictor *new_model(keel_training *training, const table *self,
                                 const keel_dataset *data) {
    const keel_table_size *size = &self->size;
    keel_seed(training->context, (uint64_t)training->seed);
    return keel_build_model(training, data,
                            json_pack("{ss sI so sI sf}", "architecture", "table", "networks",
                                      (json_int_t)size->networks, "hidden",
                                      keel_json_list(&size->hidden), "waves",
                                      (json_int_t)size->waves, "frequency", size->frequency));
}

static void suit_models(keel_context *context, const table *self) {
    keel_module *average = module_of(self->task.predictor);
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *targets = self->folds.targets;
    if (!self->classifies)
        targets = keel_to_device(
            keel_prepare_targets(self->task.predictor, keel_to_device(targets, NULL)), "cpu");
    keel_suit_table_model(average, self->folds.rows, targets);
    keel_dictionary *state = keel_state_dict(average);
    keel_load_state_dict(module_of(self->trained), state, true);
    keel_dictionary_free(state);
    keel_scope_end(scope);
}

static keel_trainer *new_trainer(keel_training *training, table *self, const keel_dataset *data,
                                 keel_optimizer **optimizer) {
    self->task.predictor = new_model(training, self, data);
    self->trained = new_model(training, self, data);
    suit_models(training->context, self);
    *optimizer = new_optimizer(training, self);
    keel_trainer *trainer =
        keel_trainer_new(module_of(self->task.predictor), *optimizer, find_loss, self);
    keel_checkpoint_add_module(keel_trainer_checkpoint(trainer), "trained",
                               module_of(self->trained));
    return trainer;
}

/* Reading the data counts, but leaves training a quarter of the time at least. */
static void use_seconds(keel_training *training, table *self, const keel_dataset *data,
                        double began) {
    keel_optimizer *optimizer;
    keel_trainer *trial = new_trainer(training, self, data, &optimizer);
    double seconds = self->size.seconds;
    keel_fit_into_seconds(training, trial,
                          fmax(seconds - (keel_clock_seconds() - began), seconds / 4));
    keel_trainer_free(trial);
    keel_optimizer_free(optimizer);
    keel_predictor_free(self->trained);
    keel_predictor_free(self->task.predictor);
}

static void check_flags(keel_training *training, const table *self) {
    if (keel_flag_given(training, "--seconds") && self->size.seconds == 0)
        keel_refuse_flags(training, "--seconds must be more than 0");
    if (self->size.seconds > 0 && !training->resumed && keel_flag_settled(training, "--epochs"))
        keel_refuse_flags(training, "--seconds takes the place of --epochs and --steps");
    if (self->size.networks > MOST_NETWORKS)
        keel_refuse_flags(training, "--networks takes up to 100");
}

/* A loader's row is one for each network, so its count is not the table's. */
static void note_plan(keel_training *training, table *self) {
    const keel_table_folds *folds = &self->folds;
    if (folds->count == 0 || folds->networks == 1) {
        keel_note(training->context, "the model is %" PRId64 " network%s", folds->networks,
                  folds->networks == 1 ? "" : "s");
        return;
    }
    keel_note(training->context,
              "the model is %" PRId64 " networks; each holds out a different 1 row in %" PRId64
              ", and trains on the rest",
              folds->networks, folds->count);
    snprintf(self->use_of_rows, sizeof self->use_of_rows,
             "%" PRId64 " rows to train on, %" PRId64
             " of them scored by the network that holds them out",
             keel_size(folds->rows, 0), folds->starts[folds->networks]);
    training->use_of_rows = self->use_of_rows;
}

static void build(keel_training *training) {
    table *self = training->user;
    double began = keel_clock_seconds();
    check_flags(training, self);
    keel_dataset *data = keel_open_training_data(training, self->data);
    if (!data)
        return;
    self->classifies = keel_dataset_describe(data)->class_count > 0;
    keel_plan_table(training, data, &self->size);
    if (!keel_deal_table(training, data, self->size.networks, &self->folds))
        return;
    note_plan(training, self);
    if (self->size.seconds > 0 && !keel_flag_settled(training, "--epochs"))
        use_seconds(training, self, data, began);
    /* A run whose length was asked for goes to its end. */
    bool is_asked = keel_flag_given(training, "--epochs") || keel_flag_given(training, "--steps");
    training->patience =
        is_asked ? INT64_MAX : 1 + (int64_t)(PATIENCE * (double)keel_total_steps(training));
    keel_optimizer *optimizer;
    training->trainer = new_trainer(training, self, data, &optimizer);
    keel_ready_scores(training, data, &self->task);
    if (self->classifies)
        keel_derive_metric(training->trainer, "loss", calibrate, self);
}

void keel_table_recipe(keel_recipe *recipe) {
    static table state;
    keel_dataset_options_init(&state.data, sizeof state.data);
    state.data.kind = KEEL_DATA_TABLE;
    state.data.features = true;
    recipe->name = "table";
    recipe->summary =
        "Predicts a column of a table, from its numbers, categories, dates and short texts.\n"
        "It reads CSV, TSV, xlsx and JSON Lines. The model is an ensemble of small networks, "
        "whose\n"
        "size, batch, learning rate and epochs suit the data unless told otherwise.";
    recipe->example = "keel train table --data orders.csv --target returned --out runs/orders";
    recipe->flags = flags;
    recipe->user = &state;
    recipe->build = build;
}
