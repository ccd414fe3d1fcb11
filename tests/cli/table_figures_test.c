/* That a table's scores are the real ones: at any size of its numbers, and with copies of its rows.
 */
#include "support/command.h"
#include "support/files.h"

#define TRAIN "keel train mlp --threads 1 --json --hidden 16 --lr 0.02 --data table.csv"

enum {
    ROWS = 120
};

static int level_of(int row) {
    return row * 7 % ROWS + row % 3;
}

/* The input and the target are both `origin` and some steps. */
static void write_line(double origin, double step) {
    FILE *file = fopen(scratch_path("table.csv"), "w");
    fputs("x,y\n", file);
    for (int row = 0; row < ROWS; row++)
        fprintf(file, "%.17g,%.17g\n", origin + step * level_of(row),
                origin - step * level_of(row));
    fclose(file);
}

static void shifting_and_scaling_the_numbers_changes_only_the_units(void **state) {
    static const double cases[][2] = {
        {0, 1},         {1700000000, 1}, {1.7e12, 1},  {-123456789, 0.25}, {48.8583701, 1e-7},
        {1.7e18, 1024}, {0, 1e24},       {2e38, 1e36}, {0, 1e-25},         {0, 1e-60}};
    double in_steps = 0;
    for (int i = 0; i < COUNT(cases); i++) {
        double origin = cases[i][0], step = cases[i][1], squares = 0;
        const char *name = line_of("%g and steps of %g", origin, step);
        write_line(origin, step);
        double rmse = number(
            run_json(line_of(TRAIN " --task regress --steps 60 --valid table.csv --out run%d", i)),
            "valid_rmse");
        const json_t *rows = run_json(line_of("keel predict run%d --data table.csv --json", i));
        for (int row = 0; row < ROWS; row++)
            squares +=
                pow((number(json_array_get(rows, (size_t)row), "prediction") - origin) / step +
                        level_of(row),
                    2);
        in_steps = i == 0 ? rmse : in_steps;
        check_close(name, rmse / step, in_steps, 1e-2);
        check_close(name, sqrt(squares / ROWS), in_steps, 1e-2);
    }
    assert_true(in_steps < 5);
    write_line(0, 1e-200);
    assert_refused(TRAIN, 1, "table.csv: column \"y\": its numbers are too small");
}

static void a_far_held_out_row_has_its_real_error(void **state) {
    write_line(0, 1);
    write_text("far.csv", "x,y\n1,1e30\n2,0\n3,0\n4,0\n");
    const json_t *result = run_json(TRAIN " --steps 2 --valid far.csv --test far.csv");
    assert_close(number(result, "valid_rmse"), 5e29, 1e-6);
    assert_close(number(result, "test_rmse"), 5e29, 1e-6);
    assert_true(number(result, "valid_loss") > 1e55);
}

static void the_library_gives_f64_only_where_an_f32_is_too_coarse(void **state) {
    const char *name = "x", *cell = "1700000033";
    write_line(1700000000, 1);
    run_well(TRAIN " --steps 100 --out times");
    keel_predictor *run = keel_open_run(context, scratch_path("times"));
    assert_true(keel_item(keel_encode_rows(run, 1, &name, 1, &cell, NULL)) == 1700000033);
    assert_true(fabs(keel_item(keel_predict_rows(run, 1, &name, 1, &cell, NULL)) - 1699999967) < 5);
    write_line(1000, 1);
    run_well(TRAIN " --steps 1 --out plain");
    run = keel_open_run(context, scratch_path("plain"));
    assert_int_equal(keel_tensor_dtype(keel_encode_rows(run, 1, &name, 1, &cell, NULL)), KEEL_F32);
    assert_int_equal(keel_tensor_dtype(keel_predict_rows(run, 1, &name, 1, &cell, NULL)), KEEL_F32);
}

/* 1,000 rows under identifiers of their own, which repeat `distinct` seeded ones. */
static void write_repeats(int distinct, int columns, const char *format, int levels,
                          int target_levels) {
    FILE *file = fopen(scratch_path("table.csv"), "w");
    fputs("id,", file);
    for (int column = 0; column < columns; column++)
        fprintf(file, "c%d,", column);
    fputs("y\n", file);
    for (int row = 0; row < 1000; row++) {
        uint64_t seed = 0x9E3779B97F4A7C15u * (uint64_t)(1 + row * 37 % distinct);
        fprintf(file, "%d,", row);
        for (int column = 0; column < columns; column++)
            fprintf(file, format, (int)draw(&seed, levels));
        fprintf(file, "%d\n", (int)draw(&seed, target_levels));
    }
    fclose(file);
}

static void copies_of_a_detailed_row_stay_on_one_side(void **state) {
    write_repeats(200, 12, "0.%03d,", 1000, 2);
    const outcome *result = run_well(TRAIN " --hidden 64 --steps 600");
    assert_holds(result->errors, "table.csv: 800 rows each repeat an earlier one");
    assert_holds(result->errors, "900 rows to train on, 100 held out");
    assert_null(strstr(result->errors, "valid_accuracy 0.9"));
    assert_null(strstr(result->errors, "valid_accuracy 1."));
    write_repeats(200, 1, "0.%07d,", 10000000, 2);
    assert_holds(run_remarks(TRAIN " --steps 1"), "800 rows each repeat");
    write_repeats(200, 12, "v%d,", 4, 2);
    assert_holds(run_remarks(TRAIN " --steps 1"), "800 rows each repeat");
    write_repeats(200, 3, "v%d,", 5, 1000000);
    assert_holds(run_remarks(TRAIN " --steps 1"), "800 rows each repeat");
}

static void rows_that_chance_makes_equal_are_split_like_any(void **state) {
    static const struct {
        int distinct, columns;
        const char *format;
        int levels;
    } cases[] = {{1000, 3, "v%d,", 5},
                 {1000, 2, "%d,", 40},
                 {1000, 8, "%d,", 2},
                 {40, 2, "v%d,", 900},
                 {10, 8, "0.%03d,", 1000}};
    for (int i = 0; i < COUNT(cases); i++) {
        write_repeats(cases[i].distinct, cases[i].columns, cases[i].format, cases[i].levels, 2);
        if (strstr(run_remarks(TRAIN " --steps 1"), "repeat"))
            fail_msg("case %d is taken for copies", i);
    }
}

static void an_ensemble_counts_the_rows_of_all_its_networks(void **state) {
    write_repeats(1000, 2, "0.%03d,", 1000, 5);
    const char *said = run_remarks("keel train table --data table.csv --networks 3 --hidden 4 "
                                   "--steps 1 --threads 1");
    assert_holds(said, "the target is \"y\", the last column; --target");
    assert_holds(said, "1000 rows to train on, 300 of them scored");
    assert_holds(said, "5 values: 0, 1, 2, 3, 4; for an amount, such as a rating, give --task");
}

RUN_TESTS(TEST(an_ensemble_counts_the_rows_of_all_its_networks),
          TEST(shifting_and_scaling_the_numbers_changes_only_the_units),
          TEST(a_far_held_out_row_has_its_real_error),
          TEST(the_library_gives_f64_only_where_an_f32_is_too_coarse),
          TEST(copies_of_a_detailed_row_stay_on_one_side),
          TEST(rows_that_chance_makes_equal_are_split_like_any))
