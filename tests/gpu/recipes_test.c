/* The command line on a GPU: every recipe has the CPU's losses, and runs move between devices. */
#include "support/command.h"
#include "support/devices.h"
#include "support/files.h"
#include "support/garden.h"
#include "support/pictures.h"
#include "support/samples.h"
#include "support/tiny_encoders.h"

static const char *const recipes[] = {
    "mlp --data bars --hidden 16",
    "cnn --data bars --channels 4,4,4,4 --flip --shift 1",
    "lstm --data counting.txt --batch 3 --lr 1",
    "tagger --data tagged.txt --width 8",
    "memnn --data stories.txt --width 8",
    "dcgan --data bars --batch 16 --channels 4",
    "gpt --data counting.txt --layers 1 --heads 2 --width 16 --context 12 --dropout 0.1",
    "table --data garden.csv --networks 2 --hidden 8,8 --texts note"};

static void write_data(void) {
    write_garden("garden.csv", &(spelling){0});
    write_bars("bars");
    write_counting("counting.txt");
    write_tagged("tagged.txt", 40, 6, 100, 4);
    write_stories("stories.txt");
}

static double train(const char *recipe, const char *dtype, const char *device, const char *key) {
    static int runs;
    const json_t *result =
        run_json(line_of("keel train %s --steps 4 --json --dtype %s --device %s --out run-%d",
                         recipe, dtype, device, runs++));
    assert_holds(text(result, "device"), device);
    return number(result, key);
}

static void recipes_have_the_losses_of_the_cpu(void **state) {
    use_gpu();
    write_data();
    static const char *const dtypes[] = {"f16", "bf16", "f32"};
    static const double tolerances[] = {2e-3, 1e-2, 1e-4};
    for (int i = 0; i < 3 * COUNT(recipes); i += case_step(18)) {
        const char *recipe = recipes[i / 3],
                   *key = strstr(recipe, "dcgan") ? "train_loss" : "valid_loss";
        double expected = train(recipe, dtypes[i % 3], "cpu", key);
        double actual = train(recipe, dtypes[i % 3], test_device(), key);
        check_close(line_of("%s in %s", recipe, dtypes[i % 3]), actual, expected,
                    tolerances[i % 3]);
    }
}

static void text_has_the_loss_of_the_cpu(void **state) {
    const char *recipe = "text --data messages.csv --valid messages.csv --from bert --tune all "
                         "--batch 90 --keep-last";
    use_gpu();
    write_tiny_bert("bert", "Model");
    write_messages("messages.csv");
    double expected = train(recipe, "f32", "cpu", "valid_loss");
    assert_close(train(recipe, "f32", test_device(), "valid_loss"), expected, 1e-3);
}

static void image_has_the_loss_of_the_cpu(void **state) {
    const char *recipe =
        "image --data photos --valid photos --from vit --new-head --lr 0.003 --keep-last";
    use_gpu();
    write_tiny_vit("vit", "Model");
    write_pictures("photos", 3);
    double expected = train(recipe, "f32", "cpu", "valid_loss");
    assert_close(train(recipe, "f32", test_device(), "valid_loss"), expected, 1e-3);
}

/* Trains on one device, and goes on to step 8 on the other. */
static double resumed(const char *first, const char *second, const char *out) {
    run_well(line_of("keel train %s --dtype f16 --steps 4 --device %s --out %s", recipes[0], first,
                     out));
    return number(run_json(line_of("keel train mlp --resume --steps 8 --json --device %s --out %s",
                                   second, out)),
                  "valid_loss");
}

static void a_run_resumes_on_another_device(void **state) {
    use_gpu();
    write_data();
    double expected = resumed("cpu", "cpu", "stays");
    assert_close(resumed("cpu", test_device(), "goes"), expected, 2e-3);
    assert_close(resumed(test_device(), "cpu", "comes"), expected, 2e-3);
}

static void check_same_output(const char *command, size_t length) {
    char *expected = strdup(run_well(command)->output);
    const char *actual = run_well(line_of("%s --device %s", command, test_device()))->output;
    if (strlen(expected) < 8 || strncmp(actual, expected, length) != 0)
        fail_msg("%s gave\n%.300s\nand not\n%.300s", command, actual, expected);
    free(expected);
}

static void runs_predict_and_generate(void **state) {
    use_gpu();
    if (case_step(2) > 1)
        skip();
    write_data();
    static const struct {
        int recipe;
        const char *command;
        size_t length; /* up to the last digits of the first probability */
    } uses[] = {{0, "predict %s --data bars", 28},
                {2, "generate %s --prompt=three --max-tokens 9 --seed 1", SIZE_MAX},
                {3, "predict %s --data tagged.txt", SIZE_MAX},
                {4, "predict %s --data stories.txt", 30},
                {6, "generate %s --prompt=three --max-tokens 30 --temperature 0", SIZE_MAX}};
    for (int i = 0; i < COUNT(uses); i++) {
        run_well(line_of("keel train %s --steps 40 --out used-%d", recipes[uses[i].recipe], i));
        char command[256];
        snprintf(command, sizeof command, "keel %s",
                 line_of(uses[i].command, line_of("used-%d", i)));
        check_same_output(command, uses[i].length);
    }
    if (getenv("KEEL_REAL_MODELS"))
        check_same_output(
            "keel generate openai-community/gpt2 --prompt=Once --max-tokens 20 --temperature 0",
            SIZE_MAX);
}

static void a_missing_device_is_named(void **state) {
    write_data();
    assert_refused("keel train mlp --data bars --device cuda:99", 1, "cuda:99: ");
    assert_refused("keel train mlp --data bars --device opencl:99", 1, "The devices here are: cpu");
    assert_refused("keel train mlp --data bars --device gpu", 1,
                   "a name is cpu, cuda[:N] or opencl[:N]");
}

RUN_TESTS(TEST(recipes_have_the_losses_of_the_cpu), TEST(text_has_the_loss_of_the_cpu),
          TEST(a_run_resumes_on_another_device), TEST(image_has_the_loss_of_the_cpu),
          TEST(runs_predict_and_generate), TEST(a_missing_device_is_named))
