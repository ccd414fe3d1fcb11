/* A table's columns of dates, from the file to the rows of features. */
#include "base/json.h"
#include "support/files.h"

#include <keel/dataset.h>

#include <time.h>

#define DAY 1413158400.0 /* 2014-10-13 */

static keel_dataset_options options;
static json_t *description;

static int set_up(void **state) {
    keel_dataset_options_init(&options, sizeof options);
    options.features = 1;
    return set_up_context(state);
}

static int tear_down(void **state) {
    json_decref(description);
    description = NULL;
    return tear_down_context(state);
}

/* The cells of the column "when" have bars between them. The first is in line 2. */
static keel_dataset *open_cells(const char *cells) {
    static char text[1 << 16];
    int length = snprintf(text, sizeof text, "when\tx\ty\n");
    for (int row = 0; *cells; row++) {
        int width = (int)strcspn(cells, "|");
        length += snprintf(text + length, sizeof text - (size_t)length, "%.*s\t%d.5\t%d.5\n", width,
                           cells, row % 7, row % 5);
        cells += width + (cells[width] == '|');
    }
    keel_dataset *data = keel_open_dataset(context, write_text("a.tsv", text), &options);
    json_decref(description);
    description = data ? json_loads(keel_dataset_transforms(data), 0, NULL) : NULL;
    return data;
}

static const json_t *column_of(const char *cells) {
    if (!open_cells(cells))
        fail_msg("%s", keel_error_message(context));
    return json_array_get(json_object_get(json_object_get(description, "inputs"), "columns"), 0);
}

static void check_dates(const char *cells, const char *order, double least, double most) {
    const json_t *date = json_object_get(column_of(cells), "date");
    assert_string_equal(keel_json_text(date, "order"), order);
    assert_close(json_number_value(json_object_get(date, "least")), least, 0);
    assert_close(json_number_value(json_object_get(date, "most")), most, 0);
}

static const char *spell_days(const char *pattern, int count, int days_apart) {
    static char cells[1 << 15];
    size_t length = 0;
    for (int i = 0; i < count; i++) {
        struct tm parts;
        gmtime_r(&(time_t){(time_t)DAY + (time_t)i * days_apart * 86400}, &parts);
        length += strftime(cells + length, sizeof cells - length, pattern, &parts);
    }
    return cells;
}

static void one_row_anywhere_settles_the_order(void **state) {
    check_dates("11/10/2014|12/10/2014|13/10/2014", "dmy", DAY - 2 * 86400, DAY);
    check_dates("10/13/14|10/12/14||0000-00-00|NULL", "mdy", DAY - 86400, DAY);
    check_dates("14-10-13|99-10-13", "ymd", DAY - 5479 * 86400.0, DAY);
    check_dates("2014-10-13|12-Oct-14|10/10/2014", "auto", DAY - 3 * 86400, DAY);
    char cells[1 << 15];
    snprintf(cells, sizeof cells, "%.20000s13/10/2014", spell_days("1/10/2014|", 1500, 0));
    check_dates(cells, "dmy", DAY - 12 * 86400, DAY);
}

static void an_order_that_no_row_settles_needs_the_flag(void **state) {
    assert_fails(open_cells("10/10/2014|10/11/2014"), KEEL_ERROR_FORMAT,
                 "a.tsv:3: column \"when\": \"10/11/2014\" could have the day or the month first, "
                 "and no row settles it. Give --date-order dmy or mdy;");
    assert_fails(open_cells(spell_days("%y/%m/%d|", 100, 1)), KEEL_ERROR_FORMAT,
                 "--date-order dmy or ymd;");
    options.date_order = KEEL_DATE_ORDER_YMD;
    check_dates(spell_days("%y/%m/%d|", 100, 1), "ymd", DAY, DAY + 99 * 86400);
    check_dates("12/10/2014|13/10/2014", "dmy", DAY - 86400, DAY);
    options.date_order = KEEL_DATE_ORDER_MDY;
    check_dates("10/10/2014|10/11/2014", "mdy", DAY - 3 * 86400, DAY - 2 * 86400);
    assert_fails(open_cells("10/10/2014|13/10/2014"), KEEL_ERROR_FORMAT,
                 ":3: column \"when\": \"13/10/2014\" is not a date under --date-order mdy");
}

