/* Texts with no labels. */
#include "support/command.h"
#include "support/files.h"
#include "support/shortage.h"

#include <keel/texts.h>

#include <unistd.h>

#define COLUMN(name, kind) "{\"name\": \"" name "\", \"kind\": \"" kind "\"}"
#define RUN(texts, header, columns)                                                                \
    "{\"inputs\": {\"texts\": " #texts ", \"header\": " #header ", \"columns\": [" columns "]}}"
#define SINGLES RUN(1, true, COLUMN("body", "input") ", " COLUMN("y", "target"))
#define HEADLESS RUN(1, false, COLUMN("column 1", "target") ", " COLUMN("column 2", "input"))
#define PAIRS RUN(2, true, COLUMN("b", "second input") ", " COLUMN("a", "input"))

static char notes[4096], shown[4096];

static void keep_note(const char *text, void *user) {
    snprintf(notes + strlen(notes), sizeof notes - strlen(notes), "%s\n", text);
}

/* As "TEXT+SECOND;" or "NAME=TEXT;". With content, the file is in memory. */
static const char *show(const char *path, const char *content, const char *run, const char *named) {
    keel_dataset_options options;
    keel_dataset_options_init(&options, sizeof options);
    options.text = named;
    *notes = *shown = '\0';
    keel_on_note(context, keep_note, NULL);
    if (content)
        keel_add_memory_file(context, path, content, strlen(content), NULL, NULL);
    keel_texts *texts = keel_open_texts(context, path, run, &options);
    for (const keel_text_rows *rows; (rows = keel_texts_next(texts));)
        for (int64_t i = 0; i < rows->count; i++)
            snprintf(shown + strlen(shown), sizeof shown - strlen(shown), "%s%s%s%s%s;",
                     rows->names ? strrchr(rows->names[i], '/') + 1 : "", rows->names ? "=" : "",
                     rows->texts[i], rows->seconds ? "+" : "",
                     rows->seconds ? rows->seconds[i] : "");
    keel_texts_free(texts);
    return shown;
}

static void each_row_of_any_layout_is_one_text(void **state) {
    static const struct {
        const char *path, *content, *run, *named;
    } cases[] = {{"a.txt", "my body, it hurts\n\n# a \"b\"\n"},
                 {"a.txt", "\xEF\xBB\xBF my body, it hurts \r\n \r\n# a \"b\"", SINGLES},
                 {"a.csv", "id,Body\n1,\"my body, it hurts\"\n2,\n3,\"# a \"\"b\"\"\"\n", SINGLES},
                 {"a.txt", "Body;y\nmy body, it hurts;a\n;\n# a \"b\";\n", SINGLES},
                 {"a.csv", "body\nmy body, it hurts\n\n# a \"b\"\n", SINGLES},
                 {"a.csv", "\"words\"\n\"my body, it hurts\"\n\"\"\n\"# a \"\"b\"\"\"\n"},
                 {"a.csv", "\"my body, it hurts\"\n\n\"# a \"\"b\"\"\"\n"},
                 {"a.tsv", "n\twords\ty\n1\tmy body, it hurts\ta\n2\t\ta\n3\t# a \"b\"\tb\n"},
                 {"a.tsv", "a\tmy body, it hurts\nb\t\nc\t# a \"b\"\n", HEADLESS},
                 {"a.dat", "body|other\nx|my body, it hurts\nx|\nx|# a \"b\"\n", SINGLES, "other"}};
    for (int i = 0; i < COUNT(cases); i++) {
        check_holds(
            cases[i].content,
            line_of("<%s>", show(cases[i].path, cases[i].content, cases[i].run, cases[i].named)),
            "<my body, it hurts;;# a \"b\";>");
        assert_holds(notes, "the text is empty; 1 such row gets a result anyway");
    }
    assert_string_equal(show("a.txt", "body, mind and soul\n", SINGLES, NULL),
                        "body, mind and soul;");
    assert_string_equal(show("a.txt", "", NULL, NULL), "");
}

static void a_table_with_no_header_is_known_by_its_labels(void **state) {
    static const char run[] =
        "{\"outputs\": {\"classes\": [\"ham\", \"spam\"]}, \"inputs\": {\"texts\": 1, \"header\": "
        "false, \"columns\": [" COLUMN("column 1", "target") "," COLUMN("column 2", "input") "]}}";
    assert_string_equal(show("sms", "ham\tsee you\nspam\twin, now\n", run, NULL),
                        "see you;win, now;");
    assert_string_equal(show("sms", "ham, please\nand eggs, too\n", run, NULL),
                        "ham, please;and eggs, too;");
}

