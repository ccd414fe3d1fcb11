/* The runs that each release stored in tests/fixtures/runs still predict, generate and resume. */
#include "support/command.h"
#include "support/files.h"

#include <ftw.h>
#include <glob.h>
#include <png.h>

#define STORED KEEL_SOURCE_FOLDER "/tests/fixtures/runs"

/* Instruction sets round differently, and a few steps of training spread that. */
#define TOLERANCE 1e-4

static size_t release_length;

static int copy_to_scratch(const char *path, const struct stat *status, int kind) {
    if (kind == FTW_F) {
        size_t size;
        char *content = read_file(path, &size);
        write_file(path + release_length + 1, content, size);
        free(content);
    }
    return 0;
}

/* A later keel may add keys. */
static void check_result(const char *command, const json_t *actual, json_t *expected) {
    const char *key;
    json_t *value;
    size_t index;
    if (json_is_object(expected)) {
        json_object_foreach(expected, key, value)
            check_result(command, json_object_get(actual, key), value);
    } else if (json_is_array(expected) && json_array_size(actual) == json_array_size(expected)) {
        json_array_foreach(expected, index, value)
            check_result(command, json_array_get(actual, index), value);
    } else if (json_is_number(expected) && json_is_number(actual)) {
        check_close(command, json_number_value(actual), json_number_value(expected), TOLERANCE);
    } else if (!json_equal(actual, expected)) {
        fail_msg("%s: no longer gives %s", command, json_dumps(expected, JSON_ENCODE_ANY));
    }
}

typedef struct picture {
    png_image header;
    uint8_t pixels[1024];
} picture;

static picture read_picture(const char *name) {
    picture result = {{.version = PNG_IMAGE_VERSION}};
    assert_true(png_image_begin_read_from_file(&result.header, scratch_path(name)));
    result.header.format = PNG_FORMAT_GRAY;
    assert_in_range(result.header.width * result.header.height, 1, sizeof result.pixels);
    assert_true(png_image_finish_read(&result.header, NULL, result.pixels, 0, NULL));
    return result;
}

static void check_picture(const char *name, const char *expected_name) {
    picture actual = read_picture(name), expected = read_picture(expected_name);
    assert_int_equal(actual.header.width, expected.header.width);
    assert_int_equal(actual.header.height, expected.header.height);
    for (int i = 0; i < COUNT(actual.pixels); i++)
        assert_in_range(abs(actual.pixels[i] - expected.pixels[i]), 0, 1);
}

static void check_run(const char *folder, size_t place) {
    release_length = (size_t)(strrchr(folder, '/') - folder);
    const char *recipe = folder + release_length + 1;
    assert_int_equal(ftw(folder, copy_to_scratch, 4), 0);
    json_t *checks = json_load_file(line_of("%s/expected.json", folder), 0, NULL), *check;
    assert_true(json_array_size(checks) >= 2);
    size_t index;
    json_array_foreach(checks, index, check) {
        const char *command = text(check, "command");
        check_result(command, run_json(command), json_object_get(check, "result"));
    }
    json_decref(checks);
    if (file_exists(line_of("%s/expected.png", recipe)))
        check_picture("samples.png", line_of("%s/expected.png", recipe));
    /* The next release's run of this recipe takes the same place. */
    assert_int_equal(rename(scratch_path(recipe), scratch_path(line_of("done-%zu", place))), 0);
}

static void every_stored_run_gives_what_it_gave(void **state) {
    glob_t runs;
    assert_int_equal(glob(STORED "/[0-9]*/*", 0, NULL, &runs), 0);
    assert_true(runs.gl_pathc >= 11);
    for (size_t i = 0; i < runs.gl_pathc; i++)
        check_run(runs.gl_pathv[i], i);
    globfree(&runs);
}

RUN_TESTS(TEST(every_stored_run_gives_what_it_gave))