static void contradictions_and_slips_name_their_lines(void **state) {
    assert_fails(open_cells("1/2/2014|13/10/2014|3/4/2014|10/14/2014"), KEEL_ERROR_FORMAT,
                 "a.tsv:5: column \"when\": \"10/14/2014\" has its day and month in another order "
                 "than \"13/10/2014\" in line 3");
    const char *slips[] = {"2015-02-29", "in 2 days", "7", "12:30"};
    for (int i = 0; i < COUNT(slips); i++) {
        char cells[1024], expected[64];
        snprintf(cells, sizeof cells, "%.900s%s", spell_days("%F|", 20, 1), slips[i]);
        snprintf(expected, sizeof expected, ":22: column \"when\": \"%s\" is not a date", slips[i]);
        assert_fails(open_cells(cells), KEEL_ERROR_FORMAT, expected);
    }
}

static void many_days_in_eight_digits_are_dates(void **state) {
    check_dates(spell_days("%Y%m%d|", 100, 1), "auto", DAY, DAY + 99 * 86400);
    assert_string_equal(keel_json_text(column_of(spell_days("%Y%d%m|", 100, 1)), "kind"), "number");
    options.numbers = "when";
    assert_string_equal(keel_json_text(column_of(spell_days("%Y%m%d|", 100, 1)), "kind"), "number");
}

static void a_day_that_means_never_does_not_set_the_scale(void **state) {
    const json_t *column = column_of(spell_days("%F|9999-12-31|", 101, 1));
    assert_close(json_number_value(json_object_get(column, "scale")), 50 * 86400, 0.05);
}

static void two_digit_years_lie_together(void **state) {
    check_dates(spell_days("%d/%m/%y|", 70, -365), "dmy", DAY - 69 * 365 * 86400.0, DAY);
    check_dates(spell_days("%d-%b-%y|", 60, 365), "auto", DAY, DAY + 59 * 365 * 86400.0);
}

static void versions_seasons_and_scores_are_no_dates(void **state) {
    const char *columns[] = {"1.2.10|1.2.11|1.10.12|3.1.14|10.11.12",
                             "2021.1.1|2021.3.2|2022.1.3",
                             ("2000-01|2001-02|2002-03|2003-04|2004-05|2005-06|2006-07|2007-08|"
                              "2008-09|2009-10|2010-11"),
                             "1/2000|1/2000|2/2000",
                             "9-7-10|8-8-10|12-4-11",
                             "21:15|21:19|25:23",
                             "Oct-14|15-19|20-24",
                             "SEPT14|MARCH10|DEC12",
                             "20141013|20141014|20141020"};
    for (int i = 0; i < COUNT(columns); i++)
        assert_string_not_equal(keel_json_text(column_of(columns[i]), "kind"), "date");
    check_dates(spell_days("%-d.%-m.%y|", 200, 1), "dmy", DAY, DAY + 199 * 86400);
    check_dates(spell_days("%-m/%Y|", 13, 30), "auto", DAY - 12 * 86400, DAY + 353 * 86400);
    check_dates("9:30|23:59|0:00", "auto", 0, 86340);
}

static void numbers_are_dates_under_the_flag(void **state) {
    options.dates = "when";
    check_dates("20141013|20141012|0", "auto", DAY - 86400, DAY);
    check_dates("41925|41924.5|2014-10-12", "auto", DAY - 86400, DAY);
    check_dates("41925|2958465", "auto", DAY, 253402214400);
    check_dates("1413158401|-5", "auto", -5, DAY + 1);
    check_dates("1413158400500|1000", "auto", 1, DAY + 0.5);
    assert_fails(open_cells("20141013|20141313"), KEEL_ERROR_FORMAT,
                 ":3: column \"when\": \"20141313\" is not a date");
    assert_fails(open_cells("red|green"), KEEL_ERROR_FORMAT, "\"red\" is not a date");
}

