/* Rows of features of seeded random tables. */
#include "support/features.h"
#include "support/shortage.h"

#include <jansson.h>

enum {
    KINDS = 8,
    MOST_ROWS = 300
};

static void draw_cell(uint64_t *seed, int kind, bool has_gaps, char cell[64]) {
    static const char *const words[] = {"red", "Red", "grün", "東京", "none", "a b", "x-ray", "NA"};
    int a = (int)draw(seed, 8), b = (int)draw(seed, 1000);
    if (has_gaps && draw(seed, 10) == 0)
        *cell = '\0';
    else if (kind < 3)
        snprintf(cell, 64, "%.*f", kind, kind == 0 ? a : kind == 1 ? 1e12 + b : exp(b / 50.0));
    else if (kind < 5)
        snprintf(cell, 64, "%s%.*d", words[a], kind - 3, kind == 3 ? 0 : b % 12);
    else if (kind == 5)
        snprintf(cell, 64, "%s %s %d", words[a], words[b % 8], b);
    else if (kind == 6)
        snprintf(cell, 64, "%05d", b % 30);
    else
        snprintf(cell, 64, "20%02d-%02d-%02d %02d:00", 10 + a, 1 + b % 12, 1 + b % 28, b % 24);
}

static const char *const letters[KINDS] = {"a", "b", "c", "d", "e", "f", "g", "h"};
static char drawn[MOST_ROWS * KINDS][64];

static void write_random_table(uint64_t seed, int64_t rows) {
    FILE *file = begin_table("a,b,c,d,e,f,g,h,y");
    int64_t shift = draw(&seed, KINDS), gaps = draw(&seed, 1 << KINDS);
    for (int64_t i = 0; i < rows * KINDS; i++) {
        draw_cell(&seed, (int)((i + shift) % KINDS), gaps >> i % KINDS & 1, drawn[i]);
        fprintf(file, "%s,", drawn[i]);
        if (i % KINDS == KINDS - 1)
            fprintf(file, "%.2f\n", draw_real(&seed));
    }
    fclose(file);
}

static void check_ranges(const char *description, keel_tensor *rows) {
    json_t *all = json_loads(description, 0, NULL), *sizes, *texts;
    int numbers;
    assert_false(json_unpack(all, "{s{s{si so so}}}", "inputs", "features", "numbers", &numbers,
                             "categories", &sizes, "texts", &texts));
    const float *value = keel_data(rows);
    for (int64_t row = 0; row < keel_size(rows, 0); row++) {
        for (int i = 0; i < numbers; i++, value++)
            assert_true(fabsf(*value) <= 3.5f);
        for (size_t i = 0; i < json_array_size(sizes); i++, value++)
            assert_in_range(*value, 0, json_integer_value(json_array_get(sizes, i)) - 1);
        for (size_t i = 0; i < json_array_size(texts); i++) {
            int slots, buckets;
            json_unpack(json_array_get(texts, i), "{si si}", "slots", &slots, "buckets", &buckets);
            for (int slot = 0; slot < slots; slot++, value++)
                assert_in_range(*value + 1, 0, buckets);
        }
    }
    assert_ptr_equal(value, (const float *)keel_data(rows) + keel_numel(rows));
    json_decref(all);
}

static void every_way_to_a_row_gives_the_same_bits(void **state) {
    static const char *cells[MOST_ROWS * KINDS];
    for (int i = 0; i < COUNT(cells); i++)
        cells[i] = drawn[i];
    for (uint64_t seed = 1; seed <= 12; seed++) {
        int64_t count = MOST_ROWS / (int64_t)seed;
        write_random_table(seed, count);
        keel_dataset_options options = defaults();
        options.valid = options.test = scratch_path("t.csv");
        keel_dataset *data = open_with(options);
        keel_predictor *predictor = predictor_for(data);
        keel_tensor *trained = rows_of(data, KEEL_SPLIT_TRAIN),
                    *others[] = {
                        rows_of(data, KEEL_SPLIT_VALID), rows_of(data, KEEL_SPLIT_TEST),
                        keel_inputs_next(keel_open_inputs(predictor, scratch_path("t.csv"), NULL)),
                        keel_encode_rows(predictor, KINDS, letters, count, cells, NULL)};
        assert_string_equal(keel_error_message(context), "");
        check_ranges(keel_dataset_transforms(data), trained);
        for (int i = 0; i < COUNT(others); i++)
            assert_int_equal(digest_tensor(0, others[i]), digest_tensor(0, trained));
    }
}

static uint64_t digest;

static void attempt_reading(void) {
    keel_dataset_options options = defaults();
    options.test = scratch_path("t.csv");
    keel_dataset *data = keel_open_dataset(context, options.test, &options);
    keel_tensor *rows = rows_of(data, KEEL_SPLIT_TRAIN);
    digest = rows ? digest_tensor(0, rows) : 0;
    keel_dataset_free(data);
}

static uint64_t last_digest(void) {
    return digest;
}

static void any_request_for_memory_may_fail(void **state) {
    write_random_table(3, 40);
    refuse_each_request((shortage){
        .name = "features", .attempt = attempt_reading, .result = last_digest, .every = 7});
}

RUN_TESTS(TEST(every_way_to_a_row_gives_the_same_bits),
          cmocka_unit_test(any_request_for_memory_may_fail))
