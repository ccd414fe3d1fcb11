/* Loading copies: what other programs do to a file never reaches a tensor. */
#include "support/command.h"
#include "support/files.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    LARGE = 1 << 19 /* values, which are too many to be read with the header */
};

static const char *save_filled(const char *name, double value, int64_t count) {
    keel_scope scope = keel_scope_begin(context);
    keel_dictionary *tensors = keel_dictionary_new(context);
    keel_dictionary_set(tensors, "first", keel_full(context, value, KEEL_F32, KEEL_SHAPE(1)));
    keel_dictionary_set(tensors, "w", keel_full(context, value, KEEL_F32, KEEL_SHAPE(count)));
    if (strstr(name, ".npy"))
        keel_save_npy(keel_dictionary_get(tensors, "w"), scratch_path(name));
    else
        keel_save_safetensors(tensors, scratch_path(name));
    keel_dictionary_free(tensors);
    keel_scope_end(scope);
    return scratch_path(name);
}

/* In place: it zeroes the last value, or cuts the file. */
static void spoil(const char *path, bool cuts) {
    int file = open(path, O_WRONLY | O_CLOEXEC | (cuts ? O_TRUNC : 0));
    if (!cuts)
        assert_int_equal(pwrite(file, &(float){0}, 4, lseek(file, -4, SEEK_END)), 4);
    assert_int_equal(close(file), 0);
}

static keel_tensor *least(keel_tensor *tensor) {
    return keel_min(tensor, KEEL_ALL_AXES, false);
}

static void a_tensor_keeps_its_values_when_its_file_is_written_to_or_cut(void **state) {
    for (int64_t count = 2; count <= LARGE; count *= LARGE / 2) {
        for (int cuts = 0; cuts < 2; cuts++) {
            keel_tensor *array = keel_load_npy(context, save_filled("a.npy", 3, count));
            keel_dictionary *file = keel_load_safetensors(context, save_filled("a", 3, count));
            keel_tensor *entry = keel_dictionary_get(file, "w");
            spoil(scratch_path("a.npy"), cuts);
            spoil(scratch_path("a"), cuts);
            assert_values(least(array), 3);
            assert_values(least(entry), 3);
            if (count == LARGE)
                assert_fails(keel_dictionary_get(file, "w"), KEEL_ERROR_FILE,
                             "/a: the file has changed since it was opened");
            else
                assert_values(least(keel_dictionary_get(file, "w")), 3);
        }
    }
}

static void a_write_in_the_same_instant_as_the_last_is_noticed(void **state) {
    const char *path = save_filled("a", 3, LARGE);
    for (int i = 0; i < 10; i++) {
        spoil(path, false);
        keel_dictionary *file = keel_load_safetensors(context, path);
        spoil(path, false);
        assert_fails(keel_dictionary_get(file, "w"), KEEL_ERROR_FILE, "has changed");
    }
}

static void a_file_that_is_replaced_or_removed_still_gives_its_own_values(void **state) {
    keel_dictionary *file = keel_load_safetensors(context, save_filled("a", 3, LARGE));
    assert_int_equal(unlink(save_filled("a", 4, LARGE)), 0);
    keel_assign(keel_dictionary_get(file, "w"), keel_scalar(context, 0));
    assert_values(least(keel_dictionary_get(file, "w")), 3);
}

static void a_module_is_not_loaded_from_a_file_that_has_changed(void **state) {
    keel_module *module = keel_module_new(context, NULL, 0);
    keel_add_buffer(module, "first", FLOATS(1));
    keel_add_buffer(module, "w", keel_ones(context, KEEL_F32, KEEL_SHAPE(LARGE)));
    keel_dictionary *file = keel_load_safetensors(context, save_filled("a", 3, LARGE));
    spoil(scratch_path("a"), true);
    assert_fails(keel_load_state_dict(module, file, true), KEEL_ERROR_FILE, "has changed");
    assert_values(keel_find_tensor(module, "first"), 1);
}

static void open_files_leave_the_program_descriptors(void **state) {
    const char *path = save_filled("a", 3, LARGE);
    struct rlimit old;
    getrlimit(RLIMIT_NOFILE, &old);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){24, old.rlim_max});
    keel_dictionary *last = NULL;
    for (int i = 0; i < 30; i++)
        last = keel_load_safetensors(context, path);
    setrlimit(RLIMIT_NOFILE, &old);
    assert_values(keel_dictionary_get(last, "first"), 3);
}