static keel_module *no_model(keel_context *where, const keel_predictor_info *info, void *user) {
    return keel_sequential(where);
}

static keel_tensor *encode(keel_predictor *predictor, const char *cell) {
    return keel_encode_rows(predictor, 2, (const char *[]){"when", "x"}, 1,
                            (const char *[]){cell, "0.5"}, NULL);
}

static void predicting_reads_dates_as_training_did(void **state) {
    keel_dataset *data = open_cells(spell_days("%m/%d/%y|", 400, 1));
    keel_predictor *predictor =
        keel_predictor_new_with(context, keel_dataset_transforms(data), no_model, NULL);
    keel_loader_options in_order;
    keel_loader_options_init(&in_order, sizeof in_order);
    in_order.shuffle = false;
    keel_tensor *batch[2];
    assert_true(keel_loader_next(keel_dataset_loader(data, KEEL_SPLIT_TRAIN, &in_order), batch));
    keel_tensor *trained = keel_select(batch[0], 0, 21);
    assert_same(keel_select(encode(predictor, "11/3/14"), 0, 0), trained, 0);
    assert_same(keel_select(encode(predictor, "2014-11-03"), 0, 0), trained, 0);
    /* The calendar repeats after 400 years, and the trend stops with the training rows. */
    assert_same(encode(predictor, "2415-11-16"), encode(predictor, "2015-11-16"), 0);
    assert_fails(encode(predictor, "13/10/14"), KEEL_ERROR_FORMAT, "with the month first");
}

static keel_predictor *predictor_of(const char *cells) {
    return keel_predictor_new_with(context, keel_dataset_transforms(open_cells(cells)), no_model,
                                   NULL);
}

static void a_few_words_among_dates_are_gaps(void **state) {
    check_dates(spell_days("never|%F|TBD|tbd|", 100, 1), "auto", DAY, DAY + 99 * 86400);
    char cells[1024];
    snprintf(cells, sizeof cells, "%.900snever", spell_days("%F|", 12, 1));
    keel_predictor *predictor = predictor_of(cells);
    assert_same(encode(predictor, "open"), encode(predictor, ""), 0);
    assert_fails(encode(predictor, "2015-02-29"), KEEL_ERROR_FORMAT, "not a date");
    assert_fails(encode(predictor_of(spell_days("%F|", 12, 1)), "open"), KEEL_ERROR_FORMAT,
                 "not a date");
    const char *others[] = {"%Y-01-01|rolling|", "%F|%A|%B|"};
    for (int i = 0; i < COUNT(others); i++)
        assert_string_equal(keel_json_text(column_of(spell_days(others[i], 100, 3)), "kind"),
                            "category");
}

static void a_value_to_come_is_a_gap_among_numbers_and_a_value_among_words(void **state) {
    keel_predictor *predictor = predictor_of("1.5|2.5|TBD|4.5|7|8|Pending");
    assert_same(encode(predictor, "tba"), encode(predictor, ""), 0);
    assert_fails(encode(predictor, "forty"), KEEL_ERROR_FORMAT, "not a number");
    assert_int_equal(
        json_array_size(json_object_get(column_of("done|pending|TBD|done|TBD|pending"), "values")),
        3);
}

static keel_tensor *read_file_for(keel_predictor *predictor, const char *rows) {
    static char text[1 << 20];
    snprintf(text, sizeof text, "when,x\n%s", rows);
    keel_inputs *inputs = keel_open_inputs(predictor, write_text("new.csv", text), NULL);
    keel_tensor *first = keel_add_scalar(keel_inputs_next(inputs), 0);
    while (keel_inputs_next(inputs))
        continue;
    keel_inputs_free(inputs);
    return keel_ok(context) ? first : NULL;
}

