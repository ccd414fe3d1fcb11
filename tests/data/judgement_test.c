/* Telling which job data is for. */
#include "support/command.h"
#include "support/garden.h"
#include "support/pictures.h"
#include "support/samples.h"
#include "support/shortage.h"

#include <keel/judgement.h>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define TABLE KEEL_DATA_TABLE
#define TEXTS KEEL_DATA_LABELLED_TEXTS
#define PICTURES KEEL_DATA_PICTURES
#define CHATS KEEL_DATA_CONVERSATIONS

static void add_file(const char *name, const char *content) {
    char *copy = strdup(content);
    keel_add_memory_file(context, name, copy, strlen(content), free, copy);
}

static void print_cell(FILE *stream, char code, int row) {
    static const char *const words[] = {"card", "late", "the", "my", "refund", "lost", "was"};
    int count = code == 'S' ? 4 : code == 'L' ? 14 : 0;
    for (int i = 0; i < count; i++)
        fprintf(stream, "%s ", words[(row / (1 + i) + i) % COUNT(words)]);
    if (count > 0 || code == 'W')
        fprintf(stream, "w%dx", row * 37 % 1009);
    if (code == 'N')
        fprintf(stream, "%d.5", row * 37 % 101);
    if (code == 'C')
        fputs(words[row % 3], stream);
    if (code == 'D')
        fprintf(stream, "2024-%02d-%02d", 1 + row % 12, 1 + row % 28);
    if (code == 'I')
        fprintf(stream, "%d", row + 1);
}

/* The row's @I counts up, @N is a number, @C a category, @D a date, @W a word of its own, and @S
 * and @L are a short and a long text. */
static void add_rows(const char *name, const char *header, const char *row) {
    char *content;
    size_t size;
    FILE *stream = open_memstream(&content, &size);
    fputs(header, stream);
    for (int i = 0; i < 40; i++) {
        for (const char *at = row; *at; at++)
            *at == '@' ? print_cell(stream, *++at, i) : (void)fputc(*at, stream);
        fputc('\n', stream);
    }
    fclose(stream);
    add_file(name, content);
    free(content);
}

static const keel_judgement *judge(const char *path, keel_dataset_options given) {
    keel_dataset_options options;
    keel_dataset_options_init(&options, sizeof options);
    given.size = options.size;
    given.marker = options.marker;
    given.run_format = options.run_format;
    return keel_judge_data(context, path, &given);
}

static void expect(const char *what, const keel_judgement *found, int64_t kind, int64_t rival) {
    if (!found)
        fail_msg("%s: %s", what, keel_error_message(context));
    else if (found->kind != kind || found->rival != rival || !(found->possible >> kind & 1))
        fail_msg("%s: is %d or %d, and not %d or %d, since it %s", what, (int)found->kind,
                 (int)found->rival, (int)kind, (int)rival, found->reason);
}

#define EXPECT(path, kind, rival) expect(path, keel_judge_data(context, path, NULL), kind, rival)

static void expect_refusal(const keel_judgement *found, const char *message) {
    assert_null(found);
    assert_holds(keel_error_message(context), message);
    keel_clear_error(context);
}

static const struct table_case {
    const char *header, *row;
    keel_data_kind kind;
    const char *target, *ignore;
} tables[] = {
    {"a,b,c", "@N,@N,@C", TABLE},
    {"text,topic", "@S,@C", TEXTS},
    {"topic,text", "@C,@L", TEXTS},
    {"review,stars", "@L,@N", TEXTS},
    {"text,topic", "@S,first", TEXTS},
    {"name,gender", "@W,@C", TEXTS},
    {"id,user,sent,text,label", "@I,@W,@D,@L,@C", TEXTS},
    {"id,keyword,place,text,target", "@I,@C,@C,@L,@C", TEXTS},
    {"premise,hypothesis,label", "@L,@S,@C", TEXTS},
    {"name,age,survived", "@S,@N,@C", TABLE},
    {"sold,address,price", "@D,@S,@N", TABLE},
    {"rooms,area,town,advert,price", "@N,@N,@C,@L,@N", TABLE},
    {"weight,size,town,advert,price", "@N kg,@N cm,@C,@L,@N", TABLE},
    {"title,body,reply,label", "@S,@L,@L,@C", TABLE},
    {"status,paid", "was paid in full @C,@C", TABLE},
    {"rooms,area,town,advert,price", "@N,@N,@C,@L,@N", TEXTS, .ignore = "rooms,area,town"},
    {"age,topic,text", "@N,@C,@S", TABLE, .target = "text"},
    {"text,topic,label", "@S,@C,@C", TABLE, .target = "topic"},
    {"file,label", "@W.jpg,@C", PICTURES},
    {"photo,rooms,price", "@W.jpg,@N,@N", TABLE},
};