/* Value number i of the file is i, modulo 2^15. */
static const char *write_counting(bool big_endian, bool column_major, const int64_t sizes[3]) {
    size_t count = (size_t)(sizes[0] * sizes[1] * sizes[2]);
    uint8_t *bytes = malloc(128 + 2 * count + 1);
    memcpy(bytes, (uint8_t[]){0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, 118, 0}, 10);
    snprintf((char *)bytes + 10, 119, "%-117s\n",
             line_of("{'descr': '%ci2', 'fortran_order': %s, 'shape': (%d, %d, %d)}",
                     big_endian ? '>' : '<', column_major ? "True" : "False", (int)sizes[0],
                     (int)sizes[1], (int)sizes[2]));
    for (size_t i = 0; i < count; i++) {
        bytes[128 + 2 * i + big_endian] = (uint8_t)i;
        bytes[129 + 2 * i - big_endian] = i >> 8 & 0x7F;
    }
    const char *path = write_file("counting.npy", bytes, 128 + 2 * count);
    free(bytes);
    return path;
}

static void check_rows(keel_tensor *tensor, const int64_t *rows, bool column_major,
                       const int64_t sizes[3]) {
    const int32_t *value = keel_data(tensor);
    assert_non_null(value);
    int64_t wrong = 0;
    for (int64_t i = 0; i < keel_size(tensor, 0); i++)
        for (int64_t row = rows ? rows[i] : i, y = 0; y < sizes[1]; y++)
            for (int64_t x = 0; x < sizes[2]; x++)
                wrong += *value++ != (column_major ? (x * sizes[1] + y) * sizes[0] + row
                                                   : (row * sizes[1] + y) * sizes[2] + x) %
                                         32768;
    assert_int_equal(wrong, 0);
}

static void rows_are_read_in_any_order_from_any_layout(void **state) {
    uint64_t seed = 1;
    for (int i = 0; i < 24; i++) {
        int64_t sizes[] = {i < 4 ? 100000 : 1 + draw(&seed, 9), i < 4 ? 3 : 1 + draw(&seed, 4),
                           i < 4 ? 7 : draw(&seed, 4)},
                rows[12] = {0}, count = draw(&seed, COUNT(rows) + 1);
        for (int j = 0; j < count; j++)
            rows[j] =
                j > 0 && draw(&seed, 2) ? (rows[j - 1] + 1) % sizes[0] : draw(&seed, sizes[0]);
        keel_dictionary *file = keel_dictionary_new(context);
        keel_dictionary_add_npy_file(file, "x", write_counting(i & 1, i & 2, sizes));
        keel_dictionary_set(file, "held", keel_dictionary_get(file, "x"));
        check_rows(keel_dictionary_get(file, "held"), NULL, i & 2, sizes);
        keel_tensor *part = keel_dictionary_get_rows(file, "x", count, rows);
        assert_int_equal(keel_size(part, 0), count);
        check_rows(part, rows, i & 2, sizes);
        assert_same(keel_dictionary_get_rows(file, "held", count, rows), part, 0);
        assert_fails(keel_dictionary_get_rows(file, "x", 1, sizes), KEEL_ERROR_INDEX,
                     "is out of range for \"x\"");
        keel_dictionary_free(file);
    }
}

static void loading_takes_the_memory_of_what_is_asked_for(void **state) {
    const int64_t sizes[] = {1 << 12, 1 << 5, 1 << 6}, bytes = (int64_t)4 << 23;
    keel_dictionary *file = keel_dictionary_new(context);
    keel_dictionary_add_npy_file(file, "x", write_counting(true, true, sizes));
    keel_dictionary_get_rows(file, "x", 2, (int64_t[]){7, 3});
    assert_true(keel_memory_peak(context, "cpu") < bytes / 32);
    keel_dictionary_get(file, "x");
    /* The allocator rounds a block up by as much as a quarter. */
    assert_true(keel_memory_peak(context, "cpu") < bytes * 3 / 2);
}

RUN_TESTS(TEST(a_tensor_keeps_its_values_when_its_file_is_written_to_or_cut),
          TEST(a_write_in_the_same_instant_as_the_last_is_noticed),
          TEST(a_file_that_is_replaced_or_removed_still_gives_its_own_values),
          TEST(a_module_is_not_loaded_from_a_file_that_has_changed),
          TEST(open_files_leave_the_program_descriptors),
          TEST(rows_are_read_in_any_order_from_any_layout),
          TEST(loading_takes_the_memory_of_what_is_asked_for))
