/* How large a table's model is, and how long it trains. The defaults follow from the counts of the
 * rows and the features, and from no clock, so they are the same on every machine. */
#include "recipes/table.h"

#include <math.h>
#include <sys/param.h>

enum {
    LAYERS = 3,
    MOST_NETWORKS = 10,
    FEWEST_NETWORKS = 2,
    MOST_EPOCHS = 160,
    FEWEST_EPOCHS = 2,
    USUAL_BATCH = 256,
    LARGEST_BATCH = 2048,
    WAVES = 16,
    /* With more numbers than this, each gets fewer waves. */
    MOST_NUMBERS_OF_ALL_WAVES = 200,
    FEWEST_WAVES = 4,
    MOST_TIMED_STEPS = 200,
    FIRST_TIMED_STEPS = 4
};

/* The rules below are powers of the rows over this. */
#define USUAL_ROWS 1e4
#define RATE_FOR_CLASSES 0.05
#define RATE_FOR_VALUES 0.1

/* The seconds that a step's parts take on two cores of a recent processor. */
#define MULTIPLY_ADD 4.5e-11 /* of a weight for a row: forward, and both gradients */
#define HIDDEN_UNIT 1.5e-9
#define INPUT 2.5e-9
#define WAVE 1e-9
#define LOOKUP 2e-8
#define UPDATE 7e-10 /* of a weight */
#define STEP 1.5e-4
/* What evaluating and saving add to the steps. */
#define OVERHEAD 1.1

/* Of one network, roughly. */
typedef struct cost {
    double row, update;
} cost;

typedef struct features {
    double numbers, inputs, lookups, ids, outputs;
} features;

static features count_features(const keel_dataset *data) {
    json_t *described = json_loads(keel_dataset_transforms(data), JSON_ALLOW_NUL, NULL), *value;
    const json_t *own = json_object_get(json_object_get(described, "inputs"), "features");
    features count = {.numbers = json_number_value(json_object_get(own, "numbers")),
                      .outputs = (double)keel_dataset_describe(data)->output_count};
    count.inputs = 4 * count.numbers;
    size_t index;
    json_array_foreach(json_object_get(own, "categories"), index, value) {
        double size = json_number_value(value);
        count.inputs += size == 2 ? 1 : fmin(size, 8);
        count.lookups += size > 9;
        count.ids += size > 9 ? size : 0;
    }
    json_array_foreach(json_object_get(own, "texts"), index, value) {
        count.inputs += 8;
        count.lookups += json_number_value(json_object_get(value, "slots"));
        count.ids += json_number_value(json_object_get(value, "buckets"));
    }
    json_decref(described);
    return count;
}

static cost find_cost(const features *count, const keel_table_size *size) {
    double weights = 0, units = 0, width = count->inputs;
    for (int64_t i = 0; i <= size->hidden.count; i++) {
        double next = i < size->hidden.count ? (double)size->hidden.values[i] : count->outputs;
        weights += width * next;
        units += width = next;
    }
    return (cost){.row = weights * MULTIPLY_ADD + units * HIDDEN_UNIT + count->inputs * INPUT +
                         count->numbers * (double)size->waves * WAVE + count->lookups * LOOKUP,
                  .update = (weights + 8 * count->ids) * UPDATE};
}

static double by_rows(double rows, double usual, double power, double least, double most) {
    return fmin(fmax(usual * pow(rows / USUAL_ROWS, power), least), most);
}

/* To a few digits, since the last ones of pow differ between libraries. */
static double rounded(double value) {
    return round(value * 1e3) / 1e3;
}

/* An epoch has 16 steps or more where the rows allow. A batch grows until the update of large
 * embeddings costs no more than its rows do. */
static int64_t choose_batch(double rows, cost own) {
    int64_t batch = (int64_t)fmin(fmax(16 * ceil(rows / 256), 32), USUAL_BATCH);
    while (batch < LARGEST_BATCH && rows > 100 * (double)batch &&
           (own.update > own.row * (double)batch || rows > 1000 * (double)batch))
        batch *= 2;
    return batch;
}

static double epoch_seconds(double rows, cost own, int64_t networks, int64_t batch) {
    return OVERHEAD * rows *
           ((double)networks * (own.row + own.update / (double)batch) + STEP / (double)batch);
}

/* Few rows are noisy, and gain most from many networks. Many rows have detail, which takes wider
 * networks, faster waves and more steps. */
void keel_plan_table(keel_training *training, const keel_dataset *data, keel_table_size *size) {
    const keel_dataset_info *info = keel_dataset_describe(data);
    double rows = (double)info->rows[KEEL_SPLIT_TRAIN], trained = 0.9 * rows,
           budget = size->seconds > 0 ? size->seconds : by_rows(rows, 15, 0.6, 6, INFINITY);
    features count = count_features(data);
    if (size->hidden.count == 0) {
        int64_t width = 64 * (int64_t)by_rows(rows, 2.2, 0.2, 2, 4);
        size->hidden = (keel_number_list){.count = LAYERS, .values = {width, width, width}};
    }
    size->waves = count.numbers > MOST_NUMBERS_OF_ALL_WAVES ? FEWEST_WAVES : WAVES;
    size->frequency = rounded(by_rows(rows, 0.3, 0.5, 0.1, 0.6));
    cost own = find_cost(&count, size);
    if (!keel_flag_settled(training, "--lr"))
        training->learning_rate = rounded(by_rows(rows, 1, 0.2, 0.6, 1) *
                                          (info->class_count ? RATE_FOR_CLASSES : RATE_FOR_VALUES));
    if (!keel_flag_settled(training, "--batch"))
        training->batch = choose_batch(rows, own);
    if (size->networks == 0) {
        /* A larger budget than the usual one goes to more networks, and a smaller to fewer. */
        double wanted = by_rows(rows, 45, -0.3, FEWEST_EPOCHS, 64);
        size->networks = MOST_NETWORKS;
        while (size->networks > FEWEST_NETWORKS &&
               wanted * epoch_seconds(trained, own, size->networks, training->batch) > budget)
            size->networks--;
    }
    if (!keel_flag_settled(training, "--epochs"))
        training->epochs = (int64_t)fmin(
            fmax(budget / epoch_seconds(trained, own, size->networks, training->batch),
                 FEWEST_EPOCHS),
            MOST_EPOCHS);
}

static bool stop_in_time(keel_trainer *trainer, keel_train_event event,
                         const keel_progress *progress, void *user) {
    return progress->step < FIRST_TIMED_STEPS || progress->seconds < *(const double *)user;
}

void keel_fit_into_seconds(keel_training *training, keel_trainer *trial, double seconds) {
    keel_context *context = training->context;
    double for_timing = fmin(seconds / 20, 1);
    keel_train_options options;
    keel_train_options_init(&options, sizeof options);
    options.steps = MOST_TIMED_STEPS;
    options.hook = stop_in_time;
    options.hook_user = &for_timing;
    keel_trainer_set_recheck(trial, false);
    keel_trainer_set_accumulation(trial, training->accumulate);
    if (!keel_train(trial, training->train_data, &options))
        return;
    double steps = (seconds - keel_trainer_progress(trial)->seconds) /
                   (OVERHEAD * keel_trainer_step_ms(trial) / 1e3),
           batches = (double)keel_loader_batch_count(training->train_data);
    steps = keel_item(keel_broadcast(keel_full(context, fmin(fmax(steps, 1), MOST_EPOCHS * batches),
                                               KEEL_F32, KEEL_SCALAR_SHAPE),
                                     0));
    if (keel_ok(context))
        training->steps = (int64_t)steps;
}