static const char *replace_commas(const char *text, char separator) {
    char *copy = (char *)line_of("%s", text);
    for (char *at = copy; *at; at++)
        if (*at == ',')
            *at = separator;
    return copy;
}

static const char *as_json(const struct table_case *table) {
    char *names = (char *)line_of("%s", table->header), *cells = (char *)line_of("%s", table->row);
    const char *members = "";
    for (const char *name; (name = strsep(&names, ","));) {
        const char *cell = strsep(&cells, ","), *quote = strcmp(cell, "@N") == 0 ? "" : "\"";
        members = line_of("%s, \"%s\": %s%s%s", members, name, quote, cell, quote);
    }
    return line_of("{%s}", members + 2);
}

static void expect_table(const struct table_case *table, const char *path) {
    expect(line_of("%s in %s", table->header, path),
           judge(path, (keel_dataset_options){.target = table->target, .ignore = table->ignore}),
           table->kind, 0);
}

static void a_table_is_for_what_its_columns_hold_however_it_is_saved(void **state) {
    for (const struct table_case *table = tables; table < tables + COUNT(tables); table++) {
        for (const char *separator = ",;\t"; *separator; separator++) {
            const char *path = *separator == ',' ? "t.csv" : "t.txt";
            add_rows(path, line_of("%s\n", replace_commas(table->header, *separator)),
                     replace_commas(table->row, *separator));
            expect_table(table, path);
        }
        add_rows("t", "", as_json(table));
        expect_table(table, "t");
    }
    add_rows("t.data", "", "@N @N  @C");
    EXPECT("t.data", TABLE, 0);
    add_rows("t.txt", "", "@C\t@L\n");
    EXPECT("t.txt", TEXTS, 0);
    write_garden("garden", &(spelling){.above = "Beds\n\n", .encoding = "UTF-16", .gzipped = true});
    EXPECT(scratch_path("garden"), TABLE, 0);
}

static void options_that_name_columns_are_evidence(void **state) {
    add_rows("t.csv", "a,b,c,d,e\n", "@N,@N,@W,@N,@C");
    expect("text", judge("t.csv", (keel_dataset_options){.text = "c"}), TEXTS, 0);
    expect("paths", judge("t.csv", (keel_dataset_options){.paths = "c"}), PICTURES, 0);
    expect_refusal(judge("t.csv", (keel_dataset_options){.target = "f"}), "no column \"f\"");
    expect_refusal(judge("t.csv", (keel_dataset_options){.target = "a", .ignore = "a"}),
                   "which is the target");
}

static void every_layout_of_conversations_is_known(void **state) {
    static const char *const records[] = {
        "{\"messages\": [{\"role\": \"user\", \"content\": \"@S\"}, {\"role\": \"assistant\", "
        "\"content\": \"@C\"}], \"label\": 1}",
        "{\"conversations\": [{\"from\": \"human\", \"value\": \"@S\"}, {\"from\": \"gpt\", "
        "\"value\": \"@L\"}]}",
        "{\"instruction\": \"@S\", \"input\": \"\", \"output\": \"@L\", \"category\": \"@C\"}",
        "{\"prompt\": \"@S\", \"completion\": \"@C\"}",
        "{\"question\": \"@S\", \"answer\": \"@L\"}",
        /* Its fault is for the reader of conversations to name. */
        "{\"messages\": [{\"role\": \"nobody\", \"content\": \"@S\"}]}"};
    for (int i = 0; i < COUNT(records); i++) {
        add_rows("chats", "", records[i]);
        expect(records[i], keel_judge_data(context, "chats", NULL), CHATS, 0);
        add_rows("list/train.json", "[\n", line_of("%s,", records[i]));
        expect(records[i], keel_judge_data(context, "list", NULL), CHATS, 0);
    }
}

