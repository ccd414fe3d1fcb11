/* Tables as finished rows of features, through the public headers. */
#include "support/files.h"
#include "support/shortage.h"

#include <keel/dataset.h>

#include <jansson.h>

#define NOTES_SIZE 8192
#define assert_row(tensor, row, ...) assert_values(keel_select(tensor, 0, row), __VA_ARGS__)
#define assert_column(tensor, column, ...)                                                         \
    assert_values(keel_select(tensor, 1, column), __VA_ARGS__)
#define STRINGS(...) ((const char *const[]){__VA_ARGS__})
#define ENCODE(predictor, name, ...)                                                               \
    keel_encode_rows(predictor, 1, STRINGS(name), COUNT(STRINGS(__VA_ARGS__)),                     \
                     STRINGS(__VA_ARGS__), NULL)

static char notes[NOTES_SIZE];

static void keep_note(const char *text, void *user) {
    snprintf(notes + strlen(notes), NOTES_SIZE - strlen(notes), "%s\n", text);
}

static void assert_has(const char *text, const char *part) {
    if (!text || !strstr(text, part))
        fail_msg("no \"%s\" in: %.2000s", part, text ? text : keel_error_message(context));
}

static keel_dataset_options defaults(void) {
    keel_dataset_options options;
    keel_dataset_options_init(&options, sizeof options);
    options.features = 1;
    return options;
}

static keel_dataset *open_with(keel_dataset_options options) {
    *notes = '\0';
    keel_on_note(context, keep_note, NULL);
    return keel_open_dataset(context, scratch_path("t.csv"), &options);
}

static keel_dataset *open_table(const char *text) {
    write_text("t.csv", text);
    return open_with(defaults());
}

static FILE *begin_table(const char *header) {
    FILE *file = fopen(scratch_path("t.csv"), "w");
    fprintf(file, "%s\n", header);
    return file;
}

static keel_dataset *end_table(FILE *file) {
    fclose(file);
    return open_with(defaults());
}

static keel_module *no_model(keel_context *where, const keel_predictor_info *info, void *user) {
    return keel_sequential(where);
}

static keel_predictor *predictor_for(const keel_dataset *data) {
    return keel_predictor_new_with(context, keel_dataset_transforms(data), no_model, NULL);
}

static keel_predictor *predictor_of(const char *columns, const char *features) {
    char text[2048];
    snprintf(text, sizeof text,
             "{'inputs': {'columns': [%s], 'features': {%s}}, 'outputs': {'classes': ['a', 'b']}}",
             columns, features);
    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    return keel_predictor_new_with(context, text, no_model, NULL);
}

static keel_tensor *rows_of(keel_dataset *data, keel_data_split split) {
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = 1 << 20;
    options.shuffle = false;
    keel_loader *loader = keel_dataset_loader(data, split, &options);
    keel_tensor *batch[2], *all = keel_loader_next(loader, batch) ? keel_clone(batch[0]) : NULL;
    keel_loader_free(loader);
    return all;
}

static double value_at(keel_tensor *rows, int64_t row, int64_t column) {
    return keel_item(keel_select(keel_select(rows, 0, row), 0, column));
}

/* The values are from pandas' median and quantile. */
static void numbers_are_scaled_as_by_pandas(void **state) {
    keel_dataset *data =
        open_table("x,flag,time,y\n1.5,0,1700000000.001,a\n2.25,0,1700000000.002,b\n"
                   ",0,1700000000.003,a\n7,1,1700000000.004,b\n9e9,1,5,\n"
                   "-3,0,1700000000.006,a\n1000.125,0,1700000000.009,b\n"
                   "4.5,0,1700000000.014,a\n2.5,0,1700000000.022,b\n");
    assert_has(keel_dataset_transforms(data),
               "{\"numbers\": 3, \"categories\": [2], \"texts\": []}");
    keel_tensor *rows = rows_of(data, KEEL_SPLIT_TRAIN);
    assert_column(rows, 0, -0.25711498, -0.064501215, 0, 1.0829823, -1.2830054, 2.9997963,
                  0.50865612, 0);
    assert_column(rows, 1, 0, 0, 0, 1.6641006, 0, 0, 0, 0);
    check_values(
        HERE, keel_select(rows, 1, 2), 1e-4,
        VALUES(-0.525128, -0.396528, -0.265634, -0.133225, 0.133193, 0.525068, 1.114162, 1.808491));
    assert_column(rows, 3, 0, 0, 1, 0, 0, 0, 0, 0);
    assert_int_equal(keel_dataset_describe(data)->rows[KEEL_SPLIT_VALID], 0);
    assert_null(keel_dataset_loader(data, KEEL_SPLIT_VALID, NULL));

    keel_predictor *predictor = predictor_for(data);
    assert_memory_equal(keel_predictor_describe(predictor)->input_columns,
                        ((int64_t[]){0, 1, 2, 0}), 4 * sizeof(int64_t));
    assert_same(keel_prepare_inputs(predictor, rows), rows, 0);
    const char *const *names = STRINGS("TIME", "flag", "x");
    assert_values(keel_encode_rows(predictor, 3, names, 1, STRINGS("-3e38", "NA", "3e38"), NULL), 3,
                  0, -3, 0);
    assert_fails(keel_encode_rows(predictor, 3, names, 1, STRINGS("1", "1", "forty"), NULL),
                 KEEL_ERROR_FORMAT, "row 1: column \"x\": \"forty\" is not a number");
}

