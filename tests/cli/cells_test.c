/* What a table's cells are taken to mean. */
#include "support/command.h"
#include "support/files.h"

#define TRAIN "keel train mlp --steps 1 --hidden 2 --threads 1 --json --data cells.csv"

/* `cells` has texts between bars, each with a star and its count, or else in 40 rows. They go into
 * the column v, in turns. */
static void write_cells(const char *cells, bool as_target) {
    FILE *file = fopen(scratch_path("cells.csv"), "w");
    fputs(as_target ? "x,v\n" : "v,x,y\n", file);
    for (int turn = 0, row = 0; turn < 100; turn++) {
        for (const char *at = cells; at; at = strchr(at, '|') ? strchr(at, '|') + 1 : NULL) {
            int length = (int)strcspn(at, "*|");
            if (turn >= (at[length] == '*' ? strtol(at + length + 1, NULL, 10) : 40))
                continue;
            if (as_target)
                fprintf(file, "%d.5,%.*s\n", row, length, at);
            else
                fprintf(file, "%.*s,%d.5,%c\n", length, at, row, "pq"[row % 2]);
            row++;
        }
    }
    fclose(file);
}

static void assert_input(const char *cells, const char *flags, const char *expected) {
    write_cells(cells, false);
    check_holds(cells, run_remarks(line_of(TRAIN " --valid cells.csv%s", flags)),
                line_of("  v  %s\n", expected));
}

static void assert_target(const char *cells, const char *flags, const char *expected) {
    write_cells(cells, true);
    check_holds(cells, run_remarks(line_of(TRAIN "%s", flags)),
                line_of("  v  target, to %s\n", expected));
}

static void assert_asks(const char *cells, const char *question) {
    write_cells(cells, true);
    assert_refused(TRAIN, 1, question);
}

static void a_word_for_a_gap_is_one_among_numbers_and_a_value_among_words(void **state) {
    assert_input("1|2|none|NA|Nan|unknown", "", "number, 1 to 2; 160 missing");
    assert_input("1|2|none", " --categories v", "category, 2 values: 1, 2; 40 missing");
    assert_input("mild|none|NA|Nan|", "", "category, 4 values: mild, NA, Nan, none; 40 missing");
    assert_input("none|unknown", "", "category, 2 values: none, unknown");
    assert_input("#yes!|#N/A|#DIV/0!|\\N|a", "", "category, 2 values: #yes!, a; 120 missing");
    assert_input("NA", "", "constant, left out");
}

static void a_target_that_leaves_a_gap_open_is_asked_about(void **state) {
    assert_target("mild|none|unknown|", "", "classify, 3 values: mild, none, unknown");
    assert_target("NA|SA|APAC", "", "classify, 3 values: APAC, NA, SA");
    assert_target("Na|Cl|Null", "", "classify, 3 values: Cl, Na, Null");
    assert_target("?|!", "", "classify, 2 values: !, ?");
    assert_target("0|1|NA|Nan", "", "classify, 2 values: 0, 1");
    assert_target("0.5|1.5|none", "", "regress, 0.5 to 1.5");
    assert_target("cat|dog|#N/A|NULL*1", "", "classify, 2 values: cat, dog");
    assert_asks("YES|NO|NA*5", "cells.csv:4: the target column \"v\" has \"NA\" in 5 rows. If that "
                               "is a gap, give --target-gaps drop");
    assert_asks("cat|dog|nan", "--target-gaps");
    assert_asks("1|2|none", "--target-gaps");
    assert_target("1|2|none", " --target-gaps keep", "classify, 3 values: 1, 2, none");
    assert_target("1|2|none", " --target-gaps drop", "classify, 2 values: 1, 2");
    assert_target("mild|none|N/A", " --target-gaps drop", "classify, 2 values: mild, none");
    write_cells("NA|EU", true);
    assert_holds(run_remarks(TRAIN " --valid cells.csv"), "80 rows to train on, 80 held out");
}

