/* Input past each limit of the manual is refused, by programs that may map 1 GB. */
#include "capped.h"

#include <jpeglib.h>
#include <unistd.h>
#include <zip.h>
#include <zlib.h>

#define BYTE_LEVEL "{\"type\": \"ByteLevel\"}"
#define SPLIT(pattern)                                                                             \
    "{\"type\": \"Split\", \"behavior\": \"Isolated\", \"pattern\": {\"Regex\": \"" pattern "\"}}" \
    ","

/* The result lasts until the next call. */
static const char *repeated(const char *start, const char *unit, size_t count, const char *end) {
    static char text[2 * MEGABYTE];
    assert_true(strlen(start) + strlen(unit) * count + strlen(end) < sizeof text);
    char *at = stpcpy(text, start);
    for (size_t i = 0; i < count; i++)
        at = stpcpy(at, unit);
    stpcpy(at, end);
    return text;
}

static void write_npy(const char *shape, size_t padding) {
    const char *header = repeated(
        line_of("\x93NUMPY\1...{'descr': '<f4', 'fortran_order': False, 'shape': %s}", shape), " ",
        padding, "\n");
    FILE *file = fopen(write_text("a.npy", header), "r+e");
    size_t length = strlen(header) - 10;
    fseek(file, 7, SEEK_SET);
    fwrite((uint8_t[]){0, (uint8_t)length, (uint8_t)(length >> 8)}, 1, 3, file);
    assert_int_equal(fclose(file), 0);
}

static const char *write_safetensors(const char *header, uint64_t length) {
    FILE *file = fopen(write_file("a.safetensors", &length, sizeof length), "ae");
    fputs(header, file);
    assert_int_equal(fclose(file), 0);
    return scratch_path("a.safetensors");
}

static void refuses_safetensors(const char *shape, const char *message) {
    const char *header = line_of(
        "{\"w\": {\"dtype\": \"F32\", \"shape\": %s, \"data_offsets\": [0, 4000000000000]}}",
        shape);
    write_safetensors(header, strlen(header));
    assert_refused("keel inspect a.safetensors", 1, message);
}

static void tensor_files_past_their_limits_are_refused(void **state) {
    cap_memory();
    write_npy("(1, 1, 1, 1, 1, 1, 1, 1, 1)", 0);
    assert_refused("keel inspect a.npy", 1, "a.npy: the header has no 'shape' of up to 8 sizes");
    write_npy("(0,)", 10000);
    assert_refused("keel inspect a.npy", 1, "more than the limit of 10000");
    refuses_safetensors("[1, 1, 1, 1, 1, 1, 1, 1, 1]", "\"shape\" of up to 8 sizes");
    assert_int_equal(truncate(write_safetensors("{", 100000001), 100000009), 0);
    assert_refused("keel inspect a.safetensors", 1,
                   "a.safetensors: 100000001 bytes of JSON is more than the limit of 100000000");
    write_file("nine/train-images-idx3-ubyte", BYTES("\0\0\x08\x09"));
    write_text("nine/train-labels-idx1-ubyte", "");
    assert_refused(TRAIN("mlp") "nine", 1, "byte 3 gives 9 axes; 8 is the most");
}

/* Gives the only member of an archive a size of 4 GB, in both places that state it. */
static void write_overstated_npz(void) {
    zip_t *archive = zip_open(scratch_path("a.npz"), ZIP_CREATE, NULL);
    zip_file_add(archive, "x.npy", zip_source_buffer(archive, BYTES("\x93NUMPY"), 0), 0);
    assert_int_equal(zip_close(archive), 0);
    size_t size;
    char *bytes = read_file(scratch_path("a.npz"), &size);
    memset(bytes + 22, 0xF0, 4);
    memset((char *)memmem(bytes, size, BYTES("PK\1\2")) + 24, 0xF0, 4);
    write_file("a.npz", bytes, size);
    free(bytes);
}

static void tiny_files_that_declare_huge_sizes_are_refused(void **state) {
    cap_memory();
    write_npy("(1000000, 1000000)", 0);
    assert_refused("keel inspect a.npy", 1, "a.npy: the file is cut off: its header claims f32");
    write_npy("(4294967296, 4294967296)", 0);
    assert_refused("keel inspect a.npy", 1, "a.npy: the file is cut off: its header claims f32");
    refuses_safetensors("[1000000, 1000000]", "a.safetensors: the file is cut off");
    write_safetensors("{}", UINT64_MAX);
    assert_refused("keel inspect a.safetensors", 1, "its header claims 18446744073709551615 bytes");
    write_file("huge/train-images-idx3-ubyte", BYTES("\0\0\x08\x02\0\x10\0\0\0\x10\0\0"));
    write_text("huge/train-labels-idx1-ubyte", "");
    assert_refused(TRAIN("mlp") "huge", 1, "needs 1099511627776 bytes, more than it can hold");
    write_overstated_npz();
    assert_refused("keel inspect a.npz", 1, "a.npz: x.npy: claims 4042322160 bytes");
}

