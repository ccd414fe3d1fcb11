/* The model of a table: its rows are independent, and misuse is refused. peers/table_model checks
 * its values. */
#include "support/table_model.h"

static keel_predictor *small_model(const char *outputs) {
    return new_table_model(outputs, TABLE_SIZES(2, "4"));
}

static void check_rows_alone(keel_predictor *predictor, int64_t count) {
    static const int64_t batches[] = {1, 2, 4, 5, 6, 17};
    keel_tensor *rows = table_rows(count), *all = keel_predict(predictor, rows);
    for (int i = 0; i < COUNT(batches); i++) {
        for (int64_t first = 0; first + batches[i] <= count; first += count - batches[i]) {
            int64_t end = first + batches[i];
            check_same(keel_context_isa(context),
                       keel_predict(predictor, keel_slice(rows, 0, first, end, 1)),
                       keel_slice(all, 0, first, end, 1), 0);
        }
    }
}

static void a_row_has_the_same_bits_alone_and_among_others(void **state) {
    bool is_slow = SANITIZED || getenv("KEEL_TEST_EMULATED");
    for (const char *const *isa = instruction_sets(); *isa; isa++) {
        context = open_context(&context_allocator, *isa, 2);
        check_rows_alone(new_table_model(TABLE_CLASSES, TABLE_SIZES(3, "20, 20")), 300);
        check_rows_alone(new_table_model(TABLE_VALUES, TABLE_SIZES(1, "")), 258);
        check_rows_alone(new_table_model(TABLE_VALUES, TABLE_SIZES(2, "128, 128")),
                         is_slow ? 20 : 300);
        if (!is_slow)
            check_rows_alone(new_table_model(TABLE_CLASSES, TABLE_SIZES(10, "256, 256")), 40);
        assert_string_equal(keel_error_message(context), "");
        close_context(&context_allocator, context);
    }
}

static void each_network_takes_its_own_rows_or_all_the_same(void **state) {
    keel_module *model = module_of(small_model(TABLE_CLASSES));
    keel_tensor *rows = table_rows(6),
                *shared = keel_table_outputs(model, keel_unsqueeze(rows, 1), NULL),
                *own = keel_table_outputs(model, keel_reshape(rows, KEEL_SHAPE(3, 2, -1)), NULL);
    assert_same(keel_forward(model, rows), keel_mean(shared, KEEL_AXES(1), false), 1e-6);
    for (int64_t network = 0; network < 2; network++)
        assert_same(keel_select(own, 1, network),
                    keel_slice(keel_select(shared, 1, network), 0, network, 6, 2), 1e-6);
    keel_set_training(model, true);
    assert_same(keel_table_outputs(model, keel_unsqueeze(rows, 1), keel_scalar(context, 0)), shared,
                1e-5);
    assert_int_equal(keel_numel(keel_forward(model, table_rows(0))), 0);
}

/* The head is linear, so after one hidden layer dropout leaves the mean as it was. */
static void dropout_varies_the_outputs_about_their_mean(void **state) {
    keel_module *model = module_of(small_model(TABLE_CLASSES));
    keel_tensor *row = keel_unsqueeze(table_rows(1), 1),
                *dropped = keel_table_outputs(model, keel_expand(row, KEEL_SHAPE(3000, 1, -1)),
                                              keel_scalar(context, 0.5));
    assert_same(keel_mean(dropped, KEEL_AXES(0), true), keel_table_outputs(model, row, NULL), 0.02);
    assert_true(keel_item(keel_max(keel_standard_deviation(dropped, KEEL_AXES(0), false, 0),
                                   KEEL_ALL_AXES, false)) > 0.02);
}

static void values_stay_within_those_of_the_training_rows(void **state) {
    keel_predictor *predictor = small_model(TABLE_VALUES);
    assert_true(keel_suit_table_model(module_of(predictor), table_rows(2),
                                      keel_unsqueeze(FLOATS(60, 50), 1)));
    assert_values(keel_predict(predictor, table_rows(2)), 101, 101);
}

static keel_tensor *rows_with(int64_t place, double value) {
    keel_tensor *rows = table_rows(2);
    keel_assign(keel_select(keel_select(rows, 0, 1), 0, place), keel_scalar(context, value));
    return rows;
}