static void padded_numbers_are_codes_and_come_back_as_written(void **state) {
    assert_input("007|7|120", "", "category, 3 values: 007, 7, 120");
    assert_input("038.10|038.1|250.10|250.1|V45*2", "",
                 "category, 5 values: 038.1, 038.10, 250.1, 250.10, V45");
    assert_input("007|120", " --numbers v", "number, 7 to 120");
    assert_input("0.5|0|10", "", "number, 0 to 10");
    assert_input("05|-3|12", "", "number, -3 to 12");
    assert_input("5*100|12*100|05*1", "", "number, 5 to 12");
    assert_target("007|7|038.10", "", "classify, 3 values: 007, 7, 038.10");
    assert_target("007|038.10", " --task regress", "regress, 7 to 38.1");
    assert_target("1|1.0*9|2", "", "classify, 2 values: 1, 2");
}

/* The first rows tell nothing of what follows them. */
static void write_late(const char *usual, const char *late, char separator) {
    FILE *file = fopen(scratch_path("cells.csv"), "w");
    fprintf(file, "v%cy\n", separator);
    for (int row = 0; row < 700; row++)
        fprintf(file, "%s%c%c\n", row < 600 ? usual : late, separator, "pq"[row % 2]);
    fclose(file);
}

static void what_comes_late_is_read_as_if_it_came_first(void **state) {
    write_late("250.10", "038.10", ',');
    assert_holds(run_remarks(TRAIN), "category, 2 values: 038.10, 250.10");
    write_late("987654321", "012345678", ',');
    assert_holds(run_remarks(TRAIN), "category, 2 values: 012345678, 987654321");
    write_late("999", "1.250", ';');
    assert_refused(TRAIN, 1, "cells.csv:602: column \"v\": \"1.250\" is ambiguous");
    assert_holds(run_remarks(TRAIN " --decimal comma"), "number, 999 to 1250");
}

static void spellings_merge_if_they_are_yes_and_no_or_one_is_a_slip(void **state) {
    assert_input("Yes*50|yes|NO*50|no|maybe", "", "category, 3 values: maybe, NO, Yes");
    assert_input("Y*50|y|N*50|n", "", "category, 2 values: N, Y");
    assert_input("Paris|paris*2|Köln|KÖLN*1", "", "category, 2 values: Köln, Paris");
    assert_input("male|male.*1|ｍａｌｅ*2|female", "", "category, 2 values: female, male");
    assert_input("MW|mW*10|kW|KW*1", "", "category, 3 values: kW, MW, mW");
    assert_input("a|A|b|B*1", "", "category, 4 values: A, a, B, b");
    assert_target("True*50|TRUE|False", "", "classify, 2 values: False, True");
    assert_target("spam|Spam*1|ham", "", "classify, 2 values: ham, spam");
    assert_asks("Ab*50|AB|c",
                "cells.csv:3: the target column \"v\" has \"Ab\" in 50 rows, \"AB\" in "
                "40 rows. If they are one class, give --target-spellings merge");
    assert_target("Ab*50|AB|c", " --target-spellings merge", "classify, 2 values: Ab, c");
    assert_target("Ab*50|AB|c", " --target-spellings keep", "classify, 3 values: AB, Ab, c");
    assert_target("3.1|3.10", " --task classify --target-spellings keep",
                  "classify, 2 values: 3.1, 3.10");
}

#define NO_BREAK "\xC2\xA0"
#define NO_WIDTH "\xE2\x80\x8B"
#define WIDE_SPACE "\xE3\x80\x80"
#define DIAERESIS "\xCC\x88"

static void unicode_has_one_space_and_one_form_of_a_letter(void **state) {
    assert_input("New York|New" NO_BREAK "York|New  York" WIDE_SPACE "|Köln|Ko" DIAERESIS
                 "ln" NO_WIDTH,
                 "", "category, 2 values: Köln, New York");
    assert_input("1" WIDE_SPACE "|2" NO_BREAK "000|" NO_BREAK, "", "number, 1 to 2000; 40 missing");
    write_text("names.csv", "unit" NO_BREAK "price,Gro" DIAERESIS "sse,x\n1,2,3\n4,5,7\n2,9,4\n");
    assert_holds(run_remarks("keel train mlp --steps 1 --data names.csv --target unit_price "
                             "--ignore grösse"),
                 "ignored");
}

