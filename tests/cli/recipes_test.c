/* Every recipe learns in f16 and resumes exactly; and generating and answering with their runs. */
#include "support/command.h"
#include "support/files.h"
#include "support/samples.h"
#include "support/tiny_encoders.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

/* Returns the result of the run that never stopped. */
static const json_t *train_twice(const char *recipe, const char *flags) {
    char command[256];
    snprintf(command, sizeof command, "keel train %s --dtype f16 --threads 1 %s --resume --out %s",
             recipe, flags, recipe);
    pid_t child = start_program(line_of("%s-stopped --save-every 3", command));
    bool has_adapters = strcmp(recipe, "chat") == 0;
    /* A fitted head is saved before the first step. */
    const char *weights = has_adapters                   ? "adapter_model"
                          : strstr(flags, "--from bert") ? "checkpoint"
                                                         : "model";
    for (int wait = 0;
         wait < 600000 && !file_exists(line_of("%s-stopped/%s.safetensors", recipe, weights));
         wait++)
        usleep(100);
    kill(child, SIGKILL);
    assert_int_equal(wait_for_program(child), -1);
    assert_holds(run_remarks(line_of("%s-stopped --save-every 1000", command)), "resuming");
    const json_t *result = run_json(line_of("%s --json", command));
    assert_same_files(line_of("%s/checkpoint.safetensors", recipe),
                      line_of("%s-stopped/checkpoint.safetensors", recipe));
    if (strcmp(weights, "model") == 0)
        assert_holds(run_well(line_of("keel inspect %s/best --graph", recipe))->output, "matmul");
    return result;
}

static void cnn_learns_and_resumes(void **state) {
    write_bars("bars");
    /* The last batch of an epoch has one image. */
    assert_true(
        number(
            train_twice("cnn",
                        "--data bars --valid bars --epochs 12 --channels 8,8,8,8 --flip --shift 1"),
            "valid_accuracy") > 0.95);
    write_text("table.csv", "x,y\n1,a\n2,b\n3,a\n");
    assert_refused("keel train cnn --data table.csv", 1, "table.csv: is not images");
}

/* The bars are an eighth of each image, where a new generator draws plain grey. */
static void dcgan_learns_and_resumes(void **state) {
    write_bars("bars");
    assert_true(isfinite(
        number(train_twice("dcgan", "--data bars --steps 600 --batch 16 --channels 8 --lr 0.003"),
               "train_discriminator_loss")));
    assert_same_files("dcgan/samples/epoch-075.png", "dcgan-stopped/samples/epoch-075.png");
    keel_module *gan =
        keel_predictor_describe(keel_open_run(context, scratch_path("dcgan")))->module;
    keel_tensor *images =
        keel_forward(gan, keel_normal(context, 0, 1, KEEL_F32, KEEL_SHAPE(200, 64)));
    assert_close(keel_item(keel_mean(images, KEEL_ALL_AXES, false)), -0.75, 0.12);
    assert_true(keel_item(keel_max(images, KEEL_ALL_AXES, false)) > 0.8);
    keel_dictionary *saved =
        keel_load_safetensors(context, scratch_path("dcgan/checkpoint.safetensors"));
    assert_true(keel_item(keel_dictionary_get(saved, "optimizer/loss_scale")) > 1 &&
                keel_item(keel_dictionary_get(saved, "discriminator/loss_scale")) > 1);
    assert_refused("keel predict dcgan --data bars", 1, "use keel generate");
}

