/* Training on tables. */
#include "support/command.h"
#include "support/files.h"
#include "support/garden.h"

#include <unistd.h>

#define TRAIN "keel train mlp --steps 6 --threads 1 --json --data "

static const spelling spellings[] = {
    {"semicolons", ";"},
    {"tabs", "\t"},
    {"bars", "|"},
    {"spaces", " ", .missing = "NA"},
    {"decimal commas", ";", .decimal_commas = true},
    {"quoted decimal commas", .decimal_commas = true},
    {"thousands", .grouped = true},
    {"German thousands", ";", .decimal_commas = true, .grouped = true},
    {"CRLF", .line_end = "\r\n"},
    {"CR", .line_end = "\r"},
    {"CR CR LF", .line_end = "\r\r\n"},
    {"no last line end", .no_last_line_end = true},
    {"all quoted", .quoted = true},
    {"padded", .padded = true},
    {"trailing separators", .trailing_separator = true},
    {"no header", .no_header = true},
    {"BOM", .byte_order_mark = true, .quoted = true},
    {"Excel's Unicode text", "\t", "\r\n", .encoding = "UTF-16LE", .byte_order_mark = true},
    {"big-endian UTF-16", .encoding = "UTF-16BE", .byte_order_mark = true},
    {"UTF-32", .encoding = "UTF-32LE", .byte_order_mark = true},
    {"Windows-1252", ";", .encoding = "WINDOWS-1252"},
    {"gzip", .gzipped = true},
    {"sep=", ";", .above = "sep=;\n"},
    {"titles", .above = "Garden survey, spring 2020\nExported by the office\n\n"},
    {"padded titles", .above = "Garden survey,,,,,,\nDate,2020-05-01,,,,,\n,,,,,,\n"},
    {"titles and no header", .above = "Garden survey\n\n", .no_header = true},
    {"comments", .above = "# beds, rows\n", .between = "# the east side, in the shade\n"},
    {"a comment as wide as the table", .above = "# beds, rows, and, all, the, other, things\n"},
    {"a row of groups", .above = "Plant,Size,Size,Bed,Bed,Bed,Plant\n"},
    {"a title with a number", .above = "Survey,,,,,,\nExported,,2024,,,,\n"},
    {"psql", "|", .under_header = "----+----+----\n", .below = "(120 rows)\n", .padded = true},
    {"a footer with a comma", .below = "Source: the office, 2020\n"},
    {"#WERT!", .missing = "#WERT!"},
    {"units", .under_header = ",m,g,,,,\n"},
    {"underline", .under_header = "--,--,--,--,--,--,--\n"},
    {"blank lines", .between = "\n  \n", .below = "\n\n"},
    {"joined files", .between = "id,height,weight,soil,planted,note,kind\n"},
    {"footer", .below = "\nSource: the office\n(120 rows)\n"},
    {"NA", .missing = "NA"},
    {"n/a", .missing = "n/a"},
    {"?", .missing = "?"},
    {"-", .missing = "-"},
    {"NULL", .missing = "NULL"},
    {"#N/A", .missing = "#N/A"},
};

/* Training passes over these rows, and predicting gives a row for each. */
static const struct {
    spelling way;
    int64_t more_rows;
} longer_spellings[] = {
    {{"a total", .below = "Total,240,300000,,,,120\n"}, 1},
    {{"a total and a footer", .below = "Total,240,300000,,,,120\n\nSource: the office\n"}, 1},
    {{"empty rows", .under_header = ",,,,,,\n", .between = ",,,,,,\n", .below = "\n,,,,,,\n"}, 4},
    {{"padded comments", .between = "# east,,,,,,\n"}, 2},
    {{"rows with no target",
      .below = "121,1.5,2000,sand,2020-01-01,x,\n122,1.5,2000,sand,2020-01-01,y,NA\n"},
     2},
};

static void every_spelling_gives_the_clean_result(void **state) {
    write_garden("clean.csv", &(spelling){0});
    double loss = number(run_json(TRAIN "clean.csv --out clean"), "valid_loss");
    char *predictions = strdup(run_well("keel predict clean --data clean.csv")->output);
    for (const spelling *way = spellings; way < spellings + COUNT(spellings); way++) {
        write_garden("other.csv", way);
        if (number(run_json(TRAIN "other.csv"), "valid_loss") != loss)
            fail_msg("%s trains to another loss", way->name);
        const char *again = run_well("keel predict clean --data other.csv")->output;
        if (strcmp(again, predictions) != 0)
            fail_msg("%s gives other predictions", way->name);
    }
    free(predictions);
    for (int i = 0; i < COUNT(longer_spellings); i++) {
        write_garden("other.csv", &longer_spellings[i].way);
        check_close(longer_spellings[i].way.name, number(run_json(TRAIN "other.csv"), "valid_loss"),
                    loss, 0);
        assert_int_equal(json_array_size(run_json("keel predict clean --data other.csv --json")),
                         GARDEN_ROWS + longer_spellings[i].more_rows);
    }
}