static void a_stray_quote_between_tabs_swallows_no_row(void **state) {
    static const char *const cases[][2] = {
        {"body\ty\nf\tc\n\"So it\ta\nwent\tb\non.\"\ta\nend\tb\n", "f;\"So it;went;on.\";end;"},
        {"y\tbody\r\na\tf\r\na\t\"So\r\nb\ton\"\r\n", "f;\"So;on\";"},
        {"body\ty\nf\tc\n\"So it\ta\nwent\tb\n\n", "f;\"So it;went;"},
        {"body\ty\nf\tc\n\"So\nit\"\ta\n\"a\tb\nc\td\"\tb\n", "f;So\nit;a\tb\nc\td;"},
        {"y\tbody\na\tf\na\t\"So\n\tit\"\n", "f;So\n\tit;"},
        {"n\tbody\ty\n1\tf\ta\n2\t\"So\nit\"\ta\n", "f;So\nit;"}};
    for (int i = 0; i < COUNT(cases); i++)
        assert_string_equal(show("a.tsv", cases[i][0], SINGLES, NULL), cases[i][1]);
    assert_string_equal(
        show("a.tsv", "text\tlabel\n\"So it went\ta\nand it ended\tb\n", NULL, NULL),
        "\"So it went;and it ended;");
}

static void pairs_come_as_in_training(void **state) {
    assert_string_equal(show("a.txt", "b,a\nx,y\n", PAIRS, NULL), "y+x;");
    assert_string_equal(show("a.csv", "p,q\nx,y\n", PAIRS, "p,q"), "x+y;");
    assert_fails(show("a.csv", "p,q\nx,y\n", PAIRS, "p"), KEEL_ERROR_FORMAT, "trained on pairs");
    assert_fails(show("a.csv", "p,q\nx,y\n", SINGLES, "p,q"), KEEL_ERROR_FORMAT, "single texts");
    assert_fails(show("a.csv", "a,q\nx,y\n", PAIRS, NULL), KEEL_ERROR_FORMAT, "no column \"b\"");
    assert_fails(show("a.txt", "one text\nand another\n", PAIRS, NULL), KEEL_ERROR_FORMAT, "pairs");
    assert_string_equal(
        show("a.txt", "{\"b\": \"x\", \"a\": \"y\"}\n{\"a\": \"z\"}\n", PAIRS, NULL), "y+x;z+;");
}

static void a_folder_gives_a_text_for_each_file(void **state) {
    write_text("notes/b.txt", "one\ntwo\n");
    write_text("notes/a/c", "");
    write_text("notes/d.png", "");
    assert_string_equal(show(scratch_path("notes"), NULL, NULL, NULL), "b.txt=one\ntwo;c=;");
}

static void a_table_may_come_through_a_pipe(void **state) {
    static const char table[] = "y,body\na,\"one, two\"\n";
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], table, strlen(table)), strlen(table));
    close(ends[1]);
    assert_string_equal(show(line_of("/dev/fd/%d", ends[0]), NULL, SINGLES, NULL), "one, two;");
    close(ends[0]);
}

static void a_long_file_is_read_without_being_held(void **state) {
    enum {
        ROWS = 200000
    };
    FILE *file = fopen(scratch_path("long.txt"), "w");
    for (int row = 0; row < ROWS; row++)
        fprintf(file, "%06d is the number of this line\n", row);
    fclose(file);
    keel_texts *texts = keel_open_texts(context, scratch_path("long.txt"), NULL, NULL);
    int64_t count = 0;
    for (const keel_text_rows *rows; (rows = keel_texts_next(texts));) {
        assert_int_equal(strtol(rows->texts[0], NULL, 10), count);
        assert_int_equal(rows->lines[0], count + 1);
        count += rows->count;
        assert_close(rows->share, (double)count / ROWS, 0.01);
        assert_true(context_allocator.live_bytes < 3000000);
    }
    assert_int_equal(count, ROWS);
}

static void read_three_ways(void) {
    show("a.csv", "p,q\nx,y\n", NULL, "p,q");
    show("a.txt", "x\n\n", SINGLES, NULL);
    show("b.txt", "y,body\nx,y\n", SINGLES, NULL);
}

static uint64_t digest_texts(void) {
    return digest_bytes(0, shown, strlen(shown));
}

static void reading_survives_refused_memory(void **state) {
    refuse_each_request(
        (shortage){.name = "reading", .attempt = read_three_ways, .result = digest_texts});
}

RUN_TESTS(TEST(each_row_of_any_layout_is_one_text), TEST(pairs_come_as_in_training),
          TEST(a_table_with_no_header_is_known_by_its_labels),
          TEST(a_stray_quote_between_tabs_swallows_no_row),
          TEST(a_folder_gives_a_text_for_each_file), TEST(a_table_may_come_through_a_pipe),
          TEST(a_long_file_is_read_without_being_held),
          cmocka_unit_test(reading_survives_refused_memory))
