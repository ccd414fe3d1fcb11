/* The batches of an ensemble whose networks each hold out a fold of their own.
 *
 * The rows stand in a ring, by fold. A network trains on the ring from the end of its fold round to
 * its start, so one list serves all, and no two networks get the same batch. */
#include "recipes/table.h"

#include <sys/param.h>

enum {
    FEWEST_FOLDS = 10,
    MOST_FOLDS = 1000,
    /* More held-out rows than this would tell the best weights no better. */
    ENOUGH_HELD_OUT = 50000,
    SCORED_BATCH = 256
};

int64_t keel_count_table_folds(int64_t rows, int64_t networks) {
    return MIN(MAX(MAX(networks, FEWEST_FOLDS), networks * rows / ENOUGH_HELD_OUT), MOST_FOLDS);
}

static int64_t fold_size(const keel_table_folds *folds, int64_t network) {
    return folds->count > 0 ? folds->starts[network + 1] - folds->starts[network] : 0;
}

/* A network whose fold is larger than another's comes round to its first rows again. */
static int64_t trained_row(const keel_table_folds *folds, int64_t network, int64_t position) {
    int64_t rows = keel_size(folds->rows, 0), others = rows - fold_size(folds, network),
            first =
                folds->count > 0 ? folds->starts[network + 1] : network * rows / folds->networks;
    return folds->order[(first + position % (others > 0 ? others : rows)) % rows];
}

static keel_tensor *new_list(keel_context *context, int64_t count, int64_t **items) {
    keel_tensor *list = keel_zeros(context, KEEL_I64, KEEL_SHAPE(count));
    *items = (int64_t *)keel_data(list);
    return list;
}

static keel_tensor *by_network(keel_tensor *rows, keel_tensor *chosen, int64_t count) {
    return keel_reshape(keel_index_select(rows, 0, chosen),
                        KEEL_SHAPE(count, -1, keel_size(rows, 1)));
}

static void fetch_trained(keel_context *context, int64_t count, const int64_t *positions,
                          int64_t epoch, keel_tensor **batch, void *user) {
    const keel_table_folds *folds = user;
    int64_t *rows, networks = folds->networks;
    keel_tensor *chosen = new_list(context, count * networks, &rows);
    for (int64_t i = 0; rows && i < count; i++)
        for (int64_t network = 0; network < networks; network++)
            *rows++ = trained_row(folds, network, positions[i]);
    batch[0] = by_network(folds->rows, chosen, count);
    batch[1] =
        keel_reshape(keel_index_select(folds->targets, 0, chosen), KEEL_SHAPE(count, networks));
}

static void fetch_held_out(keel_context *context, int64_t count, const int64_t *positions,
                           int64_t epoch, keel_tensor **batch, void *user) {
    const keel_table_folds *folds = user;
    int64_t *rows, *places, networks = folds->networks, counted = 0;
    keel_tensor *chosen = new_list(context, count * networks, &rows),
                *listed = new_list(context, count * networks, &places);
    for (int64_t place = 0; rows && places && place < count * networks; place++) {
        int64_t network = place % networks, position = positions[place / networks];
        if (position < fold_size(folds, network)) {
            rows[place] = folds->order[folds->starts[network] + position];
            places[counted++] = place;
        }
    }
    batch[0] = by_network(folds->rows, chosen, count);
    batch[2] = keel_slice(listed, 0, 0, counted, 1);
    batch[1] = keel_index_select(folds->targets, 0, keel_index_select(chosen, 0, batch[2]));
}

static void fetch_valid(keel_context *context, int64_t count, const int64_t *positions,
                        int64_t epoch, keel_tensor **batch, void *user) {
    const keel_table_folds *folds = user;
    keel_tensor *chosen = keel_from_data(context, positions, KEEL_I64, KEEL_SHAPE(count));
    batch[0] = by_network(folds->valid_rows, chosen, count);
    batch[1] = keel_index_select(folds->valid_targets, 0, chosen);
    batch[2] = keel_arange(context, 0, count, 1, KEEL_I64);
}

/* As views, with no copy. */
static void take_split(const keel_training *training, keel_dataset *data, keel_data_split split,
                       keel_tensor **rows, keel_tensor **targets) {
    keel_loader_options options = keel_batch_options(training);
    options.batch_size = keel_dataset_describe(data)->rows[split];
    options.shuffle = false;
    keel_tensor *whole[2] = {0};
    keel_loader_next(keel_dataset_loader(data, split, &options), whole);
    *rows = keel_retain(whole[0]);
    *targets = keel_retain(whole[1]);
}

static void line_up(const keel_training *training, keel_dataset *data, keel_table_folds *folds) {
    keel_context *context = training->context;
    int64_t rows = keel_size(folds->rows, 0), *starts;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *order = keel_permutation(context, rows, (uint64_t)training->seed);
    if (folds->count > 0) {
        keel_tensor *own = keel_index_select(keel_dataset_folds(data, folds->count), 0, order);
        order = keel_index_select(order, 0, keel_argsort(own, 0, false));
        const int64_t *fold_of = keel_data(own);
        keel_retain(new_list(context, folds->count + 1, &starts));
        for (int64_t row = 0; starts && row < rows; row++)
            starts[fold_of[row] + 1]++;
        for (int64_t fold = 0; starts && fold < folds->count; fold++)
            starts[fold + 1] += starts[fold];
        folds->starts = starts;
    }
    folds->order = keel_data(keel_retain(order));
    keel_scope_end(scope);
}

static void make_loaders(keel_training *training, keel_dataset *data, keel_table_folds *folds) {
    keel_context *context = training->context;
    int64_t least = INT64_MAX, most = 0;
    for (int64_t network = 0; network < folds->networks; network++) {
        least = MIN(least, fold_size(folds, network));
        most = MAX(most, fold_size(folds, network));
    }
    int64_t trained = MAX(keel_size(folds->rows, 0) - least, 1);
    keel_loader_options options = keel_batch_options(training);
    /* A step on a few rows would be as long as any, and mostly noise. */
    options.drop_last = trained > training->batch;
    training->train_data =
        keel_loader_from(context, trained, 2, fetch_trained, NULL, folds, &options);
    options.batch_size = SCORED_BATCH;
    options.shuffle = options.drop_last = false;
    training->valid_data = keel_packed_loader_from(
        context, folds->valid_rows ? keel_size(folds->valid_rows, 0) : most, 3,
        folds->valid_rows ? fetch_valid : fetch_held_out, NULL, NULL, folds, &options);
    training->test_data = keel_dataset_loader(data, KEEL_SPLIT_TEST, &options);
}

bool keel_deal_table(keel_training *training, keel_dataset *data, int64_t networks,
                     keel_table_folds *folds) {
    const keel_dataset_info *info = keel_dataset_describe(data);
    const char *device = keel_set_default_device(training->context, "cpu");
    *folds = (keel_table_folds){.networks = networks};
    take_split(training, data, KEEL_SPLIT_TRAIN, &folds->rows, &folds->targets);
    if (training->valid)
        take_split(training, data, KEEL_SPLIT_VALID, &folds->valid_rows, &folds->valid_targets);
    else if (info)
        folds->count = keel_count_table_folds(info->rows[KEEL_SPLIT_TRAIN], networks);
    line_up(training, data, folds);
    keel_set_default_device(training->context, device);
    if (keel_ok(training->context))
        make_loaders(training, data, folds);
    return keel_ok(training->context);
}