static void what_was_decided_is_printed_and_can_be_overruled(void **state) {
    write_garden("garden.csv", &(spelling){0});
    assert_holds(run_remarks(TRAIN "garden.csv"),
                 "garden.csv: 120 rows of 7 columns, separated by commas; the header is line 1\n"
                 "  id       identifier, left out\n  height   number, 0 to 3.95");
    const char *remarks = run_remarks(TRAIN "garden.csv");
    assert_holds(remarks, "; 13 missing\n  soil     category, 3 values: clay, l\xC3\xB6ss, sand\n"
                          "  planted  date, left out\n  note     text, left out\n"
                          "  kind     target, to classify, 3 values: fern, rose, \xC3\xA9rable\n");
    remarks = run_remarks(
        TRAIN "garden.csv --target HEIGHT --ignore 3,Soil --numbers id --categories planted");
    assert_holds(remarks, "id       number, 1 to 120\n  height   target, to regress");
    assert_holds(
        remarks,
        "weight   ignored, left out\n  soil     ignored, left out\n  planted  category, 12 values");
    assert_holds(run_remarks(TRAIN "garden.csv --target 1 --task classify"),
                 "to classify, 120 values");
}

static void a_flag_about_a_column_never_moves_the_target(void **state) {
    write_text("marks.csv", "a,b,mark\n1,0.5,3\n4,0.1,2\n2,0.7,3\n9,0.2,1\n");
    assert_holds(run_remarks(TRAIN "marks.csv --categories mark"), "mark  target, to classify");
    assert_holds(run_remarks(TRAIN "marks.csv --numbers a,mark"), "mark  target, to regress");
    assert_holds(run_remarks(TRAIN "marks.csv --target b --categories b"),
                 "b     target, to classify");
    assert_refused(TRAIN "marks.csv --ignore mark", 1,
                   "--ignore names column \"mark\", which is the target; --target names another");
    assert_refused(TRAIN "marks.csv --categories mark --task regress", 1,
                   "another flag says to regress it");
}

static void the_model_learns_and_regression_is_in_the_targets_units(void **state) {
    write_garden("garden.csv", &(spelling){0});
    assert_true(number(run_json("keel train mlp --json --data garden.csv --test garden.csv"),
                       "test_accuracy") > 0.95);
    char table[8192] = "x,y\n";
    for (int x = 1; x <= 200; x++)
        snprintf(table + strlen(table), 32, "%d,%d\n", x, 100000 + 50 * x);
    write_text("line.csv", table);
    double rmse =
        number(run_json("keel train mlp --json --data line.csv --valid line.csv --out line"),
               "valid_rmse");
    const json_t *rows = run_json("keel predict line --data line.csv --json");
    double squares = 0;
    for (size_t i = 0; i < 200; i++)
        squares += pow(number(json_array_get(rows, i), "prediction") - 100050 - 50 * (double)i, 2);
    assert_true(rmse < 100);
    assert_close(sqrt(squares / 200), rmse, 1e-2);
}

static void transforms_are_fitted_on_the_training_rows_alone(void **state) {
    write_text("fit.csv", "a,b,y\n1,red,no\n3,blue,yes\n,red,no\n8,Red,yes\n");
    write_text("held.csv", "y,b,a\nno,green,1000\nmaybe,red,2000\n");
    assert_holds(run_remarks(TRAIN "fit.csv --valid held.csv --out fitted"),
                 "held.csv: 1 of 2 rows have a class that");
    json_t *run = json_load_file(scratch_path("fitted/run.json"), 0, NULL);
    const json_t *columns =
        json_object_get(json_object_get(json_object_get(run, "description"), "inputs"), "columns");
    assert_close(number(json_array_get(columns, 0), "mean"), 4, 1e-7);
    assert_close(number(json_array_get(columns, 0), "deviation"), sqrt(26.0 / 3), 1e-6);
    assert_int_equal(json_array_size(json_object_get(json_array_get(columns, 1), "values")), 2);
    json_decref(run);

    /* With a tenth held out, the mean leaves out exactly one of these powers of two. */
    write_text("tenth.csv", "a,y\n1,p\n2,q\n4,p\n8,q\n16,p\n32,q\n64,p\n128,q\n256,p\n512,q\n");
    run_well(TRAIN "tenth.csv --out tenth");
    run = json_load_file(scratch_path("tenth/run.json"), 0, NULL);
    columns =
        json_object_get(json_object_get(json_object_get(run, "description"), "inputs"), "columns");
    double power = log2(1023 - 9 * number(json_array_get(columns, 0), "mean"));
    assert_close(power, round(power), 1e-4);
    json_decref(run);
}