static void lstm_learns_resumes_and_generates(void **state) {
    write_counting("counting.txt");
    assert_true(
        number(train_twice("lstm", "--data counting.txt --batch 3 --steps 150 --lr 10 --width 64"),
               "valid_perplexity") < 1.3);
#define GENERATE "keel generate lstm --prompt=three --max-tokens 6 "
    assert_string_equal(run_well(GENERATE "--temperature 0")->output,
                        " four five six seven eight\n\n");
    const json_t *result = run_json(GENERATE "--top-k 1 --temperature 9 --json");
    assert_string_equal(text(result, "text"), " four five six seven eight\n");
    assert_true(json_array_size(json_object_get(result, "tokens")) == 6 &&
                number(result, "ms_per_token") > 0);
    assert_string_equal(text(run_json(GENERATE "--top-p 0.01 --temperature 9 --json"), "text"),
                        " four five six seven eight\n");
    char *first = strdup(run_well(GENERATE "--temperature 9 --seed 1")->output);
    assert_string_equal(run_well(GENERATE "--temperature 9 --seed 1")->output, first);
    assert_string_not_equal(run_well(GENERATE "--temperature 9 --seed 2")->output, first);
    free(first);
    assert_int_equal(json_array_size(run_json(GENERATE "--samples 3 --json")), 3);
    assert_string_equal(run_well(GENERATE "--temperature 0 --regex \\x20four\\x20two")->output,
                        " four two\n");
    assert_string_equal(run_well(GENERATE "--temperature 0 --stop seven six")->output,
                        " four five \n");
    assert_string_equal(run_well(GENERATE "--temperature 0 --regex .four(.two)?")->output,
                        " four\n");
    assert_refused("keel generate lstm --weights q4_0", 1, "cannot be quantized");
    assert_string_equal(run_well("keel generate lstm --choice six")->output, "six\n");
    assert_string_equal(run_well("keel generate lstm --regex six\\n?\\x20two")->output,
                        "six two\n");
    assert_string_equal(run_well("keel generate lstm --regex \\x20six\\ntwo")->output,
                        " six\ntwo\n");
    assert_string_equal(run_remarks("keel generate lstm --prompt eight\xC2\xA0<eos>"), "");
    assert_holds(run_remarks("keel generate lstm --prompt zebra"),
                 "the prompt has 5 bytes that the model has no token for");
    write_text("blank.txt", "\n \n");
    assert_refused("keel train lstm --data blank.txt", 1, "blank.txt: has no words");
    write_text("tiny/my.train.txt", "a b\n");
    write_text("tiny/my.dev.txt", "b c\n");
    assert_holds(run_remarks("keel train lstm --data tiny --steps 2"),
                 "3 words held out, of which 1 are outside the vocabulary");
}

static void gpt_learns_resumes_and_is_fine_tuned(void **state) {
    write_counting("counting.txt");
#define SMALL                                                                                      \
    "--data counting.txt --layers 2 --heads 2 --width 32 --context 24 --batch 8 --steps 800 "
    assert_true(number(train_twice("gpt", SMALL "--lr 0.003 --dropout 0.05 --recompute"),
                       "valid_loss") < 0.25);
    /* It goes on past its context. */
    assert_holds(
        run_well("keel generate gpt/best --prompt=three --max-tokens 99 --temperature 0")->output,
        " four five six seven eight\n");
    assert_string_equal(
        run_well("keel generate gpt --prompt=three --temperature 0 --stop six --stop x")->output,
        " four five \n");
#define AFTER_THREE "keel generate gpt --prompt=three --temperature 0 "
    assert_string_equal(run_well(AFTER_THREE "--weights q8_0 --stop six")->output, " four five \n");
    assert_string_equal(run_well(AFTER_THREE "--regex .fours?")->output, " four\n");
    assert_string_equal(run_well(AFTER_THREE "--regex .fo(ur)?")->output, " four\n");
    assert_true(strlen(run_well("keel generate gpt --max-tokens 30")->output) == 31);
    assert_holds(run_remarks("keel generate gpt --prompt=quiz"),
                 "has 2 bytes that the model has no token for");
    assert_refused("keel generate gpt --prompt=onetwothreefourfivesixseven", 1,
                   "the prompt has 27 tokens, but the model's context holds 24. Shorten");
    assert_refused("keel generate gpt --regex a --choice b", 2, "only one of");
    assert_refused("keel generate gpt --chat", 1, "no chat template");
    assert_refused("keel predict gpt --data counting.txt", 1, "use keel generate");

    write_text("down.txt",
               "six five four\nsix five four\nsix five four\nsix five four\nsix five four\n");
    run_well("keel train gpt --from gpt --data down.txt --out down --steps 60 --lr 0.003");
    assert_string_equal(
        run_well("keel generate down --prompt=six --temperature 0 --max-tokens 10")->output,
        " five four\n");
    assert_refused("keel train gpt --from gpt --data down.txt --width 8", 2,
                   "do not go with --from");
    assert_refused("keel train gpt --from gpt --data down.txt --context 25", 1,
                   "has a context of 24");
    assert_refused("keel train gpt --data down.txt --width 10", 2,
                   "--heads 4 does not divide --width 10");
    assert_refused("keel train gpt --data down.txt --dropout 1", 2, "--dropout takes");
    assert_refused("keel generate gpt --repetition-penalty 0", 2, "--repetition-penalty takes");
    assert_refused("keel generate gpt --regex (a", 2, "--regex: ");
    assert_refused("keel generate gpt --stop=", 2, "--stop takes");
    assert_refused("keel generate gpt --stop --json", 2, "write --stop=--json");
    assert_refused("keel generate gpt --stop a --jsno", 2, "Did you mean --json?");
    run_well("keel generate gpt --prompt --one --stop --- -- --max-tokens 1");
    write_text("short.txt", "abc");
    assert_refused("keel train gpt --data short.txt", 1,
                   "short.txt: the text to train on is too short");
}

