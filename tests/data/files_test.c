/* Text files, and each kind of data in memory, through libkeel-data's public headers. */
#include "os/lookup.h"
#include "os/path.h"
#include "support/files.h"
#include "support/gzip.h"
#include "support/shortage.h"
#include "tensor/object.h"

#include <keel/pictures.h>
#include <keel/text_file.h>
#include <keel/texts.h>

#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>

#define STORED KEEL_SOURCE_FOLDER "/tests/fixtures/runs/1.0/"

static char notes[4096];

static void keep_note(const char *text, void *user) {
    snprintf(notes + strlen(notes), sizeof notes - strlen(notes), "%s\n", text);
}

static void listen_for_notes(void) {
    *notes = '\0';
    keel_on_note(context, keep_note, NULL);
}

static keel_tensor *load_text(const char *path, const char *encoding, int64_t max_bytes) {
    keel_text_options options;
    keel_text_options_init(&options, sizeof options);
    options.encoding = encoding;
    options.max_bytes = max_bytes;
    return keel_load_text(context, path, &options);
}

static void text_comes_whole_as_utf8(void **state) {
    listen_for_notes();
    keel_tensor *text =
        keel_load_text(context, write_text("a.txt", "\xEF\xBB\xBFK\xC3\xB6ln\r\nBonn"), NULL);
    assert_string_equal(keel_data(text), "Köln\r\nBonn");
    assert_int_equal(keel_numel(text), strlen("Köln\r\nBonn"));
    assert_string_equal(keel_data(keel_load_text(context, write_text("a.txt", ""), NULL)), "");
    assert_string_equal(notes, "");

    char packed[128];
    size_t size = gzip_into(packed, sizeof packed, "\xFF\xFEK\0\xF6\0l\0n\0", 10);
    assert_string_equal(keel_data(load_text(write_file("a.gz", packed, size), NULL, 0)), "Köln");
    assert_non_null(strstr(notes, "a.gz: read as UTF-16"));
    assert_string_equal(keel_data(load_text(write_text("a.txt", "\xE4\xE0"), "cp1251", 4)), "да");
}

static void what_is_no_text_is_refused(void **state) {
    assert_null(keel_load_text(NULL, "a.txt", NULL));
    assert_fails(keel_load_text(context, NULL, NULL), KEEL_ERROR_ARGUMENT, "the path is NULL");
    assert_fails(keel_load_text(context, "a.txt", &(keel_text_options){0}), KEEL_ERROR_ARGUMENT,
                 "keel_text_options");
    assert_fails(load_text("a.txt", NULL, -1), KEEL_ERROR_ARGUMENT, "max_bytes");
    assert_fails(load_text(scratch_path("none"), NULL, 0), KEEL_ERROR_FILE, "none: cannot open");
    assert_fails(load_text(write_file("a.bin", "a\0b", 3), NULL, 0), KEEL_ERROR_FORMAT,
                 "a.bin: is not text");
    assert_fails(load_text(write_file("a.bin", "\xFF\xD8\xFF\xE0\0\x10JFIF\0", 11), NULL, 0),
                 KEEL_ERROR_FORMAT, "it is a picture");
    assert_fails(load_text(write_file("a.xlsx", "PK\3\4\24\0\0\0\10\0", 10), NULL, 0),
                 KEEL_ERROR_FORMAT, "save it as CSV");
    assert_fails(load_text(write_file("a.bin", "\0\0\0\30ftypheic\0", 13), NULL, 0),
                 KEEL_ERROR_FORMAT, "no PNG, JPEG or WebP");
    assert_fails(load_text(write_text("a.txt", "four"), NULL, 3), KEEL_ERROR_FORMAT,
                 "a.txt: holds more than 3 bytes");
    assert_fails(load_text(write_file("a.txt", "\0\x20\0\0", 4), "ucs-4be", 0), KEEL_ERROR_FORMAT,
                 "damaged");
    assert_fails(load_text(write_text("a.txt", "four"), "runes", 0), KEEL_ERROR_FORMAT, "runes");
}

