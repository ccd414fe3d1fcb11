/* keel train, keel-bench and the examples, run as a user would. */
#include "support/command.h"
#include "support/files.h"
#include "support/gzip.h"

#include <unistd.h>

/* Image i is of class i % classes, and has that one pixel lit. A width of 0 writes the labels. */
static void write_idx(const char *name, int rows, int width, int classes) {
    uint8_t data[4096] = {0, 0, 8, width ? 3 : 1, 0, 0, 0, (uint8_t)rows, 0, 0, 0, 2,
                          0, 0, 0, (uint8_t)width},
            packed[4096];
    for (int row = 0; row < rows; row++) {
        if (width)
            data[16 + row * 2 * width + row % classes] = 255;
        else
            data[8 + row] = (uint8_t)(row % classes);
    }
    size_t size = (size_t)(width ? 16 + rows * 2 * width : 8 + rows);
    if (strstr(name, ".gz"))
        write_file(name, packed, gzip_into(packed, sizeof packed, data, size));
    else
        write_file(name, data, size);
}

static void write_pair(const char *stem, const char *ending, int rows, int width, int classes) {
    char name[128];
    snprintf(name, sizeof name, "%simages-idx3-ubyte%s", stem, ending);
    write_idx(name, rows, width, classes);
    snprintf(name, sizeof name, "%slabels-idx1-ubyte%s", stem, ending);
    write_idx(name, rows, 0, classes);
}

static void need_fashion_mnist(void) {
    if (access(FASHION_MNIST, R_OK) != 0) {
        print_message("skipped for want of Debian's dataset-fashion-mnist\n");
        skip();
    }
}

static void need_fashion_mnist_at_full_speed(void) {
    need_fashion_mnist();
#if SANITIZED
    skip(); /* An epoch would take minutes. */
#endif
}

#define ONE_EPOCH "keel train mlp --data " FASHION_MNIST " --epochs 1 --json"

static void one_epoch_of_fashion_mnist_reaches_its_accuracy(void **state) {
    need_fashion_mnist_at_full_speed();
    json_t *result = run_json(ONE_EPOCH);
    assert_true(number(result, "test_accuracy") >= 0.84 && number(result, "test_accuracy") < 0.92);
    assert_true(number(result, "steps") == 570 && number(result, "skipped_steps") == 0);
    assert_true(number(result, "peak_rss_mb") <= 120 && number(result, "step_ms") > 0);
    assert_string_equal(text(result, "recipe"), "mlp");
    assert_string_equal(text(result, "device"), "cpu");
    assert_string_equal(text(result, "dtype"), "f32");
    assert_string_equal(text(result, "isa"), keel_context_isa(context));
    const outcome *example = run_program("examples/fashion " FASHION_MNIST, false);
    assert_int_equal(example->status, 0);
    assert_true(strtod(example->output + strlen("accuracy"), NULL) > 0.8);
}

#define NARROW_EPOCH ONE_EPOCH " --hidden 256,128"

static void half_precision_reaches_the_same_accuracy(void **state) {
    need_fashion_mnist_at_full_speed();
    double full = number(run_json(NARROW_EPOCH " --eager"), "test_accuracy");
    assert_close(number(run_json(NARROW_EPOCH " --dtype bf16"), "test_accuracy") - full, 0, 0.005);
    assert_string_equal(
        text(run_json(
                 "keel train mlp --steps 1 --hidden 8 --json --dtype bf16 --data " FASHION_MNIST),
             "dtype"),
        "bf16");
    assert_close(number(run_json(NARROW_EPOCH " --dtype f16"), "test_accuracy") - full, 0, 0.005);
}

static void divergence_exits_with_3_and_the_report(void **state) {
    need_fashion_mnist();
    assert_refused("keel train mlp --hidden 8 --steps 1 --lr 1e38 --data " FASHION_MNIST, 3,
                   "the validation loss of the last weights is not finite");
    assert_refused(ONE_EPOCH " --lr 1e30", 3,
                   "training diverged at step 2: the first bad value came from linear in module "
                   "\"2\", in the forward pass\n  likely cause: weights that had been growing");
}

static void the_same_seed_gives_the_same_bits(void **state) {
    need_fashion_mnist();
#define SHORT_RUN                                                                                  \
    "keel train mlp --data=" FASHION_MNIST " --steps=20 --hidden=100,30 --json --threads=2 "       \
    "--seed="
    double first = number(run_json(SHORT_RUN "1"), "valid_loss");
    assert_true(number(run_json(SHORT_RUN "1"), "valid_loss") == first);
    assert_true(number(run_json(SHORT_RUN "2"), "valid_loss") != first);
}