static void tagger_learns_and_resumes(void **state) {
    write_tagged("tagged.txt", 100, 20, 3000, 5);
    assert_true(number(train_twice("tagger", "--data tagged.txt --epochs 10 --width 16 --lr 0.02"),
                       "valid_accuracy") > 0.95);
}

static void tagger_tunes_a_pretrained_model_and_resumes(void **state) {
    write_tiny_bert("bert", "Model");
    rename(scratch_path("tagger"), scratch_path("earlier"));
    rename(scratch_path("tagger-stopped"), scratch_path("earlier-stopped"));
    FILE *file = fopen(scratch_path("letters.txt"), "w");
    for (int i = 0; i < 200; i++)
        fprintf(file, "%cx %s\n%s", 'a' + i % 7, i % 7 < 2 ? "B-x" : "O", i % 4 == 3 ? "\n" : "");
    fclose(file);
    const json_t *result =
        train_twice("tagger", "--from bert --data letters.txt --steps 150 --batch 4 --lr 0.003");
    assert_true(number(result, "valid_f1") == 1);
}

static void memnn_learns_resumes_and_answers(void **state) {
    write_stories("stories.txt");
    assert_true(number(train_twice("memnn", "--data stories.txt --lr 0.02"), "valid_accuracy") >
                0.95);
    write_text("new.txt", "Bo went to the loft.\r\nAnn hurried to the shed.\nWhere is Bo?\nwhere "
                          "is ann?\n\nBo went to the yard.\nWhere is Bo?");
    const outcome *answers = run_well("keel predict memnn --data new.txt");
    assert_holds(answers->errors, "left out 1 word that training never saw");
    const char *loft = strstr(answers->output, "\nloft,"),
               *shed = strstr(answers->output, "\nshed,");
    assert_true(loft && loft < shed && shed < strstr(answers->output, "\nyard,"));
    char *expected = strdup(answers->output);
    write_text("new.txt",
               "1 Bo went to the loft. Ann hurried to the shed. Where is Bo? where is ann?\n\n"
               "Bo went to the yard.\nWhere is Bo? Ann went to the loft.");
    assert_string_equal(run_well("keel predict memnn --data new.txt")->output, expected);
    free(expected);
    static const char *const bad[][2] = {
        {"1 Bo left.\n2 Where is Bo?\t\t1\n", "bad.txt:2: the question has no answer"},
        {"1 Bo left.\n2 Where is Ann? Where is Bo?\tout\n",
         "bad.txt:2: the question has no answer"},
        {"1 Bo left.\n2 Where is Bo?\tliving room\t1\n",
         "bad.txt:2: the answer has more than one word"},
        {"1 Bo left.\nWhere is Bo?\tout\n", "bad.txt:2: the line does not start with its number"},
        {"1 Bo left.\n3 Where is Bo?\tout\n", "bad.txt:2: the line's number is neither"},
        {"1 Bo left.\n2 Where is Bo?\n", "bad.txt:2: the question has no answer"},
        {"", "bad.txt: has no questions"}};
    for (int i = 0; i < COUNT(bad); i++) {
        write_text("bad.txt", bad[i][0]);
        assert_refused("keel train memnn --data bad.txt", 1, bad[i][1]);
    }
    assert_refused("keel generate memnn", 1, "use keel predict");
}