static void add_file(const char *source, const char *path, bool gzipped) {
    size_t size;
    char *bytes = read_file(source, &size);
    if (gzipped) {
        char *packed = malloc(size + 256);
        size = gzip_into(packed, size + 256, bytes, size);
        free(bytes);
        bytes = packed;
    }
    assert_true(keel_add_memory_file(context, path, bytes, size, free, bytes));
}

static void add_tree(const char *source, const char *path, bool gzipped) {
    keel_memory *memory = keel_context_memory(context);
    if (!keel_finds_folder(memory, source)) {
        add_file(source, path, gzipped);
        return;
    }
    keel_folder_listing listing;
    assert_true(keel_list_folder(memory, source, &listing));
    const keel_vocabulary *lists[] = {&listing.files, &listing.folders};
    for (int list = 0; list < COUNT(lists); list++) {
        for (int64_t i = 0; i < keel_vocabulary_count(lists[list]); i++) {
            const char *name = keel_vocabulary_text(lists[list], i);
            add_tree(KEEL_PATH(source, name), KEEL_PATH(path, name), gzipped);
        }
    }
    keel_folder_listing_free(memory, &listing);
}

static keel_dataset *open_as(const char *path, keel_data_kind kind) {
    keel_dataset_options options;
    keel_dataset_options_init(&options, sizeof options);
    options.kind = kind;
    return keel_open_dataset(context, path, &options);
}

/* The transforms and every batch, which are read once the files in memory are gone. */
static uint64_t digest_data(const char *path, keel_data_kind kind) {
    keel_dataset *data = open_as(path, kind);
    /* Pictures are read as their batches are. */
    if (kind != KEEL_DATA_PICTURES)
        keel_remove_memory_files(context, path);
    if (kind == KEEL_DATA_TEXT)
        keel_dataset_tokenize(data, NULL, 8);
    if (kind == KEEL_DATA_PICTURES)
        keel_dataset_prepare_pictures(
            data, &(keel_picture_rules){.height = 4, .width = 4, .filter = 2}, 0);
    assert_string_equal(keel_error_message(context), "");
    const char *transforms = keel_dataset_transforms(data);
    uint64_t sum = digest_bytes(0, transforms, strlen(transforms));
    for (keel_data_split split = KEEL_SPLIT_TRAIN; split <= KEEL_SPLIT_TEST; split++) {
        keel_loader *loader = keel_dataset_loader(data, split, NULL);
        assert_true(split == KEEL_SPLIT_TEST || keel_loader_batch_count(loader) > 0);
        for (keel_tensor *batch[2]; keel_loader_next(loader, batch);)
            for (int i = 0; i < keel_loader_tensor_count(loader); i++)
                sum = digest_tensor(sum, batch[i]);
    }
    keel_remove_memory_files(context, path);
    assert_string_equal(keel_error_message(context), "");
    return sum;
}

