/* Packed files that would not fit in 1 GB are refused before they are unpacked, and others load. */
#include "capped.h"
#include "support/gzip.h"

#include <unistd.h>
#include <zip.h>

#define ZERO BYTES("\0")
#define TOO_LARGE " bytes, more than the 1000000000 bytes of memory that this process may use"
#define LIMIT " bytes, the limit for a process that may use 1000000000 bytes of memory"

enum {
    PAST_MEMORY = 2048, /* megabytes */
    HEADER_BYTES = 128
};

/* Both last until the next call, and describe that many megabytes of u8. */
static const char *npy_header(int megabytes) {
    static char header[HEADER_BYTES + 1] = "\x93NUMPY\1\0\x76\0";
    snprintf(header + 10, sizeof header - 10, "%-117s\n",
             line_of("{'descr': '|u1', 'fortran_order': False, 'shape': (%d, %d)}", megabytes,
                     MEGABYTE));
    return header;
}

static const char *safetensors_header(int megabytes) {
    static char header[HEADER_BYTES + 1] = "\x78";
    snprintf(
        header + 8, sizeof header - 8, "%-120s",
        line_of("{\"w\": {\"dtype\": \"U8\", \"shape\": [%d, %d], \"data_offsets\": [0, %lld]}}",
                megabytes, MEGABYTE, (long long)megabytes * MEGABYTE));
    return header;
}

