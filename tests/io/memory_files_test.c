/* Files in memory, through the readers of libkeel. */
#include "os/lookup.h"
#include "os/path.h"
#include "support/files.h"
#include "support/gzip.h"
#include "support/shortage.h"
#include "tensor/object.h"

#include <sys/stat.h>

#define RUNS KEEL_SOURCE_FOLDER "/tests/fixtures/runs/1.0"

static void count_release(void *count) {
    ++*(int *)count;
}

/* Gives a copy of a file's bytes a path in memory. */
static bool add_copy(const char *source, const char *path) {
    size_t size;
    char *bytes = read_file(source, &size);
    return keel_add_memory_file(context, path, bytes, size, free, bytes);
}

static void add_folder(const char *source, const char *path) {
    keel_memory *memory = keel_context_memory(context);
    keel_folder_listing listing;
    assert_true(keel_list_folder(memory, source, &listing));
    for (int64_t i = 0; i < keel_vocabulary_count(&listing.files); i++) {
        const char *name = keel_vocabulary_text(&listing.files, i);
        assert_true(add_copy(KEEL_PATH(source, name), KEEL_PATH(path, name)));
    }
    keel_folder_listing_free(memory, &listing);
}

static void runs_open_from_memory_with_the_weights_on_disk(void **state) {
    add_folder(RUNS "/mlp/run", "held/mlp");
    keel_module *models[] = {
        keel_predictor_describe(keel_open_run(context, "./held//mlp/"))->module,
        keel_predictor_describe(keel_open_run(context, RUNS "/mlp/run"))->module};
    assert_int_equal(digest_weights(0, models[0]), digest_weights(0, models[1]));

    add_folder(RUNS "/gpt/run", "/held/gpt");
    const keel_language_info *infos[] = {
        keel_language_model_describe(keel_open_language_model(context, "/held/gpt", NULL)),
        keel_language_model_describe(keel_open_language_model(context, RUNS "/gpt/run", NULL))};
    assert_int_equal(digest_weights(0, infos[0]->module), digest_weights(0, infos[1]->module));
}

static void the_bytes_are_never_written_and_are_released_after_their_last_reader(void **state) {
    keel_dictionary *saved = keel_dictionary_new(context);
    keel_dictionary_set(saved, "x", FLOATS(1, 2, 3));
    keel_save_safetensors(saved, scratch_path("x.safetensors"));
    size_t size;
    int releases = 0;
    char *bytes = read_file(scratch_path("x.safetensors"), &size);
    keel_add_memory_file(context, "x", bytes, size, count_release, &releases);
    keel_dictionary *loaded = keel_load_safetensors(context, "x");
    keel_remove_memory_files(context, "x");
    assert_fails(keel_load_safetensors(context, "x"), KEEL_ERROR_FILE, "x: cannot open");
    keel_tensor *x = keel_dictionary_get(loaded, "x");
    assert_int_equal(releases, 0);
    keel_dictionary_free(loaded);
    assert_int_equal(releases, 1);
    memset(bytes, 0, size);
    free(bytes);
    assert_values(x, 1, 2, 3);
}

static void gzip_is_unpacked_and_a_later_file_replaces_an_earlier(void **state) {
    keel_save_npy(FLOATS(4, 5), scratch_path("first.npy"));
    keel_save_npy(FLOATS(6), scratch_path("second.npy"));
    size_t size;
    char *bytes = read_file(scratch_path("second.npy"), &size);
    static char packed[512];
    keel_add_memory_file(context, scratch_path("first.npy"), packed,
                         gzip_into(packed, sizeof packed, bytes, size), NULL, NULL);
    free(bytes);
    assert_values(keel_load_npy(context, scratch_path("first.npy")), 6);
    keel_add_memory_file(context, scratch_path("first.npy"), NULL, 0, NULL, NULL);
    assert_fails(keel_load_npy(context, scratch_path("first.npy")), KEEL_ERROR_FORMAT, "first.npy");
    keel_remove_memory_files(context, scratch_folder());
    assert_values(keel_load_npy(context, scratch_path("first.npy")), 4, 5);
}

static void assert_names(const keel_vocabulary *names, const char *expected) {
    char joined[256] = "";
    for (int64_t i = 0; i < keel_vocabulary_count(names); i++)
        snprintf(joined + strlen(joined), sizeof joined - strlen(joined), "%s ",
                 keel_vocabulary_text(names, i));
    assert_string_equal(joined, expected);
}

static void a_folder_lists_what_is_in_memory_and_on_disk_in_order(void **state) {
    assert_int_equal(mkdir(scratch_path("both"), 0777), 0);
    write_text("both/b", "on disk");
    write_text("both/c", "on disk");
    const char *paths[] = {"both/c", "both/B", "both/.hidden", "both/z/1", "both/a/1/2", "both-x"};
    for (int i = 0; i < COUNT(paths); i++)
        keel_add_memory_file(context, scratch_path(paths[i]), "", 0, NULL, NULL);
    keel_folder_listing listing;
    keel_list_folder(keel_context_memory(context), scratch_path("both"), &listing);
    assert_names(&listing.files, "B b c ");
    assert_names(&listing.folders, "a z ");
    keel_folder_listing_free(keel_context_memory(context), &listing);

    keel_add_memory_file(context, "near", "", 0, NULL, NULL);
    keel_remove_memory_files(context, ".");
    keel_remove_memory_files(context, scratch_path("both/"));
    assert_false(keel_finds(keel_context_memory(context), "near"));
    assert_false(keel_finds(keel_context_memory(context), scratch_path("both/z")));
    assert_true(keel_finds(keel_context_memory(context), scratch_path("both-x")));
}

static void a_path_that_cannot_be_a_file_is_refused_and_its_bytes_released(void **state) {
    static char lengthy[2 * PATH_MAX];
    memset(lengthy, 'a', sizeof lengthy - 1);
    keel_add_memory_file(context, "a/b", "", 0, NULL, NULL);
    const char *cases[][2] = {{"a", "is a folder"},  {"a/b/c", "goes through a file"},
                              {"", "no name"},       {"/./", "no name"},
                              {lengthy, "too long"}, {NULL, "needs a path"}};
    int releases = 0;
    for (int i = 0; i < COUNT(cases); i++)
        assert_fails(keel_add_memory_file(context, cases[i][0], "", 0, count_release, &releases),
                     KEEL_ERROR_ARGUMENT, cases[i][1]);
    assert_false(keel_add_memory_file(NULL, "a", "", 0, count_release, &releases));
    assert_int_equal(releases, COUNT(cases) + 1);
    assert_fails(keel_load_npy(context, "a"), KEEL_ERROR_FILE, "directory");
}

RUN_TESTS(TEST(runs_open_from_memory_with_the_weights_on_disk),
          TEST(the_bytes_are_never_written_and_are_released_after_their_last_reader),
          TEST(gzip_is_unpacked_and_a_later_file_replaces_an_earlier),
          TEST(a_folder_lists_what_is_in_memory_and_on_disk_in_order),
          TEST(a_path_that_cannot_be_a_file_is_refused_and_its_bytes_released))
