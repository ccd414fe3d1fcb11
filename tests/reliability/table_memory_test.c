/* A table's model while memory runs out. */
#include "support/shortage.h"
#include "support/table_model.h"

static keel_predictor *predictor;
static keel_tensor *rows, *targets;
static uint64_t found;

static void build(void) {
    keel_seed(context, 1);
    predictor = new_table_model(TABLE_VALUES, TABLE_SIZES(2, "2"));
}

static void prepare(void) {
    build();
    rows = table_rows(30);
    targets = keel_slice(rows, 1, 0, 1, 1);
}

static uint64_t predictions(void) {
    return digest_tensor(0, keel_predict(predictor, table_rows(3)));
}

static void suit(void) {
    keel_suit_table_model(module_of(predictor), rows, targets);
}

static void predict_cells(void) {
    keel_tensor *result =
        keel_predict_rows(predictor, 5, (const char *[]){"x", "flag", "soil", "shop", "note"}, 1,
                          (const char *[]){"1.5", "y", NULL, "c", "red hat"}, NULL);
    found = result ? digest_tensor(0, result) : 0;
}

static uint64_t what_was_found(void) {
    return found;
}

static void it_is_built_suited_and_run_after_a_failure(void **state) {
    refuse_each_request((shortage){"build", NULL, build, NULL, predictions});
    refuse_each_request((shortage){"suit", prepare, suit, NULL, predictions});
    refuse_each_request((shortage){"predict", build, predict_cells, NULL, what_was_found});
}

RUN_TESTS(cmocka_unit_test(it_is_built_suited_and_run_after_a_failure))
