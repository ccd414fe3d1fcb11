/* Tables as finished rows of features, through the public headers. */
#include "support/features.h"

#include <unistd.h>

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
/* Each value stands twice in a row, so the first reading lists them all, but for the numbers. */
static void a_large_category_keeps_the_numbers_among_its_words(void **state) {
    FILE *file = begin_table("words,mixed,y");
    for (int row = 0; row < 140000; row++)
        fprintf(file, row / 2 % 100 ? "w%d,m%d,%d\n" : "w%d,%d,%d\n", row / 2, row / 2, row % 2);
    assert_has(keel_dataset_transforms(end_table(file)), "\"categories\": [70000, 70000],");
}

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

static void a_flagged_column_may_be_empty(void **state) {
    write_text("t.csv", "a,b,c,d,e,y\n,,,,1,p\n,NA,,,2,q\n");
    keel_dataset_options options = defaults();
    options.texts = "a";
    options.numbers = "b";
    options.categories = "c";
    options.ignore = "d,e";
    keel_tensor *rows = keel_encode_rows(predictor_for(open_with(options)), 3,
                                         STRINGS("a", "b", "c"), 1, STRINGS("", "0", "new"), NULL);
    assert_values(rows, 0, 0, 0, -1, -1, -1, -1, -1, -1, -1, -1);
}

static void a_pipe_keeps_the_spellings_of_numbers_before_its_first_word(void **state) {
    int ends[2];
    assert_false(pipe(ends));
    dprintf(ends[1], "version,y\n");
    for (int row = 0; row < 900; row++)
        dprintf(ends[1], "%s,%d\n", row >= 600 ? "beta" : row % 3 ? "3.1" : "3.10", row % 2);
    close(ends[1]);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    keel_dataset_options options = defaults();
    keel_dataset *data = keel_open_dataset(context, path, &options);
    close(ends[0]);
    assert_has(keel_dataset_transforms(data), "[\"3.1\", \"3.10\", \"beta\"]");
}

RUN_TESTS(TEST(numbers_are_scaled_as_by_pandas), TEST(whole_numbers_that_recur_are_codes_too),
          TEST(numbers_that_scaling_crowds_give_their_rank),
          TEST(rare_and_unseen_values_share_an_id_that_is_trained),
          TEST(a_category_has_more_values_than_a_target_may),
          TEST(a_large_category_keeps_the_numbers_among_its_words),
          TEST(the_hashes_of_texts_never_change), TEST(words_are_text_and_serial_numbers_are_not),
          TEST(dates_give_a_trend_and_cycles), TEST(a_damaged_description_is_refused),
          TEST(a_flagged_column_may_be_empty),
          TEST(a_pipe_keeps_the_spellings_of_numbers_before_its_first_word))