static void misuse_of_the_outputs_is_refused(void **state) {
    keel_module *model = module_of(small_model(TABLE_CLASSES));
    keel_tensor *rows = table_rows(3), *shared = keel_unsqueeze(rows, 1);
    keel_tensor *misshapen[] = {rows, keel_unsqueeze(rows, 0), keel_slice(shared, 2, 0, 6, 1)};
    for (int i = 0; i < COUNT(misshapen); i++)
        assert_fails(keel_table_outputs(model, misshapen[i], NULL), KEEL_ERROR_SHAPE,
                     "takes [batch, 1 or 2, 7]");
    assert_fails(keel_table_outputs(keel_linear(context, 7, 3), shared, NULL), KEEL_ERROR_ARGUMENT,
                 "needs the model of a table run");
    assert_fails(keel_table_outputs(NULL, shared, NULL), KEEL_ERROR_ARGUMENT, "table_outputs");
    assert_fails(keel_table_outputs(model, NULL, NULL), KEEL_ERROR_ARGUMENT, "table_outputs");
    assert_fails(keel_table_outputs(model, shared, FLOATS(0.1, 0.2, 0.3, 0.4)), KEEL_ERROR_SHAPE,
                 "dropout");
    assert_fails(keel_forward(model, keel_slice(rows, 1, 0, 6, 1)), KEEL_ERROR_SHAPE,
                 "[batch, 7], not [3, 6]");
    assert_fails(keel_forward(model, NULL), KEEL_ERROR_ARGUMENT, "NULL");
    assert_fails(keel_forward(model, keel_pad(rows, 1, 0, 1, 0)), KEEL_ERROR_SHAPE, "not [3, 8]");
    assert_fails(keel_forward(model, rows_with(3, 12)), KEEL_ERROR_INDEX, "");
    assert_fails(keel_forward(model, rows_with(6, -2)), KEEL_ERROR_INDEX, "");
}

static void rows_that_cannot_suit_the_model_are_refused(void **state) {
    keel_module *model = module_of(small_model(TABLE_CLASSES));
    keel_tensor *rows = table_rows(2), *classes = INTEGERS(0, 2);
    keel_tensor *misshapen[][2] = {{keel_unsqueeze(rows, 1), classes},
                                   {keel_slice(rows, 1, 0, 6, 1), classes},
                                   {table_rows(0), keel_slice(classes, 0, 0, 0, 1)},
                                   {rows, INTEGERS(0)},
                                   {rows, NULL}};
    for (int i = 0; i < COUNT(misshapen); i++)
        assert_fails(keel_suit_table_model(model, misshapen[i][0], misshapen[i][1]),
                     KEEL_ERROR_SHAPE, "a target for each");
    static const double bad_ids[][2] = {{3, 12}, {3, -1}, {3, NAN}, {4, 8}, {6, -2}, {5, 1e30}};
    for (int i = 0; i < COUNT(bad_ids); i++)
        assert_fails(
            keel_suit_table_model(model, rows_with((int64_t)bad_ids[i][0], bad_ids[i][1]), classes),
            KEEL_ERROR_INDEX, "row 1 has the id");
    assert_fails(keel_suit_table_model(model, rows, INTEGERS(0, 3)), KEEL_ERROR_INDEX, "class 3");
    assert_fails(keel_suit_table_model(model, rows, INTEGERS(-1, 0)), KEEL_ERROR_INDEX, "class -1");
    assert_fails(keel_suit_table_model(keel_linear(context, 7, 3), rows, classes),
                 KEEL_ERROR_ARGUMENT, "needs the model of a table run");
    assert_fails(keel_suit_table_model(model, NULL, classes), KEEL_ERROR_ARGUMENT,
                 "suit_table_model");
    assert_fails(keel_suit_table_model(module_of(small_model(TABLE_VALUES)), rows,
                                       keel_unsqueeze(FLOATS(1, NAN), 1)),
                 KEEL_ERROR_ARGUMENT, "not finite");
    keel_assign(keel_find_tensor(model, "inputs.large.sources"), INTEGERS(7));
    assert_fails(keel_suit_table_model(model, rows, classes), KEEL_ERROR_INDEX, "is damaged");
}

static void a_damaged_description_is_refused(void **state) {
    static const char *const cases[][2] = {
        {TABLE_SIZES(0, "4"), "\"networks\" must be from 1"},
        {TABLE_SIZES(2, "4, -1"), "\"hidden\" must be from 1"},
        {"'networks': 2, 'waves': 2, 'frequency': 1", "\"hidden\" must be a list"},
        {"'networks': 2, 'hidden': [], 'frequency': 1", "\"waves\" must be from 1"}};
    for (int i = 0; i < COUNT(cases); i++)
        assert_fails(new_table_model(TABLE_CLASSES, cases[i][0]), KEEL_ERROR_FORMAT, cases[i][1]);
    assert_fails(keel_predictor_new(
                     context, "{\"inputs\": {\"shape\": [1], \"mean\": [0], \"deviation\": [1]}, "
                              "\"outputs\": {\"classes\": [\"a\", \"b\"]}, \"model\": "
                              "{\"architecture\": \"table\", \"networks\": 2, \"hidden\": [2]}}"),
                 KEEL_ERROR_FORMAT, "needs inputs with \"features\"");
}

RUN_TESTS(cmocka_unit_test(a_row_has_the_same_bits_alone_and_among_others),
          TEST(each_network_takes_its_own_rows_or_all_the_same),
          TEST(dropout_varies_the_outputs_about_their_mean),
          TEST(values_stay_within_those_of_the_training_rows),
          TEST(misuse_of_the_outputs_is_refused), TEST(rows_that_cannot_suit_the_model_are_refused),
          TEST(a_damaged_description_is_refused))
