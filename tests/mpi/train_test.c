/* The recipes and the examples under mpirun. */
#include "support/command.h"
#include "support/files.h"
#include "support/garden.h"
#include "support/pictures.h"
#include "support/samples.h"
#include "support/tiny_encoders.h"

static void write_data(void) {
    write_garden("garden.csv", &(spelling){0});
    write_bars("bars");
    write_counting("counting.txt");
    write_tagged("tagged.txt", 40, 6, 100, 4);
    write_stories("stories.txt");
    write_chats("chats.jsonl");
    write_chat_model("talker");
}

/* 36 sentences in batches of 7 leave one for the last, and every batch is uneven. */
static void ranks_give_the_losses_of_one_process(void **state) {
    static const char *const recipes[] = {
        "mlp --data garden.csv --hidden 16 --batch 37 --steps 40",
        "tagger --data tagged.txt --width 8 --dropout 0 --batch 7 --steps 14",
        ("gpt --data counting.txt --layers 1 --heads 2 --width 16 --context 12 --batch 11 "
         "--epochs 1"),
        "chat --data chats.jsonl --from talker --lr 0.003 --batch 7 --accumulate 2 --epochs 1"};
    write_data();
    for (int i = 0; i < COUNT(recipes); i++) {
        json_t *alone = json_incref(run_json(line_of("keel train %s --json", recipes[i])));
        const char *keys[] = {"steps", "train_loss", "valid_loss",
                              i >= 2 ? "valid_perplexity" : "valid_accuracy"};
        for (int ranks = 2; ranks <= (i == 3 ? 2 : 4); ranks++) {
            const json_t *result =
                run_json(line_of("mpirun %d keel train %s --json", ranks, recipes[i]));
            assert_close(number(result, "ranks"), ranks, 0);
            for (int key = 0; key < COUNT(keys); key++)
                check_close(line_of("%s on %d ranks, %s", recipes[i], ranks, keys[key]),
                            number(result, keys[key]), number(alone, keys[key]), 2e-5);
        }
        json_decref(alone);
    }
}

/* 81 texts in batches of 8 leave one for the last, which is less than a row for each rank. So do 36
 * sentences in batches of 7. */
static void two_ranks_train_on_texts(void **state) {
    static const char *const recipes[] = {
        "text --data messages.csv --test messages.csv --batch 8 --accumulate 2",
        "tagger --data sentences.txt --test sentences.txt --batch 7"};
    write_tiny_bert("bert", "Model");
    remove_dropout("bert");
    write_messages("messages.csv");
    write_tagged("sentences.txt", 40, 6, 100, 4);
    for (int i = 0; i < COUNT(recipes); i++) {
        char line[256];
        snprintf(line, sizeof line,
                 "keel train %s --from bert --tune all --lr 0.001 --epochs 1 --keep-last --json",
                 recipes[i]);
        json_t *alone = json_incref(run_json(line));
        const json_t *result = run_json(line_of("mpirun 2 %s", line));
        assert_close(number(result, "ranks"), 2, 0);
        assert_close(number(result, "train_loss"), number(alone, "train_loss"), 1e-3);
        assert_close(number(result, "test_loss"), number(alone, "test_loss"), 1e-3);
        json_decref(alone);
    }
}

/* Each rank chooses the recipe, and crops its share of a batch as one process does. */
static void two_ranks_train_on_pictures(void **state) {
    const char *line = "keel train --data photos --test photos --from vit --tune all "
                       "--lr 0.003 --batch 13 --epochs 2 --keep-last --json";
    write_tiny_vit("vit", "Model");
    write_pictures("photos", 10);
    json_t *alone = json_incref(run_json(line));
    const json_t *result = run_json(line_of("mpirun 2 %s", line));
    assert_close(number(result, "ranks"), 2, 0);
    assert_close(number(result, "train_loss"), number(alone, "train_loss"), 1e-4);
    assert_close(number(result, "test_loss"), number(alone, "test_loss"), 1e-4);
    json_decref(alone);
}