static void predicting_finds_the_value_that_a_cell_spells(void **state) {
    static const struct {
        const char *values, *cell;
        float code;
    } cases[] = {{"MW|mW|kW", "mW", 2},
                 {"MW|mW|kW", " KW", 0},
                 {"MW|mW|kW", "mw", -1},
                 {"NA|none|", "NA", 0},
                 {"NA|none|", "NULL", NAN},
                 {"NA|none|", "unknown", -1},
                 {"007|120", "007", 0},
                 {"f|m|NA", "", 2},
                 {"EU|NA", "", NAN},
                 {"007|120", "7", -1},
                 {"1|2|3+", "2.0", 1},
                 {"a|A|b", "B", -1},
                 {"ΟΔΟΣ|b", "οδος", 1},
                 {"a b|Köln", "a" NO_BREAK "b", 0},
                 {"a b|Köln", "KO" DIAERESIS "LN", 1}};
    for (int i = 0; i < COUNT(cases); i++) {
        write_cells(cases[i].values, false);
        run_well(line_of(TRAIN " --ignore x --out run%d", i));
        keel_predictor *run = keel_open_run(context, scratch_path(line_of("run%d", i)));
        check_close(
            cases[i].cell,
            keel_item(keel_encode_rows(run, 1, (const char *[]){"v"}, 1, &cases[i].cell, NULL)),
            cases[i].code, 0);
    }
}

static void write_shops(int recurring, int times, int lone) {
    FILE *file = fopen(scratch_path("cells.csv"), "w");
    fputs("shop,y\n", file);
    for (int row = 0; row < recurring * times + lone; row++)
        fprintf(file, "s%d,%c\n", row < lone ? -1 - row : row % recurring, "pq"[row % 2]);
    fclose(file);
    write_text("few.csv", "shop,y\ns1,p\n");
}

static void a_category_keeps_every_value_that_recurs_up_to_the_limit(void **state) {
    write_shops(2500, 3, 40);
    assert_holds(
        run_remarks(TRAIN " --valid few.csv"),
        "2500 values: s0, s1, s10, s100, s1000, s1001, ...; left out 40 more that stand once");
    write_shops(3, 40, 200);
    assert_holds(run_remarks(TRAIN " --valid few.csv"), "3 values: s0, s1, s2; left out 200 more");
    write_shops(65536, 2, 0);
    assert_holds(run_remarks(TRAIN " --valid few.csv"), "category, 65536 values");
    write_shops(65537, 3, 0);
    assert_refused(TRAIN, 1,
                   "cells.csv: column \"shop\" has too many different values for a category: the "
                   "limit is 65536");
    write_shops(1, 0, 140000);
    assert_refused(TRAIN, 1, "no column is left to learn from");
}

static void write_long_row(size_t length) {
    FILE *file = fopen(scratch_path("cells.csv"), "w");
    fprintf(file, "x,note,y\r\n1,a,p\r\n2,b,q\r\n3,%*s,p\r\n5,c,q\r\n", (int)length - 4, "z");
    fclose(file);
}

static void a_row_may_be_as_long_as_the_limit_and_no_longer(void **state) {
    write_long_row(1 << 26);
    assert_holds(run_remarks(TRAIN " --ignore note"), "4 rows of 3 columns");
    write_long_row((1 << 26) + 1);
    assert_refused(TRAIN " --ignore note", 1, "cells.csv:4: the row is longer than the limit");
}

RUN_TESTS(TEST(a_word_for_a_gap_is_one_among_numbers_and_a_value_among_words),
          TEST(a_target_that_leaves_a_gap_open_is_asked_about),
          TEST(padded_numbers_are_codes_and_come_back_as_written),
          TEST(what_comes_late_is_read_as_if_it_came_first),
          TEST(spellings_merge_if_they_are_yes_and_no_or_one_is_a_slip),
          TEST(unicode_has_one_space_and_one_form_of_a_letter),
          TEST(predicting_finds_the_value_that_a_cell_spells),
          TEST(a_category_keeps_every_value_that_recurs_up_to_the_limit),
          TEST(a_row_may_be_as_long_as_the_limit_and_no_longer))