static void json_that_could_be_conversations_or_a_table_is_left_open(void **state) {
    add_rows("t.jsonl", "", "{\"question\": \"@L\", \"answer\": \"@C\"}");
    EXPECT("t.jsonl", TEXTS, CHATS);
    expect("target", judge("t.jsonl", (keel_dataset_options){.target = "answer"}), TEXTS, 0);
    add_rows("t.jsonl", "", "{\"prompt\": \"@L\", \"response\": \"@L\", \"label\": \"@C\"}");
    EXPECT("t.jsonl", TEXTS, CHATS);
    add_rows("t.jsonl", "", "{\"age\": @N, \"question\": \"@C\", \"response\": \"@C\"}");
    EXPECT("t.jsonl", TABLE, 0);
}

static void data_for_other_recipes_is_no_table(void **state) {
    write_bars("bars");
    EXPECT(scratch_path("bars"), KEEL_DATA_ARRAYS, 0);
    write_stories("stories");
    EXPECT(scratch_path("stories"), KEEL_DATA_STORIES, 0);
    write_tagged("tagged", 20, 9, 100, 4);
    EXPECT(scratch_path("tagged"), KEEL_DATA_SENTENCES, 0);
    add_rows("slashes", "", "@C/NN @W/VB ./.");
    EXPECT("slashes", KEEL_DATA_SENTENCES, 0);
    write_counting("counting");
    EXPECT(scratch_path("counting"), KEEL_DATA_TEXT, 0);
    add_rows("even", "", "@L");
    EXPECT("even", KEEL_DATA_TEXT, 0);
    add_rows("prose", "", "@S, @S.\n\n@L.\n@S, @C, and @L.");
    EXPECT("prose", KEEL_DATA_TEXT, 0);
}

static void add_class_files(const char *folder, const char *ending, int count) {
    for (int i = 0; i < 2 * count; i++)
        add_file(line_of("%s/%s/%d%s", folder, i % 2 ? "bus" : "train", i, ending), "x");
}

static void a_folder_is_for_what_most_of_its_files_are(void **state) {
    add_class_files("pets", ".JPG", 6);
    add_file("pets/labels.csv", "a,b\n");
    EXPECT("pets", PICTURES, 0);
    add_class_files("pets", ".txt", 6);
    EXPECT("pets", PICTURES, 0);
    add_class_files("mail/train", "", 30);
    add_class_files("mail/test", "", 2);
    add_class_files("mail/train", ".png", 1);
    EXPECT("mail", TEXTS, 0);
    add_class_files("mail/train", ".png", 6);
    EXPECT("mail", TEXTS, PICTURES);
    EXPECT("pets/bus", KEEL_DATA_UNLABELLED_IMAGES, 0);

    add_class_files("scans", ".bmp", 2);
    expect_refusal(keel_judge_data(context, "scans", NULL), "only of files such as scans/train/");
    add_file("flat/images/1.png", "x");
    add_file("flat/labels.csv", "a,b\n");
    expect_refusal(keel_judge_data(context, "flat", NULL), "such as flat/labels.csv");
    add_rows("flat/train.csv", "a,b\n", "@N,@C");
    expect_refusal(keel_judge_data(context, "flat", NULL), "name the file: flat/train.csv");
    expect_refusal(keel_judge_data(context, "nowhere", NULL), "nowhere: cannot open");
    expect_refusal(keel_judge_data(context, write_picture("1.png", 2, 2, 0, 1), NULL),
                   "is one picture");
}

