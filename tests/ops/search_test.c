/* Sorting, searching and sets, against qsort and bsearch. tests/peers checks them against NumPy. */
#include "support/harness.h"

static int compare(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static keel_tensor *draw_values(int64_t count, bool wide) {
    keel_tensor *values = keel_randint(context, -3000, 3000, 1, &count);
    return wide ? keel_mul(values, keel_integer(context, INT64_MAX / 3001)) : values;
}

static void check_size(int64_t count, bool wide) {
    keel_tensor *x = draw_values(count, wide), *queries = draw_values(3000, wide),
                *expected = keel_clone(x), *places;
    int64_t *sorted = (int64_t *)keel_data(expected);
    qsort(sorted, (size_t)count, sizeof *sorted, compare);
    assert_memory_equal(keel_data(keel_sort(x, 0, false)), sorted, (size_t)count * sizeof *sorted);
    const int64_t *largest = keel_data(keel_topk(x, 0, count / 7, true, &places)),
                  *order = keel_data(places);
    for (int64_t i = 0; i < count / 7; i++)
        assert_true(largest[i] == sorted[count - 1 - i] &&
                    (i == 0 || largest[i] != largest[i - 1] || order[i] > order[i - 1]));
    const int64_t *query = keel_data(queries),
                  *left = keel_data(keel_searchsorted(expected, queries, false));
    const bool *among = keel_data(keel_isin(queries, x)),
               *in_rows =
                   keel_data(keel_row_membership(queries, keel_expand(x, KEEL_SHAPE(4, count))));
    for (int64_t i = 0; i < 3000; i++) {
        bool there = bsearch(&query[i], sorted, (size_t)count, sizeof *sorted, compare) != NULL;
        assert_true(among[i] == there && in_rows[9000 + i] == there);
        assert_true((left[i] == 0 || sorted[left[i] - 1] < query[i]) &&
                    (left[i] == count || sorted[left[i]] >= query[i]));
    }
}

static void results_match_the_c_library_at_any_size(void **state) {
    static const int64_t sizes[] = {1, 48, 49, 1000, 70001};
    for (int i = 0; i < 2 * COUNT(sizes); i++)
        check_size(sizes[i / 2], i % 2);
}

static void nan_sorts_last_and_is_in_no_set(void **state) {
    keel_tensor *x = FLOATS(NAN, 1, -0.0, NAN, -INFINITY, 0, 1), *counts;
    assert_values(keel_argsort(x, 0, false), 4, 2, 5, 1, 6, 0, 3);
    assert_values(keel_unique(x, NULL, &counts), -INFINITY, 0, 1, NAN);
    assert_values(counts, 1, 2, 2, 2);
    assert_values(keel_searchsorted(FLOATS(0, 1, NAN), FLOATS(NAN, INFINITY), false), 2, 2);
    assert_values(keel_searchsorted(FLOATS(0, 1, NAN), FLOATS(NAN, 1), true), 3, 2);
    assert_values(keel_isin(FLOATS(NAN, 0), x), 0, 1);
    assert_values(keel_find_interval(FLOATS(3, 2, 1), FLOATS(4, 3, 2, 1, NAN), false), -1, 0, 1, 1,
                  -1);
}

static void all_of_i64_is_exact_with_no_table_as_wide_as_its_range(void **state) {
    const int64_t set[] = {INT64_MIN, INT64_MAX, (int64_t)1 << 53},
                  values[] = {((int64_t)1 << 53) + 1, INT64_MAX, INT64_MAX - 1, INT64_MIN};
    keel_tensor *x = keel_from_data(context, values, KEEL_I64, KEEL_SHAPE(4)),
                *y = keel_from_data(context, set, KEEL_I64, KEEL_SHAPE(3)), *common;
    assert_values(keel_isin(x, y), 0, 1, 0, 1);
    assert_values(keel_isin(y, x), 1, 1, 0);
    keel_intersect_each(x, 1, &y, &common);
    assert_memory_equal(keel_data(common), set, 2 * sizeof *set);
    assert_true(keel_numel(common) == 2 && keel_memory_peak(context, "cpu") < 1 << 20);
}

static void take_unique(keel_tensor *const *inputs, keel_tensor **outputs, void *user) {
    outputs[0] = keel_unique(inputs[0], NULL, NULL);
}

static void a_gradient_flows_through_topk_and_mistakes_are_named(void **state) {
    keel_tensor *x = LEAF(3, 9, 5), *result;
    keel_backward_with(keel_topk(x, 0, 2, true, NULL), FLOATS(1, 2));
    assert_values(keel_grad(x), 0, 1, 2);
    assert_fails(keel_topk(x, 0, 4, true, NULL), KEEL_ERROR_ARGUMENT, "fewer than 4");
    assert_fails(keel_step_run(keel_step_new(context, take_unique, NULL, 1, 1, NULL), &x, &result),
                 KEEL_ERROR_CAPTURE, "depends on the data");
}

static void a_loader_with_lengths_gives_like_rows_once_each_in_a_new_order(void **state) {
    keel_tensor *data[] = {keel_arange(context, 0, 103, 1, KEEL_I64),
                           keel_randint(context, 0, 5, KEEL_SHAPE(103))},
                *batch[2];
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = 10;
    options.lengths = data[1];
    keel_loader *loader = keel_loader_new(2, data, &options);
    keel_tensor *orders[2];
    for (int epoch = 0; epoch < 2; epoch++) {
        keel_tensor *parts[11];
        double spread = 0;
        for (int i = 0; keel_loader_next(loader, batch); i++) {
            parts[i] = keel_clone(batch[0]);
            spread += keel_item(keel_max(batch[1], KEEL_ALL_AXES, false)) -
                      keel_item(keel_min(batch[1], KEEL_ALL_AXES, false));
        }
        orders[epoch] = keel_concat(11, parts, 0);
        assert_true(spread <= 4);
        assert_same(keel_sort(orders[epoch], 0, false), data[0], 0);
    }
    assert_true(keel_item(keel_mean(keel_eq(orders[0], orders[1]), KEEL_ALL_AXES, false)) < 0.3);
}

RUN_TESTS(TEST(results_match_the_c_library_at_any_size), TEST(nan_sorts_last_and_is_in_no_set),
          TEST(all_of_i64_is_exact_with_no_table_as_wide_as_its_range),
          TEST(a_gradient_flows_through_topk_and_mistakes_are_named),
          TEST(a_loader_with_lengths_gives_like_rows_once_each_in_a_new_order))