static void whole_numbers_that_recur_are_codes_too(void **state) {
    uint64_t seed = 1;
    FILE *file = begin_table("hour,price,store_id,zip code,row_id,y");
    for (int row = 0; row < 6000; row++)
        fprintf(file, "%d,%d,%lld,%d,%d,%d\n", row % 12 * 2, (int)draw(&seed, 2000),
                9000000001LL + row % 3000, 10000 + row % 1500, 7 * row, row % 2);
    keel_dataset *data = end_table(file);
    assert_has(keel_dataset_transforms(data), "{\"numbers\": 6, \"categories\": [12, 3000, 1500],");
    assert_has(notes, "hour      number and code, 0 to 22");
    assert_has(notes, "price     number, ");
    assert_has(notes, "row_id    identifier, left out");
    keel_tensor *rows = keel_encode_rows(predictor_for(data), 4,
                                         STRINGS("hour", "price", "store_id", "zip code"), 3,
                                         STRINGS("4.0", "1", "9000000002", "10003", "5.5", "1",
                                                 "9000000003", "10003", "99", "1", "1", ""),
                                         NULL);
    assert_column(rows, 6, 2, 3, 11);
    assert_column(rows, 7, 1, 2, 0);

    keel_dataset_options options = defaults();
    options.numbers = "hour,store_id,zip code";
    assert_has(keel_dataset_transforms(open_with(options)), "{\"numbers\": 4, \"categories\": [],");
}

static void numbers_that_scaling_crowds_give_their_rank(void **state) {
    FILE *file = begin_table("claim,y");
    for (int row = 0; row < 2000; row++)
        fprintf(file, "%.3f,%d\n", row % 20 ? 0 : exp(row / 140.0), row % 2);
    keel_tensor *rows =
        ENCODE(predictor_for(end_table(file)), "claim", "0", "1", "30", "1000", "1e9", "");
    assert_true(value_at(rows, 3, 0) < 0.01);
    assert_true(value_at(rows, 0, 1) == 0 && value_at(rows, 5, 1) == 0 &&
                value_at(rows, 4, 1) == 3.5);
    for (int row = 1; row < 4; row++)
        assert_true(value_at(rows, row, 1) > value_at(rows, row - 1, 1) + 0.5);
}

static void rare_and_unseen_values_share_an_id_that_is_trained(void **state) {
    FILE *file = begin_table("shop,y");
    for (int shop = 1; shop <= 41; shop++)
        for (int row = 0; row < shop; row++)
            fprintf(file, "s%02d,%d\n", shop, row % 2);
    fputs(",1\n", file);
    keel_dataset *data = end_table(file);
    assert_has(keel_dataset_transforms(data), "{\"numbers\": 1, \"categories\": [42],");
    assert_has(notes, "1 missing; 1 more");
    int64_t unseen = 0;
    keel_rows_options options;
    keel_rows_options_init(&options, sizeof options);
    options.unseen = &unseen;
    keel_tensor *rows =
        keel_encode_rows(predictor_for(data), 1, STRINGS("shop"), 6,
                         STRINGS("s02", " S10", "s41", "s01", "new", NULL), &options);
    assert_column(rows, 0, -0.62669518, 0.24009178, 1, -1, -1, 0);
    assert_column(rows, 1, 0, 8, 39, 40, 40, 41);
    assert_int_equal(unseen, 2);

    /* With nothing rare and no gap, both are taken for the commonest. */
    data = open_table("zip,y\n007,a\n010,b\n010,a\n7,b\n010,a\n007,b\n");
    assert_values(ENCODE(predictor_for(data), "zip", "007", "7", "010", "099", ""), 0, 1, 2, 2, 2);
    data = open_table("pet,y\nnone,a\nunknown,b\nNA,a\ncat,b\ncat,a\n");
    assert_values(ENCODE(predictor_for(data), "pet", "none", "unknown", "NA", ""), 2, 3, 1, 1);
}