static void a_table_of_pictures_is_told_by_the_files_that_it_names(void **state) {
    add_rows("set/train.csv", "id,breed\n", "@I,@C");
    EXPECT("set/train.csv", TABLE, 0);
    for (int i = 1; i <= 40; i++)
        add_file(line_of("set/images/%d.jpg", i), "x");
    EXPECT("set/train.csv", PICTURES, 0);
    EXPECT("set", PICTURES, 0);
    add_rows("set/wide.csv", "photo,age,site,size,sick\n", "images/@I.jpg,@N,@C,@N,@C");
    EXPECT("set/wide.csv", PICTURES, TABLE);
    expect("ignored", judge("set/wide.csv", (keel_dataset_options){.ignore = "photo"}), TABLE, 0);
}

static void nothing_is_read_of_a_pipe(void **state) {
    const char *path = scratch_path("pipe");
    assert_int_equal(mkfifo(path, 0600), 0);
    int ends = open(path, O_RDWR | O_NONBLOCK);
    char left[16];
    assert_int_equal(write(ends, "a,b\n1,2\n", 8), 8);
    EXPECT(path, TABLE, 0);
    expect("text", judge(path, (keel_dataset_options){.text = "a"}), TEXTS, 0);
    assert_int_equal(read(ends, left, sizeof left), 8);
    close(ends);
}

static void the_real_files_are_told_apart(void **state) {
    static const struct {
        const char *name;
        keel_data_kind kind;
    } files[] = {{"tabular/titanic.csv", TABLE},
                 {"tabular/penguins_raw.csv", TABLE},
                 {"sentences/banking77-train.csv.gz", TEXTS},
                 {"chat/e2e-train.jsonl.gz", CHATS},
                 {"chat/instructions.json.gz", CHATS},
                 {"text/tinyshakespeare.txt.gz", KEEL_DATA_TEXT},
                 {"babi/qa2_two-supporting-facts_test.txt.gz", KEEL_DATA_STORIES}};
    for (int i = 0; i < COUNT(files); i++)
        EXPECT(data_path(files[i].name), files[i].kind, 0);
    static const char *const corpora[] = {"conllu/wnut17-dev.conll",
                                          "conllu/en_ewt-ud-dev.conllu.gz"};
    for (int i = 0; i < COUNT(corpora); i++) {
        /* Under a name that says nothing. */
        assert_int_equal(symlink(data_path(corpora[i]), scratch_path(line_of("corpus%d", i))), 0);
        EXPECT(scratch_path(line_of("corpus%d", i)), KEEL_DATA_SENTENCES, 0);
    }
}

static const char *judged_path;
static uint64_t digest;

static void prepare_files(void) {
    add_rows("table", "text,topic\n", "@S,@C");
    add_class_files("pets", ".png", 2);
}

static void judge_path(void) {
    const keel_judgement *found = keel_judge_data(context, judged_path, NULL);
    digest = found ? digest_bytes(0, found->reason, strlen(found->reason)) : 0;
}

static uint64_t digest_of_reason(void) {
    return digest;
}

static void judging_survives_refused_memory(void **state) {
    for (int i = 0; i < 2; i++) {
        judged_path = i ? "pets" : "table";
        refuse_each_request((shortage){.name = judged_path,
                                       .prepare = prepare_files,
                                       .attempt = judge_path,
                                       .result = digest_of_reason});
    }
}

RUN_TESTS(TEST(a_table_is_for_what_its_columns_hold_however_it_is_saved),
          TEST(options_that_name_columns_are_evidence),
          TEST(every_layout_of_conversations_is_known),
          TEST(json_that_could_be_conversations_or_a_table_is_left_open),
          TEST(data_for_other_recipes_is_no_table),
          TEST(a_folder_is_for_what_most_of_its_files_are),
          TEST(a_table_of_pictures_is_told_by_the_files_that_it_names),
          TEST(nothing_is_read_of_a_pipe), TEST(the_real_files_are_told_apart),
          cmocka_unit_test(judging_survives_refused_memory))