#define SMALL "keel train mlp --hidden 8 --lr 0.05 --batch 16 --epochs 8 --data "

static void folders_are_read_as_people_keep_them(void **state) {
    write_pair("both/train-", ".gz", 90, 3, 3);
    write_pair("both/train-", "", 90, 3, 3);
    write_pair("both/t10k-", ".gz", 30, 3, 3);
    write_file("both/._train-images-idx3-ubyte", "x", 1);
    write_file("both/train-images-idx3-ubyte.gz.md5", "x", 1);
    write_file("both/t10k-images-idx3-ubyte/readme", "x", 1);
    assert_true(number(run_json(SMALL "both/ --json"), "test_accuracy") == 1);
    assert_non_null(
        strstr(run_program(SMALL "both", false)->errors, "81 rows to train on, 9 held out"));

    write_pair("lone/digits-", "", 50, 3, 3);
    assert_non_null(
        strstr(run_program(SMALL "lone", false)->errors, "45 rows to train on, 5 held out"));
    assert_non_null(
        strstr(run_program(SMALL "lone/digits-images-idx3-ubyte --valid both", false)->errors,
               "50 rows to train on, 30 held out"));
    assert_true(number(run_json(SMALL "both --test lone --json --out digits"), "test_accuracy") ==
                1);
    const json_t *rows = run_json("keel predict digits --data both --json");
    assert_int_equal(json_array_size(rows), 30);
    assert_string_equal(text(json_array_get(rows, 29), "prediction"), "2");
}

static void skipped_steps_are_counted_and_shown(void **state) {
    write_pair("skips/train-", "", 90, 3, 3);
#define SKIPPING "keel train mlp --hidden 8 --batch 1 --steps 30 --dtype f16 --lr 1 --data skips"
    assert_in_range(number(run_json(SKIPPING " --json"), "skipped_steps"), 1, 15);
    assert_non_null(strstr(run_program(SKIPPING, false)->errors, "  skipped_steps "));
}

static void bad_data_is_named_with_its_cause(void **state) {
    assert_refused(SMALL "nowhere", 1, "nowhere: cannot open: No such file");
    write_file("empty/notes.txt", "x", 1);
    assert_refused(SMALL "empty", 1, "holds no IDX files");
    assert_refused(SMALL "empty/notes.txt", 1, "notes.txt: has only one column");
    write_idx("a/train-images-idx3-ubyte", 20, 3, 3);
    assert_refused(SMALL "a", 1, "a/train-images-idx3-ubyte: its labels are missing");
    write_idx("a/train-labels-idx1-ubyte", 19, 0, 3);
    assert_refused(SMALL "a", 1, "has 20 rows, but a/train-labels-idx1-ubyte has 19 labels");
    write_idx("a/train-labels-idx1-ubyte", 20, 3, 3);
    assert_refused(SMALL "a", 1, "labels must be one value or one list a row");
    write_file("a/train-labels-idx1-ubyte", "\0\0\10\1\0\0\0\24\1", 9);
    assert_refused(SMALL "a", 1, "a/train-labels-idx1-ubyte: the file is cut off");
    write_pair("a/train-", "", 20, 3, 3);
    write_idx("a/t10k-labels-idx1-ubyte", 20, 0, 3);
    assert_refused(SMALL "a", 1, "a/t10k-labels-idx1-ubyte: its images are missing");
    write_pair("a/t10k-", "", 20, 4, 3);
    assert_refused(SMALL "a", 1, "its rows are 2 x 4, but those of a are 2 x 3");
    write_file("a/t10k-images-idx3-ubyte", "\0\0\15\2\0\0\0\1\0\0\0\1\177\300\0\0", 16);
    write_idx("a/t10k-labels-idx1-ubyte", 1, 0, 3);
    assert_refused(SMALL "a", 1, "a/t10k-images-idx3-ubyte: row 1, counted from 1, holds NaN");
    write_file("a/t10k-images-idx3-ubyte", "\0\0\10\3\0\0\0\1\0\0\0\3\0\0\0\2uvwxyz", 22);
    assert_refused(SMALL "a", 1, "its rows are 3 x 2, but");
    write_pair("a/t10k-", "", 20, 3, 4);
    assert_holds(run_remarks(SMALL "a"),
                 "a/t10k-labels-idx1-ubyte: 5 of 20 rows have a class that");
    write_pair("a/other-train-", "", 20, 3, 3);
    assert_refused(SMALL "a", 1, "more than one data set");
}