static void refuses_model(const char *model, const char *message) {
    write_text("huge-run/run.json",
               line_of("{\"format_version\": 1, \"description\": {\"outputs\": {\"classes\": "
                       "[\"a\"]}, \"inputs\": {\"shape\": [1], \"mean\": [0], \"deviation\": [1]}, "
                       "\"model\": {\"architecture\": %s}}}",
                       model));
    assert_refused("keel predict huge-run --data none", 1, message);
}

static void refuses_config(const char *setting, const char *message) {
    write_text("model/config.json", line_of("{\"model_type\": \"llama\", %s}", setting));
    assert_refused("keel generate ./model", 1, message);
}

static void models_past_their_limits_are_refused(void **state) {
    cap_memory();
    refuses_model("\"mlp\", \"hidden\": [16777217]", "\"hidden\" must be from 1 to 16777216");
    refuses_model(repeated("\"mlp\", \"hidden\": [", "1,", 64, "1]"), "a list of up to 64 sizes");
    refuses_model("\"mlp\", \"hidden\": [65536, 65536]", "huge-run: the run has saved no weights");
    refuses_config("\"hidden_size\": 16777217", "\"hidden_size\" must be from 1 to 16777216");
    refuses_config("\"num_hidden_layers\": 1025", "\"num_hidden_layers\" must be from 1 to 1024");
    refuses_config("\"head_dim\": 514", "config.json: \"head_dim\" must be from 1 to 512");
}

static void write_tokenizer(const char *splits, int id) {
    FILE *file = fopen(write_text("tokenizer.json", ""), "we");
    fprintf(file,
            "{\"pre_tokenizer\": {\"type\": \"Sequence\", \"pretokenizers\": [%s" BYTE_LEVEL
            "]}, \"model\": {\"vocab\": {\"a\": %d}}}",
            splits, id);
    assert_int_equal(fclose(file), 0);
}

static void tokenizers_past_their_limits_are_refused(void **state) {
    cap_memory();
    const char *command = repeated("keel tokenize tokenizer.json --text ", "a", 60, "");
    write_tokenizer(SPLIT("(a+)+[bc]"), 0);
    assert_refused(command, 1, "cannot split the text: match limit exceeded");
    write_tokenizer("", 4194304);
    assert_refused(command, 1, "tokenizer.json: the id of \"a\" must be from 0 to 4194303");
    write_tokenizer(repeated("", SPLIT("a"), 16, ""), 0);
    assert_refused("keel tokenize tokenizer.json --text a", 1,
                   "more than 16 steps that split text");
}

static void patterns_past_their_limits_are_refused(void **state) {
    cap_memory();
    write_tokenizer("", 0);
    keel_tokenizer *tokenizer = keel_load_tokenizer(context, scratch_path("tokenizer.json"));
    assert_fails(keel_constraint_regex(tokenizer, repeated("", "a", MEGABYTE + 1, "")),
                 KEEL_ERROR_ARGUMENT, "more than 1048576 bytes");
    assert_fails(keel_constraint_regex(tokenizer, repeated("", "(", MEGABYTE, "")),
                 KEEL_ERROR_ARGUMENT, "at most 100 deep");
    assert_fails(keel_constraint_regex(tokenizer, "a{10001}"), KEEL_ERROR_ARGUMENT,
                 "at most 10000");
    assert_fails(keel_constraint_regex(tokenizer, "((a{9999}){9999}){9999}"), KEEL_ERROR_ARGUMENT,
                 "more than 500000 states");
    assert_fails(keel_constraint_regex(tokenizer, "(((){9999}){9999}){9999}"), KEEL_ERROR_ARGUMENT,
                 "more than 500000 states");
}

static void deep_nesting_is_refused(void **state) {
    cap_memory();
    write_text("deep.json", repeated("{\"a\": ", "[", MEGABYTE, ""));
    assert_refused("keel inspect deep.json", 1, "deep.json: bad JSON at line 1, column 2054: max");
    assert_refused("keel tokenize deep.json --text a", 1, "maximum parsing depth reached");
    assert_refused("keel report deep.json", 1, "deep.json: is of no kind that keel report knows");
    write_text(repeated("album/a/", "d/", 17, "1.png"), "");
    write_text("album/b/1.png", "");
    assert_refused(TRAIN("cnn") "album", 1, "lies more than 16 folders deep");
}