/* With a row for each rank, the trainer shares a model's buffers at every step. */
static void two_ranks_train_adapters(void **state) {
    const char *line = "keel train gpt --data counting.txt --from base --tune lora --weights q8_0 "
                       "--lr 0.01 --steps 12 --test counting.txt --json";
    write_counting("counting.txt");
    run_well("keel train gpt --data counting.txt --layers 1 --width 32 --context 12 --steps 2 "
             "--out base");
    double alone = number(run_json(line), "test_loss");
    assert_close(number(run_json(line_of("mpirun 2 %s --out adapted", line)), "test_loss"), alone,
                 1e-3);
    run_well("keel generate adapted --max-tokens 2");
}

/* Rank 0 alone knows when the held-out rows have stopped gaining, as they soon do on noise. */
static void two_ranks_end_a_table_run_early_together(void **state) {
    write_garden("garden.csv", &(spelling){0});
    const char *line = "mpirun 2 keel train table --data garden.csv --target weight --networks 2 "
                       "--hidden 16 --batch 61 --out early --resume";
    for (int round = 0; round < 2; round++)
        assert_holds(run_remarks(line), "so training ends early");
}

static void the_other_recipes_learn(void **state) {
    write_data();
    assert_true(number(run_json("mpirun 3 keel train cnn --data bars --channels 8,8,8,8 --batch 16 "
                                "--epochs 6 --dtype f16 --json"),
                       "valid_accuracy") > 0.9);
    assert_true(number(run_json("mpirun 3 keel train lstm --data counting.txt --batch 4 --lr 5 "
                                "--epochs 4 --gradient-dtype bf16 --json"),
                       "valid_perplexity") < 2);
    assert_true(number(run_json("mpirun 2 keel train memnn --data stories.txt --epochs 20 --json"),
                       "valid_accuracy") > 0.6);
    assert_true(number(run_json("mpirun 3 keel train dcgan --data bars --batch 16 --channels 4 "
                                "--epochs 1 --out gan --json"),
                       "train_loss") > 0);
    assert_true(file_exists("gan/samples/epoch-001.png"));
}

static void the_examples_learn(void **state) {
    assert_true(number(run_json("mpirun 4 examples/own_recipe --json"), "valid_accuracy") > 0.95);
    double alone = strtod(strrchr(run_well("examples/ranks")->output, ' '), NULL);
    assert_true(alone < 0.01);
    assert_close(strtod(strrchr(run_well("mpirun 3 examples/ranks")->output, ' '), NULL), alone,
                 1e-4);
}

static void rank_0_alone_speaks_and_logs_the_waiting(void **state) {
    write_data();
    const char *errors = run_remarks(
        "mpirun 2 keel train gpt --data counting.txt --layers 1 --width 16 --steps 3 --out once");
    assert_holds(errors, "2 ranks of");
    assert_holds(errors, "% waiting");
    assert_null(strstr(strstr(errors, "tokens held out") + 1, "tokens held out"));
    char *log = read_file(scratch_path("once/metrics.jsonl"), NULL);
    json_t *line = json_loads(log, JSON_DISABLE_EOF_CHECK, NULL);
    assert_true(number(line, "samples_per_s") > 0 && number(line, "waiting_share") > 0 &&
                number(line, "waiting_share") < 1);
    json_decref(line);
    free(log);
}

#define MLP "keel train mlp --data garden.csv --hidden 200,200 --json --resume --steps "

static void a_run_resumes_on_another_number_of_ranks(void **state) {
    write_data();
    run_well(MLP "10 --out stays");
    run_well(MLP "15 --out stays");
    double expected = number(run_json(MLP "20 --out stays"), "valid_loss");
    run_well("mpirun 2 " MLP "10 --out moves");
    assert_holds(run_remarks("mpirun 3 " MLP "15 --out moves"), "ranks was 2 and is now 3");
    assert_holds(run_remarks(MLP "20 --out moves"), "sharded was true and is now false");
    assert_close(number(run_json(MLP "20 --out moves"), "valid_loss"), expected, 2e-5);
}

RUN_TESTS(TEST(ranks_give_the_losses_of_one_process), TEST(two_ranks_train_adapters),
          TEST(two_ranks_train_on_texts), TEST(two_ranks_train_on_pictures),
          TEST(two_ranks_end_a_table_run_early_together), TEST(the_other_recipes_learn),
          TEST(the_examples_learn), TEST(rank_0_alone_speaks_and_logs_the_waiting),
          TEST(a_run_resumes_on_another_number_of_ranks))