static void a_later_file_may_settle_its_own_order(void **state) {
    keel_predictor *predictor = predictor_of(spell_days("%F %H:%M|", 400, -61));
    keel_tensor *expected = read_file_for(predictor, "1955-03-02 15:04,1\n1955-03-13,2\n,3\n");
    assert_same(read_file_for(predictor, "02.03.1955 15:04,1\n13.03.1955,2\nTBD,3\n"), expected, 0);
    assert_same(read_file_for(predictor, "3/2/55 3:04 PM,1\n3/13/55,2\nTotal,3\n"), expected, 0);
    assert_fails(read_file_for(predictor, "3/2/1955,1\n"), KEEL_ERROR_FORMAT, "did not settle");
    assert_fails(read_file_for(predictor, "3/2/1955,1\n13/2/1955,1\n2/13/1955,1\n"),
                 KEEL_ERROR_FORMAT, "did not settle");
    assert_fails(read_file_for(predictor, "24/03/05,1\n"), KEEL_ERROR_FORMAT, "did not settle");
    static char rows[1 << 19];
    int length = 0;
    for (int row = 0; row <= 40000; row++)
        length += sprintf(rows + length, "%s/1955,1\n", row < 40000 ? "13/2" : "2/13");
    assert_fails(read_file_for(predictor, rows), KEEL_ERROR_FORMAT,
                 "new.csv:40002: column \"when\": \"2/13/1955\" has its day and month in another");
}

static void an_identifier_that_many_rows_lack_tells_who_has_one(void **state) {
    assert_string_equal(keel_json_text(column_of(spell_days("C%j|", 100, 1)), "kind"),
                        "identifier");
    keel_predictor *predictor = predictor_of(spell_days("C%j||", 100, 1));
    assert_same(encode(predictor, "C300"), encode(predictor, "D1"), 0);
    assert_true(
        keel_item(keel_sum(keel_abs(keel_sub(encode(predictor, "D1"), encode(predictor, ""))),
                           KEEL_ALL_AXES, false)) > 0);
}

static void a_target_is_not_taken_for_what_it_is_not(void **state) {
    options.target = "when";
    assert_fails(open_cells(spell_days("%F|%F|%F|", 50, 1)), KEEL_ERROR_FORMAT, "holds dates");
    assert_fails(open_cells("2.5|2.5|2.5"), KEEL_ERROR_FORMAT, "has only the one value \"2.5\"");
    assert_int_equal(keel_dataset_describe(open_cells("120|95|310|95|180|240"))->class_count, 0);
    assert_int_equal(keel_dataset_describe(open_cells("1|2|3|4|5|1|2|3|4|5"))->class_count, 5);
    options.task = KEEL_TASK_CLASSIFY;
    assert_int_equal(keel_dataset_describe(open_cells(spell_days("%F|", 50, 1)))->class_count, 50);
}

#define DATE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

RUN_TESTS(DATE_TEST(one_row_anywhere_settles_the_order),
          DATE_TEST(an_order_that_no_row_settles_needs_the_flag),
          DATE_TEST(contradictions_and_slips_name_their_lines),
          DATE_TEST(many_days_in_eight_digits_are_dates),
          DATE_TEST(a_day_that_means_never_does_not_set_the_scale),
          DATE_TEST(a_few_words_among_dates_are_gaps),
          DATE_TEST(a_value_to_come_is_a_gap_among_numbers_and_a_value_among_words),
          DATE_TEST(a_later_file_may_settle_its_own_order),
          DATE_TEST(an_identifier_that_many_rows_lack_tells_who_has_one),
          DATE_TEST(a_target_is_not_taken_for_what_it_is_not),
          DATE_TEST(two_digit_years_lie_together),
          DATE_TEST(versions_seasons_and_scores_are_no_dates),
          DATE_TEST(numbers_are_dates_under_the_flag),
          DATE_TEST(predicting_reads_dates_as_training_did))
