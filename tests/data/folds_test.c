/* keel_dataset_folds. */
#include "support/files.h"
#include "support/shortage.h"

#include <keel/dataset.h>

enum {
    MOST_ROWS = 3000,
    MOST_FOLDS = 1000
};

/* Of the training split. A row's one input tells which rows are equal. */
typedef struct dealt {
    int64_t rows;
    double inputs[MOST_ROWS], targets[MOST_ROWS], folds[MOST_ROWS];
} dealt;

static dealt given, got;

static keel_dataset *open_given(keel_dtype targets, uint64_t seed) {
    keel_dataset_options options;
    keel_dataset_options_init(&options, sizeof options);
    options.seed = seed;
    return keel_dataset_new(vector_of(KEEL_F64, given.rows, given.inputs),
                            vector_of(targets, given.rows, given.targets), &options);
}

static void deal(keel_dataset *data, int64_t count) {
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = MOST_ROWS;
    options.shuffle = false;
    keel_tensor *batch[2], *folds = keel_dataset_folds(data, count);
    assert_true(keel_loader_next(keel_dataset_loader(data, KEEL_SPLIT_TRAIN, &options), batch));
    got.rows = keel_size(batch[0], 0);
    assert_int_equal(keel_tensor_dtype(folds), KEEL_I64);
    assert_true(keel_read(keel_select(batch[0], 1, 0), got.inputs, KEEL_F64, got.rows) &&
                keel_read(batch[1], got.targets, KEEL_F64, got.rows) &&
                keel_read(folds, got.folds, KEEL_F64, got.rows));
}

/* How far the folds differ in their rows with a target in [least, most]. */
static int64_t spread(int64_t count, double least, double most) {
    int64_t sizes[MOST_FOLDS] = {0}, smallest = MOST_ROWS, largest = 0;
    for (int64_t row = 0; row < got.rows; row++) {
        assert_in_range((int64_t)got.folds[row], 0, count - 1);
        sizes[(int64_t)got.folds[row]] += got.targets[row] >= least && got.targets[row] <= most;
    }
    for (int64_t fold = 0; fold < count; fold++) {
        smallest = sizes[fold] < smallest ? sizes[fold] : smallest;
        largest = sizes[fold] > largest ? sizes[fold] : largest;
    }
    return largest - smallest;
}

static void folds_and_their_classes_differ_by_one_row_at_most(void **state) {
    uint64_t seed = 1;
    for (int trial = 0; trial < 12; trial++) {
        int64_t count = trial == 0 ? MOST_FOLDS : 2 + draw(&seed, 40);
        given.rows = trial == 0 ? 1200 : 12 + draw(&seed, 500);
        for (int64_t row = 0; row < given.rows; row++) {
            given.inputs[row] = draw_real(&seed);
            given.targets[row] = (double)(row < 2 ? row : draw(&seed, 1 + draw(&seed, 6)));
        }
        deal(open_given(KEEL_I64, seed), count);
        assert_in_range(spread(count, 0, INFINITY), 0, 1);
        for (int class = 0; class < 6; class ++)
            assert_in_range(spread(count, class, class), 0, 1);
    }
}

static void each_fold_has_its_share_of_a_skewed_target(void **state) {
    uint64_t seed = 2;
    given.rows = MOST_ROWS;
    for (int64_t row = 0; row < given.rows; row++) {
        given.inputs[row] = draw_real(&seed);
        given.targets[row] = row % 2 ? 0 : 1 / draw_real(&seed);
    }
    deal(open_given(KEEL_F64, 0), 8);
    assert_in_range(spread(8, 0, INFINITY), 0, 1);
    assert_in_range(spread(8, 0, 0), 0, 1);
    for (int least = 1; least < 1000; least *= 2)
        assert_in_range(spread(8, least, INFINITY), 0, 2);
}

