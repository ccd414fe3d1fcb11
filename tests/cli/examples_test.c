/* The examples that no other test runs: each must learn. */
#include "support/command.h"
#include "support/tiny_encoders.h"

#include <unistd.h>

#define STORED KEEL_SOURCE_FOLDER "/tests/fixtures/runs/1.0/"

static double figure_after(const char *output, const char *label) {
    assert_holds(output, label);
    const char *place = strstr(output, label);
    return place ? strtod(place + strlen(label), NULL) : NAN;
}

static void the_resnet_learns_fashion_mnist(void **state) {
    if (access(FASHION_MNIST, R_OK) != 0) {
        print_message("skipped for want of Debian's dataset-fashion-mnist\n");
        skip();
    }
    assert_true(figure_after(run_well("examples/resnet f32 50")->output, "accuracy") > 0.55);
    assert_true(figure_after(run_well("examples/resnet f16 50")->output, "accuracy") > 0.55);
}

static void the_agent_learns_to_balance(void **state) {
    static const char *const precisions[] = {"f32", "bf16", "f16"};
    for (int i = 0; i < (SANITIZED ? 1 : COUNT(precisions)); i++) {
        const outcome *result = run_well(line_of("examples/agent %s", precisions[i]));
        assert_true(figure_after(result->output, "before") < 40);
        assert_true(figure_after(result->output, "after") > 200);
    }
}

static void a_model_of_ones_own_learns_a_table_and_is_opened_again(void **state) {
    const char *output = run_well("examples/classify_table " STORED "mlp/data.csv")->output;
    assert_true(figure_after(output, "validation loss") < 0.2);
    assert_holds(output, "class 1");
}

static void a_jpeg_is_classified_as_the_command_does_it(void **state) {
    const char *image = STORED "mlp-pictures/data/b/large.jpg";
    run_well("keel train cnn --data " STORED "cnn/data --steps 3 --out cnn");
    const json_t *expected =
        json_array_get(run_json(line_of("keel predict cnn --json --data %s", image)), 0);
    const char *output = run_well(line_of("examples/classify_image cnn %s", image))->output;
    assert_holds(output, line_of("%s, with", text(expected, "prediction")));
    assert_close(figure_after(output, "probability"), number(expected, "probability"), 1e-6);
}

static void threads_answer_as_the_command_does(void **state) {
    const char *picture = STORED "mlp-pictures/data/b/large.jpg";
    write_tiny_vit("vit", "ForImageClassification");
    write_tiny_bert("bert", "ForSequenceClassification");
    write_text("card.txt", "card\n");
    char *output =
        strdup(run_well(line_of("examples/serve vit %s bert the card lost", picture))->output);
    const char *const questions[][3] = {{"vit", picture, picture}, {"bert", "card.txt", "card"}};
    for (int i = 0; i < COUNT(questions); i++) {
        const json_t *expected = json_array_get(
            run_json(line_of("keel predict %s --json --data %s", questions[i][0], questions[i][1])),
            0);
        const char *start =
            line_of("%s: %s, with probability", questions[i][2], text(expected, "prediction"));
        assert_close(figure_after(output, start), number(expected, "probability"), 1e-5);
    }
    free(output);
}

static void an_error_of_keel_ends_each_with_its_message(void **state) {
    assert_refused("examples/resnet f32 10 nowhere", 1, "nowhere/train-");
    assert_refused("examples/agent half", 1, "\"half\" is none of");
    assert_refused("examples/classify_table nowhere.csv", 1, "nowhere.csv: cannot open");
    assert_refused("examples/classify_image nowhere a.jpg", 1, "nowhere: is not a run folder");
}

static void read_source(const char *name, char *content, size_t room) {
    FILE *file = fopen(line_of("%s/%s", KEEL_SOURCE_FOLDER, name), "r");
    assert_non_null(file);
    size_t length = fread(content, 1, room, file);
    fclose(file);
    assert_in_range(length, 1, room - 1);
    content[length < room ? length : 0] = '\0';
}

/* Expects every block of models-in-c.md in that language to be a part of `whole`, and counts them.
 */
static int check_blocks(const char *language, const char *whole) {
    static char page[1 << 15];
    read_source("docs/models-in-c.md", page, sizeof page);
    const char *opening = line_of("```%s\n", language);
    int count = 0;
    for (char *block = page, *end;
         (block = strstr(block, opening)) && (end = strstr(block + 3, "```")); count++) {
        *end = '\0';
        assert_holds(whole, block + strlen(opening));
        block = end + 3;
    }
    return count;
}

static void the_page_on_models_shows_its_program_and_what_that_prints(void **state) {
    static char program[1 << 15];
    read_source("examples/spirals.c", program, sizeof program);
    assert_true(check_blocks("c", program) > 0);
    const char *output = run_well("examples/spirals")->output;
    assert_true(check_blocks("text", output) > 0);
    assert_true(figure_after(output, "accuracy") > 0.97);
    assert_close(figure_after(output, "after loading"), figure_after(output, "accuracy"), 0);
}

RUN_TESTS(TEST(the_resnet_learns_fashion_mnist), TEST(the_agent_learns_to_balance),
          TEST(a_model_of_ones_own_learns_a_table_and_is_opened_again),
          TEST(a_jpeg_is_classified_as_the_command_does_it),
          TEST(threads_answer_as_the_command_does),
          TEST(an_error_of_keel_ends_each_with_its_message),
          TEST(the_page_on_models_shows_its_program_and_what_that_prints))