static void headers_of_all_kinds_are_found(void **state) {
    static const char *const cases[][2] = {
        {"0,1,2,3\n5.5,1.5,7,a\n4.5,2.5,9,b\n3.5,0.5,2,a\n",
         "3 rows of 4 columns, separated by commas; the header is line 1"},
        {"land,2019,2020,2021\nA,5,1,7\nB,4,2,9\nA,3,8,7\n", "the header is line 1"},
        {"colour,shape,eat\nred,flat,yes\nblue,bell,no\nred,bell,yes\n", "3 rows of 3 columns"},
        {"red,flat,yes\nblue,bell,no\nred,bell,yes\nblue,flat,no\n",
         "4 rows of 3 columns, separated by commas; no header"},
        {"\"x\" \"y\"\n\"1\" 0.5 \"a\"\n\"2\" 0.7 \"b\"\n\"3\" 0.1 \"a\"\n", "y         target"},
        {"# x y\n0.5 1\n0.7   0\n 0.1 1\n", "  x  number"},
        {",x,y\n0,0.5,a\n1,0.7,b\n2,0.1,a\n", "  column 1  number"},
        {"x,x,y\n1,0.5,a\n4,0.7,b\n2,0.1,a\n", "  x (2)  number"},
        {"\"cost,\nnet\",y\n$1.50,a\n(2.25),b\n$0.10,a\n", "  cost, net  number, -2.25 to 1.5"},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        write_text("header.csv", cases[i][0]);
        assert_holds(run_remarks(TRAIN "header.csv"), cases[i][1]);
    }
    write_text("years.csv", "land,2019,2020\nA,5,1\nB,4,2\nA,3,1\n");
    assert_holds(run_remarks(TRAIN "years.csv --header yes --target 2020"), "2020  target");
}

#define ROWS "1.5,a\n2.5,b\n3.5,a\n4.5,b\n5.5,a\n"

static void bad_tables_are_refused_with_the_place_and_the_cause(void **state) {
    static const char *const cases[][2] = {
        {"age,y\n" ROWS "forty,b\n", "bad.csv:7: column \"age\": \"forty\" is not a number"},
        {"age,y\nforty,b\n" ROWS, "bad.csv:2: column \"age\": \"forty\" is not a number"},
        {"age,y\r\n1,\"a\r\nb\"\r\n\r\n" ROWS "1e99,b\n",
         "bad.csv:10: column \"age\": \"1e99\" is too large"},
        {"age,y\n" ROWS "\"6,5\",b\n",
         "bad.csv:7: column \"age\": \"6,5\" is not a number with the column's decimal mark"},
        {"age,y\n" ROWS "6.5,b,c\n" ROWS, "bad.csv:7: the row has 3 cells, but the header has 2"},
        {"age,y\n" ROWS "6.", "bad.csv:7: the row has 1 cell, but the header has 2"},
        {"age,y\n" ROWS "oops\n" ROWS, "bad.csv:7: the row has too few cells"},
        {"age,y\n" ROWS "6.5,\"b\n" ROWS, "bad.csv:7: the row opens a quote that is never closed"},
        {"a,y\n1.5,2.5,p\n2.5,1.5,q\n3.5,2.5,p\n",
         "bad.csv:2: the row has 3 cells, but the header has 2"},
        {"age:y\n1.5:a\n2.5:b\n", "bad.csv: has only one column"},
        {"x;y\n1,250;a\n2,500;b\n3,750;a\n", "bad.csv:2: column \"x\": \"1,250\" is ambiguous"},
        {"x,y\n1,a\n2,a\n", "has only the one value \"a\""},
        {"x,y\n1,a\n1,b\n", "no column is left to learn from"},
        {"x,y\n1,\n2,\n", "no row has a value in the target column \"y\""},
        {"x,y\n", "bad.csv: has a header, but no rows"},
        {"\n\n", "bad.csv: the file is empty"},
        {"PK\3\4", "bad.csv: cannot open"},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        write_text("bad.csv", cases[i][0]);
        assert_refused(TRAIN "bad.csv --out never", 1, cases[i][1]);
    }
    assert_false(file_exists("never"));
    write_text("bad.csv", "x;y\n1,250;a\n2,500;b\n3,750;a\n");
    assert_holds(run_remarks(TRAIN "bad.csv --decimal comma"), "1.25 to 3.75");
    assert_holds(run_remarks(TRAIN "bad.csv --decimal point"), "1250 to 3750");
    write_garden("garden.csv", &(spelling){0});
    assert_refused(TRAIN "garden.csv --target kidn", 1,
                   "no column \"kidn\" for --target. Did you mean \"kind\"?");
    assert_refused(TRAIN "garden.csv --target 8", 1, "numbered 1 to 7");
    assert_refused(TRAIN "garden.csv --target note", 1, "too many to be classes");
    assert_refused(TRAIN "garden.csv --task regress", 1, "garden.csv:2: column \"kind\"");
}

