/* Text files, through libkeel-data's public headers. */
#include "support/files.h"
#include "support/gzip.h"
#include "support/shortage.h"

#include <keel/text_file.h>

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
    assert_fails(load_text(write_text("a.txt", "four"), NULL, 3), KEEL_ERROR_FORMAT,
                 "a.txt: holds more than 3 bytes");
    assert_fails(load_text(write_file("a.txt", "\0\x20\0\0", 4), "ucs-4be", 0), KEEL_ERROR_FORMAT,
                 "damaged");
    assert_fails(load_text(write_text("a.txt", "four"), "runes", 0), KEEL_ERROR_FORMAT, "runes");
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

RUN_TESTS(TEST(text_comes_whole_as_utf8), TEST(what_is_no_text_is_refused),
          cmocka_unit_test(loading_text_survives_refused_memory))