/* The Brown corpus has 472 tags and 56,000 words. A table of tags by tags for each of a batch's
 * 1,600 tokens would take 1,400 MB. */
static void at_the_brown_corpus_size_f16_follows_f32(void **state) {
#if SANITIZED
    skip(); /* It would take minutes, and the sanitizer's memory would count. */
#endif
    write_tagged("brown.txt", 3000, 100, 57000, 472);
    write_tagged("few.txt", 16, 100, 57000, 472);
#define BROWN                                                                                      \
    "keel train tagger --data brown.txt --valid few.txt --steps 40 --lr 0.02 --json --dtype "
    double full = number(run_json(BROWN "f32"), "valid_loss");
    const json_t *half = run_json(BROWN "f16");
    assert_true(full < log(472) / 4 && number(half, "peak_rss_mb") < 500);
    assert_close(number(half, "valid_loss") / full, 1, 0.02);
}

#define CHAT "--from talker --data chats.jsonl --lr 0.01 "

static void chat_learns_resumes_and_answers(void **state) {
    write_chat_model("talker");
    write_chats("chats.jsonl");
    const json_t *result = train_twice("chat", CHAT "--steps 100 --batch 4");
    /* The frozen head's logits are too small for a loss near 0. */
    assert_true(number(result, "base_valid_loss") > 4);
    assert_close(number(result, "valid_loss"), 0, 0.8);
    /* A conversation has 25 to 42 tokens that are inputs. */
    assert_close(number(result, "tokens_per_s") * number(result, "train_s") / 400, 35, 0.1);
    assert_string_equal(run_well("keel generate chat --chat --prompt=7up --temperature 0")->output,
                        "high\n");
    assert_holds(run_remarks("keel generate chat --chat --prompt=7\xC3\xA9 --max-tokens 1"),
                 "2 bytes that the model has no token for");
}

#define TEXT "--from bert --data messages.csv --tune all --lr 0.003 "

static void text_learns_in_each_dtype_and_resumes(void **state) {
    write_tiny_bert("bert", "Model");
    write_messages("messages.csv");
    assert_true(number(train_twice("text", TEXT "--steps 150 --batch 8"), "valid_accuracy") == 1);
    for (int i = 0; i < 2; i++)
        assert_true(number(run_json(line_of("keel train text " TEXT "--steps 60 --json --dtype %s",
                                            i ? "bf16" : "f32")),
                           "valid_accuracy") == 1);
    write_text("new.txt", "be the card\n\ni be a 7\n");
    const json_t *rows = run_json("keel predict text --data new.txt --json");
    assert_int_equal(json_array_size(rows), 3);
    assert_string_equal(text(json_array_get(rows, 0), "prediction"), "topic 0");
    assert_string_equal(text(json_array_get(rows, 2), "prediction"), "topic 1");
}

static void text_gives_one_result_however_a_batch_is_cut(void **state) {
    static const char *const ways[] = {"--accumulate 1", "--accumulate 3 --recompute",
                                       "--accumulate 8 --eager"};
    write_tiny_bert("bert", "Model");
    remove_dropout("bert");
    write_messages("messages.csv");
    double losses[COUNT(ways)];
    for (int i = 0; i < COUNT(ways); i++) {
        losses[i] = number(run_json(line_of("keel train text " TEXT "--steps 12 --batch 8 "
                                            "--new-head --keep-last --json %s",
                                            ways[i])),
                           "valid_loss");
        assert_close(losses[i], losses[0], 1e-4);
    }
}