static keel_path write_npz(void) {
    keel_path path = keel_join_path(scratch_path("a.npz"), "");
    zip_t *archive = zip_open(path.text, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    zip_file_add(archive, "x.npy", zip_source_file(archive, STORED "cnn/data/x.npy", 0, -1), 0);
    zip_file_add(archive, "y.npy", zip_source_file(archive, STORED "cnn/data/y.npy", 0, -1), 0);
    assert_int_equal(zip_close(archive), 0);
    return path;
}

#define ROW(x, y) "<row><c><v>" x "</v></c><c t='s'><v>" y "</v></c></row>"

static keel_path write_xlsx(void) {
    static const char *const parts[][2] = {
        {"xl/workbook.xml", "<workbook><sheet name='Data' id='a'/></workbook>"},
        {"xl/_rels/workbook.xml.rels", "<list><a Id='a' Type='/worksheet' Target='a.xml'/>"
                                       "<b Type='/sharedStrings' Target='b.xml'/>"
                                       "<c Type='/styles' Target='c.xml'/></list>"},
        {"xl/a.xml",
         "<worksheet><sheetData>" ROW("1.5", "0") ROW("2", "1") ROW("", "0")
             ROW("4.25",
                 "1") "</sheetData><mergeCells><mergeCell ref='A2:A3'/></mergeCells></worksheet>"},
        {"xl/b.xml", "<sst><si><t>no</t></si><si><t>yes</t></si></sst>"},
        {"xl/c.xml", "<styles><numFmts><numFmt numFmtId='164' formatCode='0.0'/></numFmts>"
                     "<cellXfs><xf numFmtId='164'/></cellXfs></styles>"}};
    keel_path path = keel_join_path(scratch_path("a.xlsx"), "");
    zip_t *archive = zip_open(path.text, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    for (int i = 0; i < COUNT(parts); i++)
        zip_file_add(archive, parts[i][0],
                     zip_source_buffer(archive, parts[i][1], strlen(parts[i][1]), 0), 0);
    assert_int_equal(zip_close(archive), 0);
    return path;
}

static keel_path write_json(void) {
    write_text("a.jsonl", "{\"a\": {\"b\": 1.5}, \"c\": [1, 2], \"y\": \"n\\u00f6\"}\n"
                          "{\"a\": {\"b\": 2}, \"d\": [\"e\"], \"y\": \"yes\"}\n"
                          "{\"c\": [3, 5], \"y\": \"yes\"}\n");
    return keel_join_path(scratch_path("a.jsonl"), "");
}

/* Three rows of two values. */
static keel_path write_idx(void) {
    static const uint8_t images[] = {0, 0, 8, 2, 0, 0, 0, 3, 0, 0, 0, 2, 1, 2, 3, 4, 5, 6},
                         labels[] = {0, 0, 8, 1, 0, 0, 0, 3, 0, 1, 0};
    mkdir(scratch_path("idx"), 0777);
    write_file("idx/train-images-idx3-ubyte", images, sizeof images);
    write_file("idx/train-labels-idx1-ubyte", labels, sizeof labels);
    return keel_join_path(scratch_path("idx"), "");
}

static keel_path link_photos(void) {
    mkdir(scratch_path("photos"), 0777);
    assert_false(symlink(STORED "mlp-pictures/data/a", scratch_path("photos/a")) ||
                 symlink(STORED "mlp-pictures/data/b", scratch_path("photos/b")));
    return keel_join_path(scratch_path("photos"), "");
}

static void each_kind_reads_the_same_from_memory_as_from_disk(void **state) {
    keel_path npz = write_npz(), idx = write_idx(), photos = link_photos(), xlsx = write_xlsx(),
              json = write_json();
    const struct {
        const char *path;
        keel_data_kind kind;
        bool may_be_gzipped;
    } sets[] = {
        {.path = STORED "mlp/data.csv", .may_be_gzipped = true},
        {.path = STORED "mlp-cyrillic/data.csv", .may_be_gzipped = true},
        {.path = STORED "cnn-split/data", .may_be_gzipped = true},
        {.path = xlsx.text},
        {.path = json.text, .may_be_gzipped = true},
        {.path = npz.text},
        {.path = idx.text, .may_be_gzipped = true},
        {.path = photos.text},
        {.path = photos.text, .kind = KEEL_DATA_UNLABELLED_IMAGES},
        {.path = photos.text, .kind = KEEL_DATA_PICTURES},
        {.path = STORED "tagger/data.txt", .kind = KEEL_DATA_SENTENCES, .may_be_gzipped = true},
        {.path = STORED "memnn/data.txt", .kind = KEEL_DATA_STORIES, .may_be_gzipped = true},
        {.path = STORED "lstm/data.txt", .kind = KEEL_DATA_WORDS, .may_be_gzipped = true},
        {.path = STORED "gpt/data.txt", .kind = KEEL_DATA_TEXT, .may_be_gzipped = true},
    };
    for (int i = 0; i < COUNT(sets); i++) {
        uint64_t on_disk = digest_data(sets[i].path, sets[i].kind);
        for (int gzipped = 0; gzipped <= sets[i].may_be_gzipped; gzipped++) {
            add_tree(sets[i].path, "held", gzipped);
            assert_int_equal(digest_data("held", sets[i].kind), on_disk);
        }
    }
}

static void a_kind_that_is_named_is_the_one_that_is_read(void **state) {
    add_tree(write_idx().text, "both", false);
    add_tree(STORED "cnn/data", "both", false);
    assert_int_equal(keel_dataset_describe(open_as("both", KEEL_DATA_IDX))->rows_before_split, 3);
    assert_fails(open_as(STORED "cnn/data", KEEL_DATA_IDX), KEEL_ERROR_FORMAT, "no IDX files");
    assert_int_equal(digest_data("both", KEEL_DATA_ARRAYS),
                     digest_data(STORED "cnn/data", KEEL_DATA_AUTO));
    for (keel_data_kind kind = KEEL_DATA_AUTO; kind <= KEEL_DATA_TEXT; kind++)
        assert_fails(open_as(scratch_path("none"), kind), KEEL_ERROR_FILE, "none: cannot open");
}

static uint64_t digest;

static uint64_t last_digest(void) {
    return digest;
}

static void load_some_text(void) {
    keel_tensor *text = load_text(scratch_path("a.txt"), "cp1251", 0);
    digest = text ? digest_tensor(0, text) : 0;
}

static void loading_text_survives_refused_memory(void **state) {
    write_text("a.txt", "\xE4\xE0\n");
    refuse_each_request(
        (shortage){.name = "text", .attempt = load_some_text, .result = last_digest});
}

static void a_workbook_gives_texts_from_a_gzipped_copy_too(void **state) {
    keel_dataset_options options;
    keel_dataset_options_init(&options, sizeof options);
    options.text = "2";
    add_file(write_xlsx().text, "held", true);
    const keel_text_rows *rows = keel_texts_next(keel_open_texts(context, "held", NULL, &options));
    assert_non_null(rows);
    assert_int_equal(rows->count, 4);
    assert_string_equal(rows->texts[3], "yes");
}

static void stray_quotes_between_tabs_join_rows_only_for_format_1(void **state) {
    keel_dataset_options options;
    keel_dataset_options_init(&options, sizeof options);
    write_text("a.tsv", "x\tname\ty\n1.5\ta\t0\n2\t\"b\t1\n3\tc\t0\n4\td\"\t1\n5\ta\t0\n6\ta\t1\n");
    for (options.run_format = 1; options.run_format <= 2; options.run_format++) {
        keel_dataset *data = keel_open_dataset(context, scratch_path("a.tsv"), &options);
        assert_non_null(data);
        assert_int_equal(keel_dataset_describe(data)->rows_before_split,
                         options.run_format == 1 ? 4 : 6);
    }
}

static keel_path table;

static void open_table(void) {
    keel_dataset *data = open_as(table.text, KEEL_DATA_TABLE);
    const char *transforms = keel_dataset_transforms(data);
    digest = transforms ? digest_bytes(0, transforms, strlen(transforms)) : 0;
    keel_dataset_free(data);
}

static void workbooks_and_json_survive_refused_memory(void **state) {
    for (int i = 0; i < 2; i++) {
        table = i ? write_json() : write_xlsx();
        refuse_each_request(
            (shortage){.name = table.text, .attempt = open_table, .result = last_digest});
    }
}

RUN_TESTS(TEST(text_comes_whole_as_utf8), TEST(what_is_no_text_is_refused),
          TEST(each_kind_reads_the_same_from_memory_as_from_disk),
          TEST(a_kind_that_is_named_is_the_one_that_is_read),
          TEST(a_workbook_gives_texts_from_a_gzipped_copy_too),
          TEST(stray_quotes_between_tabs_join_rows_only_for_format_1),
          cmocka_unit_test(workbooks_and_json_survive_refused_memory),
          cmocka_unit_test(loading_text_survives_refused_memory))