static void an_endless_line_is_refused(void **state) {
    cap_memory();
    write_bomb("line", BYTES("{"), BYTES("a"), 256);
    assert_refused(TRAIN("mlp") "line", 1, "line:1: the row is longer than the limit of 67108864");
    const char *commands[] = {TRAIN("tagger"), TRAIN("memnn"), TRAIN("lstm"), TRAIN("gpt")};
    for (int i = 0; i < COUNT(commands); i++)
        assert_refused(line_of("%sline", commands[i]), 1,
                       "line:1: the line is longer than the limit of 134217728 bytes");
    assert_refused("keel inspect line", 1, "line: holds more than 100000000 bytes, the limit");
    assert_refused("keel tokenize line --text a", 1, "line: holds more than 100000000 bytes");
    write_bomb("line", BYTES("a"), BYTES("a"), 256);
    assert_refused("keel report line", 1, "line:1: the line is longer than the limit of 134217728");
}

static void texts_past_their_limits_are_refused(void **state) {
    cap_memory();
    write_text("story", repeated("1 ", "a ", 1001, "\n2 a? a\n"));
    assert_refused(TRAIN("memnn") "story", 1, "story:1: the sentence has more than 1000 words");
    FILE *file = fopen(write_text("classes.csv", "x,y\n"), "ae");
    for (int i = 0; i <= 65536; i++)
        fprintf(file, "%d,class %d\n", i % 7, i);
    assert_int_equal(fclose(file), 0);
    assert_refused(TRAIN("mlp") "classes.csv --task classify", 1,
                   "too many different values to be classes: the limit is 65536");
}

/* Large enough to hold that many pixels, if `size` is. */
static void write_png(uint32_t side, size_t size) {
    static uint8_t bytes[MEGABYTE] =
        "\x89PNG\r\n\x1A\n\0\0\0\x0DIHDR........\1\0\0\0\0....\0\0\0\1IDAT";
    for (int i = 0; i < 4; i++)
        bytes[16 + i] = bytes[20 + i] = (uint8_t)(side >> (24 - 8 * i));
    uLong sum = crc32(0, bytes + 12, 17);
    for (int i = 0; i < 4; i++)
        bytes[29 + i] = (uint8_t)(sum >> (24 - 8 * i));
    write_file("image", bytes, size);
}

/* A progressive image, whose last scan comes again and again. */
static void write_jpeg(int scans) {
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct info = {.err = jpeg_std_error(&errors)};
    unsigned char *bytes = NULL;
    unsigned long size = 0;
    jpeg_create_compress(&info);
    jpeg_mem_dest(&info, &bytes, &size);
    info.image_width = info.image_height = 1;
    info.input_components = 1;
    info.in_color_space = JCS_GRAYSCALE;
    jpeg_set_defaults(&info);
    jpeg_simple_progression(&info);
    jpeg_start_compress(&info, TRUE);
    jpeg_write_scanlines(&info, &(JSAMPROW){(JSAMPLE[]){0}}, 1);
    jpeg_finish_compress(&info);
    jpeg_destroy_compress(&info);
    size_t end = size - 2, last = end;
    while (memcmp(bytes + last, BYTES("\xFF\xDA")) != 0)
        last--;
    FILE *file = fopen(write_file("image", bytes, end), "ae");
    for (int i = 0; i < scans; i++)
        fwrite(bytes + last, 1, end - last, file);
    fwrite(bytes + end, 1, 2, file);
    assert_int_equal(fclose(file), 0);
    free(bytes);
}

static void images_past_their_limits_are_refused(void **state) {
    cap_memory();
    write_png(11586, MEGABYTE);
    assert_refused(TRAIN("dcgan") "image", 1,
                   "image: claims 11586 x 11586 pixels, more than the limit of 2^27");
    write_png(10000, 100);
    assert_refused(TRAIN("dcgan") "image", 1, "more than the file can hold");
    write_jpeg(500);
    assert_refused(TRAIN("dcgan") "image", 1, "the JPEG has more than the limit of 500 scans");
    assert_refused(TRAIN("dcgan") "image --image-size 4097", 1, "takes at most 4096");
}

RUN_TESTS(TEST(tensor_files_past_their_limits_are_refused),
          TEST(tiny_files_that_declare_huge_sizes_are_refused),
          TEST(models_past_their_limits_are_refused),
          TEST(tokenizers_past_their_limits_are_refused),
          TEST(patterns_past_their_limits_are_refused), TEST(deep_nesting_is_refused),
          TEST(an_endless_line_is_refused), TEST(texts_past_their_limits_are_refused),
          TEST(images_past_their_limits_are_refused))