static void duplicates_share_a_fold_and_the_others_make_up_for_them(void **state) {
    uint64_t seed = 3;
    given.rows = 900;
    for (int64_t row = 0; row < given.rows; row++) {
        int64_t twin = row % 90 > 85 ? 0 : row % 3 == 2 ? row - 1 : row;
        given.inputs[row] = twin < row ? given.inputs[twin] : draw_real(&seed);
        given.targets[row] = twin < row ? given.targets[twin] : row % 10 == 1;
    }
    keel_tensor *column = vector_of(KEEL_F64, given.rows, given.inputs);
    keel_tensor *wide = keel_mul(keel_reshape(column, KEEL_SHAPE(-1, 1)),
                                 vector_of(KEEL_F64, VALUES(1, 2, 3, 4, 5, 6, 7, 8)));
    deal(keel_dataset_new(wide, vector_of(KEEL_I64, given.rows, given.targets), NULL), 5);
    for (int64_t row = 0; row < got.rows; row++)
        for (int64_t other = 0; other < row; other++)
            assert_true(got.inputs[row] != got.inputs[other] || got.folds[row] == got.folds[other]);
    assert_in_range(spread(5, 0, 1), 0, 3);
    assert_in_range(spread(5, 1, 1), 0, 6);
}

static void a_table_of_a_few_cases_is_split_freely(void **state) {
    char text[2048] = "x,c,y\n";
    for (int row = 0; row < 100; row++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%d,%c,%d.5\n", row % 2,
                 "uv"[row / 2 % 2], row % 4);
    deal(keel_open_dataset(context, write_text("cases.csv", text), NULL), 10);
    assert_in_range(spread(10, 0, INFINITY), 0, 1);
    assert_in_range(spread(10, 3.5, 3.5), 0, 1);
}

static void give_pairs(void) {
    uint64_t seed = 4;
    given.rows = 200;
    for (int64_t row = 0; row < given.rows; row++)
        given.inputs[row] = given.targets[row] = row % 2 ? given.inputs[row - 1] : draw_real(&seed);
}

static void the_seed_alone_chooses_the_folds(void **state) {
    give_pairs();
    keel_dataset *data = open_given(KEEL_F64, 7);
    keel_tensor *folds = keel_dataset_folds(data, 4);
    assert_same(keel_dataset_folds(data, 4), folds, 0);
    assert_same(keel_dataset_folds(open_given(KEEL_F64, 7), 4), folds, 0);
    assert_int_not_equal(digest_tensor(0, keel_dataset_folds(open_given(KEEL_F64, 8), 4)),
                         digest_tensor(0, folds));
}

static void bad_counts_and_text_are_refused(void **state) {
    give_pairs();
    keel_dataset *data = open_given(KEEL_F64, 0);
    assert_fails(keel_dataset_folds(data, 1), KEEL_ERROR_ARGUMENT, "from 2 to 1000");
    assert_fails(keel_dataset_folds(data, 1001), KEEL_ERROR_ARGUMENT, "the count is 1001");
    keel_dataset_options options;
    keel_dataset_options_init(&options, sizeof options);
    options.kind = KEEL_DATA_TEXT;
    data = keel_open_dataset(context, KEEL_SOURCE_FOLDER "/README.md", &options);
    assert_fails(keel_dataset_folds(data, 2), KEEL_ERROR_ARGUMENT, "does not apply");
    assert_null(keel_dataset_folds(NULL, 2));
}

static keel_dataset *starved;
static uint64_t digest;

static void prepare_folds(void) {
    starved = open_given(KEEL_F64, 0);
}

static void attempt_folds(void) {
    keel_tensor *folds = keel_dataset_folds(starved, 8);
    digest = folds ? digest_tensor(0, folds) : 0;
}

static uint64_t digest_of_folds(void) {
    return digest;
}

static void every_refused_allocation_is_survived(void **state) {
    give_pairs();
    refuse_each_request((shortage){.name = "folds",
                                   .prepare = prepare_folds,
                                   .attempt = attempt_folds,
                                   .result = digest_of_folds});
}

RUN_TESTS(TEST(folds_and_their_classes_differ_by_one_row_at_most),
          TEST(each_fold_has_its_share_of_a_skewed_target),
          TEST(duplicates_share_a_fold_and_the_others_make_up_for_them),
          TEST(a_table_of_a_few_cases_is_split_freely), TEST(the_seed_alone_chooses_the_folds),
          TEST(bad_counts_and_text_are_refused),
          cmocka_unit_test(every_refused_allocation_is_survived))