static void text_chooses_its_model_by_the_language(void **state) {
    static const char *const cases[][2] = {{"where is the", "all-MiniLM-L6-v2"},
                                           {"wo ist die", "paraphrase-multilingual-MiniLM"}};
    setenv("HF_HUB_OFFLINE", "1", true);
    setenv("HF_HUB_CACHE", scratch_path("no-cache"), true);
    for (int i = 0; i < COUNT(cases); i++) {
        write_text("asked.csv", line_of("text,y\n%s a,a\n%s b,a\n%s c,b\n", cases[i][0],
                                        cases[i][0], cases[i][0]));
        assert_refused("keel train text --data asked.csv", 1, cases[i][1]);
    }
    unsetenv("HF_HUB_OFFLINE");
    unsetenv("HF_HUB_CACHE");
}

/* In 8 parts, each conversation is by itself. */
static void chat_gives_one_result_however_a_batch_is_cut(void **state) {
    static const char *const ways[] = {"--accumulate 1", "--accumulate 3 --recompute",
                                       "--accumulate 8 --eager"};
    write_chat_model("talker");
    write_chats("chats.jsonl");
    run_well("keel train chat " CHAT "--steps 1 --tune all --out all");
    assert_refused("keel predict all --data chats.jsonl", 1, "is a run of chat, which does not");
    for (int all = 0; all < 2; all++) {
        double losses[COUNT(ways)];
        for (int i = 0; i < COUNT(ways); i++) {
            losses[i] =
                number(run_json(line_of("keel train chat " CHAT "--steps 5 --json --tune %s %s",
                                        all ? "all" : "lora", ways[i])),
                       "valid_loss");
            assert_close(losses[i], losses[0], 1e-4);
        }
    }
}

/* The command inherits the limit. */
static const outcome *run_within(rlim_t megabytes, const char *line) {
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_DATA, &usual), 0);
    setrlimit(RLIMIT_DATA, &(struct rlimit){megabytes << 20, usual.rlim_max});
    const outcome *result = run_program(line, false);
    setrlimit(RLIMIT_DATA, &usual);
    return result;
}

#define WIDE                                                                                       \
    "keel train gpt --data counting.txt --threads 1 --steps 2 --layers 2 --heads 1 --width 8 "     \
    "--context 16 --batch 6000 "

static void training_is_made_to_fit_in_memory(void **state) {
    if (SANITIZED)
        skip();
    write_counting("counting.txt");
    const outcome *tight = run_within(100, WIDE "--out tight");
    assert_holds(tight->errors, "so it runs with --accumulate");
    assert_int_equal(tight->status, 0);
    assert_null(strstr(run_remarks(WIDE "--out tight --resume"), "not exact"));
    const outcome *without_margin = run_within(100, WIDE "--accumulate 1");
    assert_holds(without_margin->errors, "and can safely use only");
    assert_int_equal(without_margin->status, 0);
    const char *refusal = run_within(75, WIDE "--accumulate 1")->errors;
    assert_holds(refusal, "It should fit with --accumulate");
    assert_true(strtod(strstr(refusal, "needs ") + 6, NULL) >
                strtod(strstr(refusal, "safely use ") + 11, NULL));
    assert_holds(
        run_within(100, "keel train gpt --data counting.txt --threads 1 --steps 1 "
                        "--layers 8 --heads 1 --width 8 --context 16 --batch 1800 --accumulate 1")
            ->errors,
        "so it runs with --recompute\n");
    assert_holds(
        run_within(100, "keel train gpt --data counting.txt --threads 1 --width 384")->errors,
        "Choose a smaller model");
}

RUN_TESTS(TEST(training_is_made_to_fit_in_memory), TEST(chat_learns_resumes_and_answers),
          TEST(text_learns_in_each_dtype_and_resumes),
          TEST(text_gives_one_result_however_a_batch_is_cut),
          TEST(text_chooses_its_model_by_the_language),
          TEST(chat_gives_one_result_however_a_batch_is_cut), TEST(cnn_learns_and_resumes),
          TEST(dcgan_learns_and_resumes), TEST(lstm_learns_resumes_and_generates),
          TEST(gpt_learns_resumes_and_is_fine_tuned), TEST(tagger_learns_and_resumes),
          TEST(tagger_tunes_a_pretrained_model_and_resumes), TEST(memnn_learns_resumes_and_answers),
          TEST(at_the_brown_corpus_size_f16_follows_f32))
