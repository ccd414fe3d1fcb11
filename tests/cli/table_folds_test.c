/* Which rows each network of a table's ensemble trains on, and which it holds out. */
#include "recipes/table.h"
#include "support/features.h"

enum {
    MOST_ROWS = 103,
    MOST_NETWORKS = 12
};

typedef int visits[MOST_NETWORKS][MOST_ROWS];

/* A row's target is its position and a half, and its one feature rises with that. */
static void count_visits(keel_loader *loader, const keel_table_folds *folds, visits seen) {
    for (keel_tensor *batch[3] = {0}; keel_loader_next(loader, batch);) {
        double *targets = values_of(batch[1]), *inputs = values_of(batch[0]),
               *places = batch[2] ? values_of(batch[2]) : NULL;
        for (int64_t i = 0; i < keel_numel(batch[1]); i++) {
            int64_t place = places ? (int64_t)places[i] : i, row = (int64_t)targets[i];
            assert_close(inputs[place * keel_size(batch[0], 2)], value_at(folds->rows, row, 0), 0);
            seen[place % folds->networks][row]++;
        }
        free(targets);
        free(inputs);
        free(places);
    }
}

static void check_deal(int rows, int64_t networks, int64_t batch) {
    FILE *file = begin_table("x,y");
    for (int row = 0; row < rows; row++)
        fprintf(file, "%d.25,%d.5\n", row * 3 + row % 2, row);
    fclose(file);
    keel_dataset_options options = defaults();
    options.task = KEEL_TASK_REGRESS;
    keel_dataset *data = open_with(options);
    keel_training training = {.context = context, .batch = batch, .seed = rows};
    keel_table_folds folds;
    assert_true(keel_deal_table(&training, data, networks, &folds));
    visits trained = {0}, held_out = {0};
    count_visits(training.train_data, &folds, trained);
    count_visits(training.valid_data, &folds, held_out);
    const int64_t *fold_of = keel_data(keel_dataset_folds(data, folds.count));
    for (int64_t network = 0; network < networks; network++) {
        for (int row = 0; row < rows; row++) {
            assert_int_equal(held_out[network][row], fold_of[row] == network);
            assert_int_equal(trained[network][row] > 0, fold_of[row] != network);
        }
    }
}

/* The batches leave no rows over, which an epoch would drop. */
static void a_network_holds_out_its_fold_and_trains_on_all_the_rest(void **state) {
    check_deal(MOST_ROWS, 10, 31);
    check_deal(MOST_ROWS, 2, 200);
    check_deal(40, MOST_NETWORKS, 1);
    check_deal(7, 10, 32);
    check_deal(30, 1, 9);
}

static void many_rows_have_more_folds_than_networks(void **state) {
    assert_int_equal(keel_count_table_folds(200, 2), 10);
    assert_int_equal(keel_count_table_folds(200, 30), 30);
    assert_in_range(keel_count_table_folds(10000000, 2), 100, 1000);
}

RUN_TESTS(TEST(a_network_holds_out_its_fold_and_trains_on_all_the_rest),
          TEST(many_rows_have_more_folds_than_networks))