static void append_member(const char *path, const void *data, size_t size) {
    static char packed[2 * MEGABYTE];
    size = gzip_into(packed, sizeof packed, data, size);
    FILE *file = fopen(path, "ae");
    assert_int_equal(fwrite(packed, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

static void arrays_are_judged_by_their_headers(void **state) {
    cap_memory();
    write_bomb("a.npy", BYTES("\x93NUMPY"), ZERO, PAST_MEMORY);
    assert_refused("keel inspect a.npy", 1, "a.npy: version 0 of npy is not known");
    write_bomb("a.npy", npy_header(PAST_MEMORY), HEADER_BYTES, ZERO, PAST_MEMORY);
    assert_refused("keel inspect a.npy", 1, "a.npy: its header needs 2147483776" TOO_LARGE);
    assert_fails(keel_load_npy(context, scratch_path("a.npy")), KEEL_ERROR_MEMORY, TOO_LARGE);
    write_bomb("a.npy", npy_header(1), HEADER_BYTES, ZERO, PAST_MEMORY);
    assert_refused("keel inspect a.npy", 1,
                   "a.npy: goes on past the 1048704 bytes that its header");
    write_bomb("a.npy", npy_header(500), HEADER_BYTES, ZERO, 1);
    assert_refused("keel inspect a.npy", 1, "needs 524288128 bytes, more than it can hold");
    write_bomb("huge/train-images-idx3-ubyte", BYTES("\0\0\x08\x01\x70\0\0\0"), ZERO, PAST_MEMORY);
    write_text("huge/train-labels-idx1-ubyte", "");
    assert_refused(TRAIN("mlp") "huge", 1, "idx3-ubyte: its header needs 1879048192" TOO_LARGE);
}

static void a_plain_array_past_the_memory_gives_rows_but_does_not_load_whole(void **state) {
    cap_memory();
    const char *path = write_file("plain.npy", npy_header(PAST_MEMORY), HEADER_BYTES);
    assert_int_equal(truncate(path, HEADER_BYTES + (off_t)PAST_MEMORY * MEGABYTE), 0);
    keel_dictionary *file = keel_dictionary_new(context);
    keel_dictionary_add_npy_file(file, "x", path);
    assert_int_equal(
        keel_numel(keel_dictionary_get_rows(file, "x", 1, &(int64_t){PAST_MEMORY - 1})), MEGABYTE);
    assert_fails(keel_load_npy(context, path), KEEL_ERROR_MEMORY,
                 "plain.npy: a tensor needs 2147483648" TOO_LARGE);
}

static void a_module_of_over_half_the_memory_loads(void **state) {
    cap_memory();
    keel_module *module = keel_module_new(context, NULL, 0);
    keel_dictionary *file = keel_dictionary_new(context);
    const char *path = write_file("part.npy", npy_header(60), HEADER_BYTES);
    assert_int_equal(truncate(path, HEADER_BYTES + 60 * MEGABYTE), 0);
    for (int i = 0; i < 9; i++) {
        keel_add_buffer(module, line_of("%d", i),
                        keel_ones(context, KEEL_U8, KEEL_SHAPE(60, MEGABYTE)));
        keel_dictionary_add_npy_file(file, line_of("%d", i), path);
    }
    assert_non_null(keel_load_state_dict(module, file, true));
    assert_values(keel_max(keel_find_tensor(module, "8"), KEEL_ALL_AXES, false), 0);
}

static void safetensors_is_judged_by_its_header(void **state) {
    cap_memory();
    const char *command = "keel inspect a.safetensors";
    write_bomb("a.safetensors", ZERO, ZERO, PAST_MEMORY);
    assert_refused(command, 1, "a.safetensors: not a safetensors file");
    write_bomb("a.safetensors", BYTES("\0\0\0\x40\0\0\0\0{"), BYTES(" "), PAST_MEMORY);
    assert_refused(command, 1, "1073741824 bytes of JSON is more than the limit of 100000000");
    write_bomb("a.safetensors", safetensors_header(PAST_MEMORY), HEADER_BYTES, ZERO, PAST_MEMORY);
    assert_refused(command, 1, "a.safetensors: its header needs 2147483776" TOO_LARGE);
    write_bomb("a.safetensors", safetensors_header(1), HEADER_BYTES, ZERO, PAST_MEMORY);
    assert_refused(command, 1, "a.safetensors: goes on past the 1048704 bytes that its header");
}

/* An array that doubled as it grew would need 1.5 GB for this. */
static void an_array_of_over_half_the_memory_loads(void **state) {
    cap_memory();
    const char *path = write_bomb("a.npy", npy_header(520), HEADER_BYTES, BYTES("\7"), 520);
    const uint8_t *values = keel_data(keel_load_npy(context, path));
    assert_non_null(values);
    assert_int_equal(values[520 * MEGABYTE - 1], 7);
}

static void safetensors_with_a_long_header_loads(void **state) {
    const char *path = write_bomb("a.safetensors", BYTES("\x78\0\x20\0\0\0\0\0"), BYTES(" "), 2);
    append_member(path, safetensors_header(3) + 8, HEADER_BYTES - 8);
    static char values[MEGABYTE];
    values[MEGABYTE - 1] = 7;
    for (int i = 0; i < 3; i++)
        append_member(path, values, sizeof values);
    keel_dictionary *weights = keel_load_safetensors(context, path);
    const uint8_t *loaded = keel_data(keel_dictionary_get(weights, "w"));
    assert_non_null(loaded);
    assert_int_equal(loaded[3 * MEGABYTE - 1], 7);
    keel_dictionary_free(weights);
}

static void the_checksum_after_a_long_array_is_tested(void **state) {
    size_t size;
    char *bytes = read_file(write_bomb("a.npy", npy_header(2), HEADER_BYTES, ZERO, 2), &size);
    bytes[size - 8] ^= 1;
    assert_fails(keel_load_npy(context, write_file("a.npy", bytes, size)), KEEL_ERROR_FORMAT,
                 "the gzip data is damaged");
    free(bytes);
}

/* The member is said to have 2 GiB, and ends far sooner, which only unpacking it would show. */
static void write_npz(const char *header) {
    static char member[3 * MEGABYTE];
    memcpy(member, header, HEADER_BYTES);
    uint32_t noise = 1;
    for (size_t i = HEADER_BYTES; i < sizeof member; i++)
        member[i] = (char)((noise = noise * 1664525 + 1013904223) >> 25);
    zip_t *archive = zip_open(scratch_path("a.npz"), ZIP_CREATE | ZIP_TRUNCATE, NULL);
    zip_file_add(archive, "x.npy", zip_source_buffer(archive, member, sizeof member, 0), 0);
    assert_int_equal(zip_close(archive), 0);
    size_t size;
    char *bytes = read_file(scratch_path("a.npz"), &size);
    uint32_t stated = (uint32_t)PAST_MEMORY * MEGABYTE + HEADER_BYTES;
    memcpy(bytes + 22, &stated, sizeof stated);
    memcpy((char *)memmem(bytes + size - 200, 200, BYTES("PK\1\2")) + 24, &stated, sizeof stated);
    write_file("a.npz", bytes, size);
    free(bytes);
}

static void a_member_of_an_npz_is_judged_before_it_is_unpacked(void **state) {
    cap_memory();
    write_npz((char[HEADER_BYTES]){0});
    assert_refused("keel inspect a.npz", 1, "a.npz: x.npy: not an npy file");
    write_npz(npy_header(1));
    assert_refused(
        "keel inspect a.npz", 1,
        "x.npy: its header needs 1048704 bytes, but its archive says that it has 2147483776");
    write_npz(npy_header(PAST_MEMORY + 1));
    assert_refused("keel inspect a.npz", 1, "x.npy: its header needs 2148532352 bytes, but");
}

static void a_table_whose_cells_would_not_fit_is_refused_early(void **state) {
    cap_memory();
    write_bomb("table", BYTES("x,y\n"), BYTES("1,2\n3,4\n"), PAST_MEMORY);
    assert_refused(TRAIN("mlp") "table", 1,
                   "table: stopped at byte 33554432: it unpacks to more than 50");
}

/* As the end of a file of one member would, its last four bytes give the whole size. */
static void text_that_would_not_fit_is_refused_early(void **state) {
    cap_memory();
    size_t size;
    char *bytes =
        read_file(write_bomb("text", BYTES("1 a b c\n"), BYTES("1 a b c\n"), PAST_MEMORY), &size);
    memcpy(bytes + size - 4, &(uint32_t){(uint32_t)PAST_MEMORY * MEGABYTE + 8}, 4);
    write_file("text", bytes, size);
    free(bytes);
    const char *commands[] = {TRAIN("gpt"), TRAIN("tagger"), TRAIN("memnn"), TRAIN("lstm")};
    for (int i = 0; i < COUNT(commands); i++)
        assert_refused(line_of("%stext", commands[i]), 1,
                       "text: stopped at byte 33554432: it unpacks to more than 1000000000" LIMIT);
}

/* At the ratio of its start it would unpack to about 2 GB. */
static void text_whose_start_packs_best_is_read(void **state) {
    cap_memory();
    const char *path = write_bomb("text", BYTES("a"), BYTES("               \n"), 40);
    static char words[MEGABYTE];
    uint32_t noise = 1;
    for (size_t i = 0; i < sizeof words; i++)
        words[i] =
            (char)(i % 1024 == 1023 ? '\n' : 'a' + ((noise = noise * 1664525 + 1013904223) >> 28));
    for (int i = 0; i < 8; i++)
        append_member(path, words, sizeof words);
    run_well(TRAIN("lstm") "text");
}

RUN_TESTS(TEST(arrays_are_judged_by_their_headers), TEST(safetensors_is_judged_by_its_header),
          TEST(a_plain_array_past_the_memory_gives_rows_but_does_not_load_whole),
          TEST(a_module_of_over_half_the_memory_loads),
          TEST(an_array_of_over_half_the_memory_loads), TEST(safetensors_with_a_long_header_loads),
          TEST(the_checksum_after_a_long_array_is_tested),
          TEST(a_member_of_an_npz_is_judged_before_it_is_unpacked),
          TEST(a_table_whose_cells_would_not_fit_is_refused_early),
          TEST(text_that_would_not_fit_is_refused_early), TEST(text_whose_start_packs_best_is_read))