static void wrong_usage_gets_the_nearest_right_one(void **state) {
    assert_refused("keel", 2, "Usage: keel COMMAND");
    assert_refused("keel trian", 2, "Did you mean train?");
    assert_refused("keel train mpl", 2, "Did you mean mlp?");
    assert_refused("keel train mlp --epoch 1", 2, "Did you mean --epochs?");
    assert_refused("keel train mlp --learning-rate=1", 2, "Did you mean --lr?");
    assert_refused("keel train mlp --batch-size 1", 2, "Did you mean --batch?");
    assert_refused("keel train mlp", 2, "--data PATH is needed");
    assert_refused("keel train mlp --data --json", 2, "--data needs a value");
    assert_refused("keel train mlp --batch 0", 2,
                   "--batch takes a whole number, 1 or more, not \"0\"");
    assert_refused("keel train mlp --hidden 8,,8", 2, "not \"8,,8\"");
    assert_refused(SMALL "x --dtype f8", 2, "--dtype takes f32|bf16|f16, not \"f8\"");
    assert_refused(SMALL "x --threads 5000", 2, "at most 1024");
    assert_refused(SMALL "x --steps 1", 2, "not both");
    assert_refused(SMALL "x --device tpu", 1, "there is no device \"tpu\"");
    assert_refused("keel-bench gem", 2, "Did you mean gemm?");
}

static void help_has_an_example_and_the_version_names_the_instruction_set(void **state) {
    static const char *const lines[] = {
        "keel --help",         "keel train --help",   "keel train mlp --lr x --help",
        "keel predict --help", "keel inspect --help", "keel-bench --help"};
    for (int i = 0; i < COUNT(lines); i++) {
        const outcome *result = run_program(lines[i], false);
        assert_true(result->status == 0 && strstr(result->output, "Example:\n  keel"));
    }
    assert_non_null(
        strstr(run_program("keel --version", false)->output, keel_context_isa(context)));
}

static void a_bar_shows_on_a_terminal_only(void **state) {
    write_pair("bar/train-", "", 90, 3, 3);
    setenv("TERM", "xterm", 1);
    unsetenv("NO_COLOR");
    const char *shown = run_program(SMALL "bar", true)->errors;
    assert_true(strstr(shown, "\r[\033[32m") && strstr(shown, "samples/s") &&
                strstr(shown, " left") && strstr(shown, "loss "));
    setenv("NO_COLOR", "1", 1);
    shown = run_program(SMALL "bar", true)->errors;
    assert_true(strstr(shown, "\r[") && !strstr(shown, "\033[32m"));
    shown = run_program(SMALL "bar", false)->errors;
    assert_true(strstr(shown, "epoch 8/8") && !strpbrk(shown, "\r\033"));
}

static void the_capture_example_learns(void **state) {
    const outcome *example = run_program("examples/capture", false);
    assert_int_equal(example->status, 0);
    assert_true(strtod(example->output + strlen("loss"), NULL) < 0.3);
}

static void each_workload_prints_its_time(void **state) {
    assert_true(
        number(run_json("keel-bench gemm --shape 30,20,10 --transpose nt --seconds 0.01 --json"),
               "ms") > 0);
    assert_string_equal(text(run_json("keel-bench small --seconds 0 --json"), "workload"), "small");
    assert_string_equal(
        text(run_json("keel-bench mlp --seconds 0 --dtype bf16 --eager --json"), "dtype"), "bf16");

    write_text("rows.csv", "size,color,y\n1.5,red,p\n2.5,blue,q\n3.5,red,p\n");
    run_well("keel train mlp --data rows.csv --steps 2 --out rows");
    assert_true(
        number(run_json("keel-bench predict --model rows --data rows.csv --seconds 0 --json"),
               "ms") > 0);
    assert_refused("keel-bench predict --model rows", 1, "needs --model RUN and --data PATH");
    assert_refused("keel-bench predict --model rows --data none.csv", 1, "none.csv");
}

RUN_TESTS(TEST(one_epoch_of_fashion_mnist_reaches_its_accuracy),
          TEST(half_precision_reaches_the_same_accuracy),
          TEST(divergence_exits_with_3_and_the_report), TEST(skipped_steps_are_counted_and_shown),
          TEST(the_same_seed_gives_the_same_bits), TEST(folders_are_read_as_people_keep_them),
          TEST(bad_data_is_named_with_its_cause), TEST(wrong_usage_gets_the_nearest_right_one),
          TEST(help_has_an_example_and_the_version_names_the_instruction_set),
          TEST(a_bar_shows_on_a_terminal_only), TEST(the_capture_example_learns),
          TEST(each_workload_prints_its_time))
