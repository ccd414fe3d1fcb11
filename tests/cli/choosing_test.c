/* keel train with no recipe. */
#include "support/command.h"
#include "support/garden.h"
#include "support/pictures.h"
#include "support/samples.h"
#include "support/tiny_encoders.h"

static void expect_the_typed_run(const char *recipe, const char *flags, const char *reason) {
    run_well(
        line_of("keel train %s %s --steps 2 --threads 1 --out typed-%s", recipe, flags, recipe));
    const outcome *result =
        run_well(line_of("keel train %s --steps 2 --threads 1 --out %s --json", flags, recipe));
    assert_holds(result->errors, line_of("the recipe is %s: %s", recipe, reason));
    assert_int_equal(*result->output, '{');
    json_t *runs[2];
    for (int i = 0; i < 2; i++) {
        runs[i] = json_load_file(scratch_path(line_of("%s%s/run.json", i ? "typed-" : "", recipe)),
                                 0, NULL);
        json_object_del(json_object_get(runs[i], "flags"), "--out");
        json_object_del(json_object_get(runs[i], "flags"), "--json");
    }
    assert_true(json_equal(runs[0], runs[1]));
    json_decref(runs[0]);
    json_decref(runs[1]);
    const char *weights = strcmp(recipe, "chat") == 0 ? "adapter_model" : "model";
    assert_same_files(line_of("%s/%s.safetensors", recipe, weights),
                      line_of("typed-%s/%s.safetensors", recipe, weights));
}

static void each_job_gives_the_run_of_its_recipe(void **state) {
    write_garden("garden.csv", &(spelling){0});
    expect_the_typed_run("table", "--data garden.csv", "garden.csv is a table of 7 columns");
    write_tiny_bert("bert", "Model");
    write_messages("messages.csv");
    expect_the_typed_run("text", "--from bert --data=messages.csv",
                         "messages.csv has nothing to learn from but the text in");
    write_tiny_vit("vit", "Model");
    write_pictures("photos", 3);
    expect_the_typed_run("image", "--data photos --from vit", "photos has subfolders of pictures");
    write_chat_model("talker");
    write_chats("chats.jsonl");
    expect_the_typed_run("chat", "--data chats.jsonl --from talker", "chats.jsonl holds prompts");
}

static void a_resume_takes_the_recipe_of_its_run(void **state) {
    write_bars("bars");
    run_well("keel train mlp --data bars --hidden 4 --steps 2 --out first");
    assert_holds(run_remarks("keel train --resume --out first --steps 3"),
                 "the recipe is mlp: first was started with it");
    assert_close(number(run_json("keel train --resume first --steps 4 --json"), "steps"), 4, 0);
    assert_close(number(run_json("keel train mlp --steps 5 --json --resume first"), "steps"), 5, 0);
    assert_refused("keel train --resume", 2, "--resume needs --out RUN");
    assert_refused("keel train --resume none", 2, "since none holds no run yet");
}

/* The recipe refuses 0 epochs, once it is chosen. */
static void expect_choice(const char *flags, const char *recipe, const char *reason) {
    const outcome *result = run_program(line_of("keel train --epochs 0 %s", flags), false);
    assert_holds(result->errors, line_of("the recipe is %s: ", recipe));
    assert_holds(result->errors, reason);
}

static void flags_narrow_the_choice(void **state) {
    write_garden("garden.csv", &(spelling){0});
    write_messages("messages.csv");
    expect_choice("--data garden.csv --text note", "text", "as --text says");
    expect_choice("--data garden.csv --max-length 9", "text", "table takes no --max-length");
    expect_choice("--data messages.csv --seconds 9", "table", "text takes no --seconds");
    expect_choice("--data /dev/null", "table", "is a pipe");
    expect_choice("--data /dev/null --context 9", "chat", "is a pipe");
    assert_refused("keel train --data /dev/null --from x", 2,
                   "keel train text --data /dev/null --from x\n  keel train image --data");
    assert_refused("keel train --data messages.csv --context 9", 2, "text takes no --context");
    write_pictures("photos", 3);
    assert_refused("keel train --data photos --hidden 9", 2,
                   "\n  keel train mlp --data photos --hidden 9\n");
}

static void text_leaves_out_the_columns_that_are_ignored(void **state) {
    write_tiny_bert("bert", "Model");
    write_text("wide.csv", "a,b,c,said,topic\n1,5,2,the card a,x\n2,4,4,the card b,x\n"
                           "4,3,1,a b c,y\n3,1,8,b c d,y\n");
    assert_holds(run_remarks("keel train --data wide.csv --ignore a,b,c --from bert --tune head"),
                 "the target is \"topic\"");
}

static void other_data_stops_with_the_command_to_type(void **state) {
    write_stories("Bo's.txt");
    assert_refused("keel train --data Bo's.txt --seed=3", 2,
                   "Name the recipe:\n  keel train memnn --data 'Bo'\\''s.txt' --seed=3\n");
    write_counting("counting.txt");
    assert_refused("keel train --data counting.txt", 2,
                   "keel train gpt --data counting.txt\n  keel train lstm --data counting.txt\n");
    write_text("quiz.jsonl", "{\"question\": \"Is a red?\", \"answer\": \"no\"}\n"
                             "{\"question\": \"Is b red?\", \"answer\": \"no\"}\n");
    assert_refused("keel train --data quiz.jsonl", 2,
                   "keel train text --data quiz.jsonl\n  keel train chat --data quiz.jsonl\n");
    expect_choice("--data quiz.jsonl --lora-dropout 0", "chat", "text takes no --lora-dropout");
    assert_refused("keel train", 2, "--data PATH is needed");
    assert_refused("keel train counting.txt", 2, "put --data before it");
    assert_refused("keel train --dta x", 2, "Did you mean --data?");
    assert_refused("keel train --data nowhere", 1, "nowhere: cannot open");
    assert_holds(run_well("keel train --data nowhere --help")->output, "With no recipe");
}

static void chat_has_a_default_model(void **state) {
    write_chats("chats.jsonl");
    setenv("HF_HUB_OFFLINE", "1", 1);
    setenv("HF_HUB_CACHE", scratch_path("empty"), 1);
    assert_refused("keel train --data chats.jsonl", 1, "keel: HuggingFaceTB/SmolLM2-135M-Instruct");
}

RUN_TESTS(TEST(each_job_gives_the_run_of_its_recipe), TEST(a_resume_takes_the_recipe_of_its_run),
          TEST(flags_narrow_the_choice), TEST(text_leaves_out_the_columns_that_are_ignored),
          TEST(other_data_stops_with_the_command_to_type), TEST(chat_has_a_default_model))