static void a_category_has_more_values_than_a_target_may(void **state) {
    FILE *file = begin_table("customer,y");
    for (int row = 0; row < 140000; row++)
        fprintf(file, "c%05d,%d\n", row % 70000, row % 2);
    keel_dataset *data = end_table(file);
    assert_has(keel_dataset_transforms(data), "\"categories\": [70000]");
    assert_row(rows_of(data, KEEL_SPLIT_TRAIN), 139999, 1, 69999);
}

/* The ids are from a Python program that follows docs/formats.md. */
static void the_hashes_of_texts_never_change(void **state) {
    keel_predictor *predictor =
        predictor_of("{'name': 't', 'kind': 'text', 'text': {'slots': 12, 'buckets': 1000}}",
                     "'numbers': 0, 'categories': [], 'texts': [{'slots': 12, 'buckets': 1000}]");
    static char long_text[3000] = "red car";
    memset(long_text + 7, '.', sizeof long_text - 9);
    long_text[sizeof long_text - 2] = 'x';
    keel_tensor *rows = ENCODE(predictor, "t", " RED,\tcar! ", "Е\xCC\x88Ж Straße", "東京ＴＶ",
                               "a b a🙂", "ดีม", "#N/A", long_text);
    assert_row(rows, 0, 247, 565, 25, 188, 196, 262, 911, 893, 838, -1, -1, -1);
    assert_row(rows, 1, 804, 677, 204, 979, 680, 757, 53, 15, 67, 270, 260, 278);
    assert_row(rows, 2, 752, 97, 661, 46, 343, 279, 339, -1, -1, -1, -1, -1);
    assert_row(rows, 3, 736, 821, 997, 635, 793, 973, -1, -1, -1, -1, -1, -1);
    assert_row(rows, 4, 821, 20, 891, 987, 995, -1, -1, -1, -1, -1, -1, -1);
    assert_true(keel_item(keel_max(keel_select(rows, 0, 5), 0, NULL, false)) == -1);
    assert_same(keel_select(rows, 0, 6), keel_select(rows, 0, 0), 0);
}

static void words_are_text_and_serial_numbers_are_not(void **state) {
    FILE *file = begin_table("name,title,serial,mail,job,note,y");
    for (int row = 0; row < 400; row++)
        fprintf(file, "An%c%ca,商品%d,%04d-VHV%c,u%d@example.org,head of %d,%s,%d\n",
                'a' + row % 20, 'a' + row / 20, row, row * 7, 'A' + row % 26, row,
                row % 2 ? row % 200 : 0, row % 2 ? "1.250" : "late", row % 2);
    fclose(file);
    keel_dataset_options options = defaults();
    options.texts = "note";
    const keel_predictor_info *info = keel_predictor_describe(predictor_for(open_with(options)));
    const char *const *kinds =
        STRINGS("text", "text", "identifier", "identifier", "category", "text", "target");
    for (int i = 0; i < 7; i++)
        assert_string_equal(info->column_kinds[i], kinds[i]);
    assert_has(notes, "job     category and text, 101 values");
    options.texts = "y";
    assert_fails(open_with(options), KEEL_ERROR_FORMAT,
                 "--texts names column \"y\", which is the target");
    options.features = 0;
    assert_fails(open_with(options), KEEL_ERROR_ARGUMENT, "need `features`");
}