static void write_rows(const char *name, const char *header, const char *format, int base,
                       int modulus) {
    FILE *file = fopen(scratch_path(name), "w");
    fputs(header, file);
    for (int row = 0; row < 90; row++)
        fprintf(file, format, base + row % modulus, row % 2);
    fclose(file);
}

static void long_codes_stay_apart_and_units_are_reported(void **state) {
    write_rows("codes.csv", "shop,y\n", "%d,%d\n", 100000001, 3);
    assert_holds(run_remarks(TRAIN "codes.csv --categories shop --out codes"),
                 "3 values: 100000001, 100000002, 100000003");
    assert_null(strstr(run_remarks("keel predict codes --data codes.csv"), "never saw"));
    write_rows("times.csv", "y,x\n", "%d,%d\n", 1700000000, 90);
    assert_holds(run_remarks(TRAIN "times.csv --target y"), "target, to regress");
    write_text("years.csv", "year,x,y\n2001,5,a\n2002,1,b\n2003,5,a\n2004,1,b\n2005,5,a\n2006,1,b\n"
                            "2007,5,a\n2008,1,b\n2009,5,a\n2010,1,b\n");
    assert_holds(run_remarks(TRAIN "years.csv"), "year  number, 2001 to 2010");
    write_rows("units.csv", "mass,y\n", "%d.5 kg,%d\n", 40, 60);
    assert_refused(TRAIN "units.csv", 1,
                   "units.csv:2: column \"mass\": \"40.5 kg\" is not a number");
}

/* Rows, quotes and characters fall across the pieces that the file is read in, and across chunks.
 */
static void a_long_table_is_read_whole(void **state) {
    FILE *file = fopen(scratch_path("long.csv"), "w");
    fputs("a;text;late;y\r\n", file);
    for (int row = 0; row < 300000; row++)
        fprintf(file, "%d;\"%s\";%s;%d\r\n", row % 1000, row % 3 ? "\xE2\x82\xAC\"\"\r\n" : "x",
                row < 299999 ? "1" : "2,5", row % 2);
    fclose(file);
    const char *remarks = run_remarks(TRAIN "long.csv --hidden 2 --batch 5000");
    assert_holds(remarks, "300000 rows of 4 columns");
    assert_holds(remarks, "category, 2 values");
    assert_holds(remarks, "number, 1 to 2.5; decimal commas");
    file = fopen(scratch_path("long.csv"), "a");
    long length = ftell(file);
    fputs("Total;;300001,5;150000\r\n", file);
    fflush(file);
    assert_holds(run_remarks(TRAIN "long.csv --hidden 2 --batch 5000"), "300000 rows of 4 columns");
    assert_int_equal(ftruncate(fileno(file), length), 0);
    fputs("oops;x;1;0\r\n", file);
    fclose(file);
    assert_refused(TRAIN "long.csv", 1, "long.csv:500002: column \"a\"");
}

static double mean_accuracy(const char *file, const char *target) {
    double sum = 0;
    for (int seed = 0; seed < 5; seed++)
        sum += number(run_json(line_of("keel train mlp --json --data %s --target %s --seed %d",
                                       data_path(file), target, seed)),
                      "valid_accuracy");
    return sum / 5;
}

static void real_tables_reach_their_accuracy(void **state) {
    assert_true(mean_accuracy("tabular/penguins.csv", "species") >= 0.97);
    assert_true(mean_accuracy("tabular/titanic.csv", "survived") >= 0.78);
    static const struct {
        const char *file, *target;
        double least;
    } others[] = {{"tabular/penguins_raw.csv", "species", 0.94},
                  {"tabular/winequality-red.csv", "quality", 0.52},
                  {"tabular/winequality-white.csv", "quality", 0.5}};
    for (int i = 0; i < COUNT(others); i++)
        assert_true(number(run_json(line_of("keel train mlp --json --data %s --target %s",
                                            data_path(others[i].file), others[i].target)),
                           "valid_accuracy") >= others[i].least);
}

RUN_TESTS(TEST(every_spelling_gives_the_clean_result),
          TEST(what_was_decided_is_printed_and_can_be_overruled),
          TEST(a_flag_about_a_column_never_moves_the_target),
          TEST(the_model_learns_and_regression_is_in_the_targets_units),
          TEST(transforms_are_fitted_on_the_training_rows_alone),
          TEST(headers_of_all_kinds_are_found),
          TEST(bad_tables_are_refused_with_the_place_and_the_cause),
          TEST(long_codes_stay_apart_and_units_are_reported), TEST(a_long_table_is_read_whole),
          TEST(real_tables_reach_their_accuracy))