static void dates_give_a_trend_and_cycles(void **state) {
    FILE *file = begin_table("sold,built,stamp,y");
    for (int row = 0; row < 336; row++)
        fprintf(file, "2014%02d%02dT000000,%d/%d/11,%d,%d\n", 1 + row / 28, 1 + row % 28,
                1 + row / 28, 1 + row % 28, 1400000000 + 3600 * row, row % 2);
    fputs(",1/1/11,1400000000,0\n", file);
    fclose(file);
    keel_dataset_options options = defaults();
    options.dates = "stamp";
    keel_dataset *data = open_with(options);
    assert_has(notes, "sold   date, 2014-01-01 to 2014-12-28");
    assert_has(notes, "built  date, 2011-01-01 to 2011-12-28");
    keel_predictor *predictor = predictor_for(data);
    const char *const *names = STRINGS("sold", "built", "stamp");
    keel_tensor *trained = rows_of(data, KEEL_SPLIT_TRAIN),
                *rows = keel_encode_rows(predictor, 3, names, 2,
                                         STRINGS("2 Jan 2014", "2011-01-02", "2014-05-13 17:53:20",
                                                 "2031-01-01", "", "NA"),
                                         NULL);
    assert_same(keel_select(rows, 0, 0), keel_select(trained, 0, 1), 0);
    assert_true(value_at(rows, 1, 0) == value_at(trained, 335, 0));
    /* From pandas, for the seconds of the first column. */
    assert_close(value_at(trained, 0, 0), -0.93809379, 1e-6);
    assert_fails(keel_encode_rows(predictor, 3, names, 1, STRINGS("soon", "", ""), NULL),
                 KEEL_ERROR_FORMAT, "row 1: column \"sold\": \"soon\" is ");
}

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

static void a_damaged_description_is_refused(void **state) {
#define NUMBER "'kind': 'number', 'median': 0, 'scale': 1"
#define CATEGORY "'kind': 'category', 'values': ['a', 'b']"
#define IDS "'ids': {'size': 2, 'other': 0, 'gap': 1}"
    const char *const cases[][2] = {
        {"'kind': 'number', 'median': 0, 'scale': 0", "\"scale\""},
        {NUMBER ", 'knots': [1, 1], 'levels': [0, 1]", "\"knots\""},
        {NUMBER ", 'knots': [1, 2], 'levels': [0]", "\"levels\""},
        {NUMBER ", 'codes': [2, 1], " IDS, "\"codes\""},
        {NUMBER ", 'codes': [1, 2]", "\"ids\""},
        {NUMBER ", 'ids': {'size': 2, 'gap': 1}", "\"ids\""},
        {NUMBER ", " IDS, "\"features\" are not those"},
        {CATEGORY, "\"ids\""},
        {CATEGORY ", 'ids': {'size': 1, 'other': 0, 'gap': 0}", "\"ids\""},
        {CATEGORY ", 'ids': {'size': 2, 'other': 2, 'gap': 0}", "\"ids\""},
        {CATEGORY ", 'counts': [1], " IDS, "\"counts\""},
        {CATEGORY ", 'counts': [1, 0], " IDS, "\"counts\""},
        {"'kind': 'category', 'values': ['a', 'a'], " IDS, "distinct strings"},
        {"'kind': 'text', 'text': {'slots': 1000000000000, 'buckets': 8}", "\"text\""},
        {"'kind': 'text', 'text': {'slots': 8, 'buckets': 0}", "\"text\""},
        {"'kind': 'date', 'median': 0, 'scale': 1, 'date': 7", "\"date\""},
        {"'kind': 'ignored'", "\"features\" are not those"}};
    const char *features = "'numbers': 1, 'categories': [], 'texts': []";
    assert_non_null(predictor_of("{'name': 'x', " NUMBER "}", features));
    for (int i = 0; i < COUNT(cases); i++) {
        char column[256];
        snprintf(column, sizeof column, "{'name': 'x', %s}", cases[i][0]);
        assert_fails(predictor_of(column, features), KEEL_ERROR_FORMAT, cases[i][1]);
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

RUN_TESTS(TEST(numbers_are_scaled_as_by_pandas), TEST(whole_numbers_that_recur_are_codes_too),
          TEST(numbers_that_scaling_crowds_give_their_rank),
          TEST(rare_and_unseen_values_share_an_id_that_is_trained),
          TEST(a_category_has_more_values_than_a_target_may),
          TEST(the_hashes_of_texts_never_change), TEST(words_are_text_and_serial_numbers_are_not),
          TEST(dates_give_a_trend_and_cycles), TEST(every_way_to_a_row_gives_the_same_bits),
          TEST(a_damaged_description_is_refused), cmocka_unit_test(any_request_for_memory_may_fail))
