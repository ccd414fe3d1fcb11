/* Run folders: kills, signals, failed writes, damage, and what a resume refuses. */
#include "support/command.h"
#include "support/files.h"
#include "support/garden.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define GARDEN "keel train mlp --data garden.csv --hidden 16 "

static int make_garden(void **state) {
    write_garden("garden.csv", &(spelling){0});
    return set_up_context(state);
}

#define GARDEN_TEST(name) cmocka_unit_test_setup_teardown(name, make_garden, tear_down_context)

/* 0 if there is no checkpoint. One that is there must be whole. */
static int64_t saved_step(const char *run) {
    const char *name = line_of("%s/checkpoint.safetensors", run);
    if (!file_exists(name))
        return 0;
    keel_dictionary *checkpoint = keel_load_verified(context, scratch_path(name));
    double step = keel_item(keel_dictionary_get(checkpoint, "trainer/step"));
    assert_string_equal(keel_error_message(context), "");
    keel_dictionary_free(checkpoint);
    return (int64_t)step;
}

/* A line ends with its memory and its time, which differ from run to run. */
static char *read_log_without_times(const char *run) {
    char *log = read_file(scratch_path(line_of("%s/metrics.jsonl", run)), NULL);
    for (char *time = log; (time = strstr(time, "\"rss_mb\""));)
        memmove(time, strchr(time, '}'), strlen(strchr(time, '}')) + 1);
    return log;
}

static void assert_same_runs(const char *run, const char *other) {
    static const char *const files[] = {"checkpoint.safetensors", "model.safetensors",
                                        "best/model.safetensors", "curves.svg"};
    char names[2][64];
    snprintf(names[0], sizeof *names, "%s", run);
    snprintf(names[1], sizeof *names, "%s", other);
    for (int i = 0; i < COUNT(files); i++)
        assert_same_files(line_of("%s/%s", names[0], files[i]),
                          line_of("%s/%s", names[1], files[i]));
    char *log = read_log_without_times(names[0]), *other_log = read_log_without_times(names[1]);
    assert_string_equal(log, other_log);
    free(log);
    free(other_log);
}

/* Waits until the run has saved more than that step, or the program has ended. */
static void await_step(pid_t child, const char *run, int64_t step) {
    for (siginfo_t ended = {0}; saved_step(run) <= step && ended.si_pid == 0; usleep(200))
        waitid(P_PID, (id_t)child, &ended, WEXITED | WNOHANG | WNOWAIT);
}

/* Every other kill comes during the start. The rest wait for a save, so that the run gets on. */
static void kill_until_done(const char *command, const char *whole, const char *killed) {
    run_well(line_of("%s --out %s", command, whole));
    uint64_t seed = 3;
    int kills = 0;
    for (int status = -1; status != 0; kills++) {
        int64_t step = saved_step(killed);
        pid_t child =
            start_program(line_of("%s --out %s --resume --save-every 3", command, killed));
        if (kills % 2)
            await_step(child, killed, step);
        usleep((useconds_t)draw(&seed, 6000));
        if (kills < 40)
            kill(child, SIGKILL);
        status = wait_for_program(child);
        assert_true(status <= 0);
    }
    assert_true(kills > 10);
    assert_same_runs(whole, killed);
}

static void a_run_that_is_killed_again_and_again_ends_with_the_same_bits(void **state) {
    kill_until_done(GARDEN "--steps 900 --batch 16", "whole", "killed");
    kill_until_done(GARDEN "--steps 600 --dtype f16 --accumulate 3 --lr 0.1", "half",
                    "half-killed");
}

static void so_does_a_model_of_ones_own(void **state) {
    kill_until_done("examples/own_recipe --epochs 20", "own", "own-killed");
    const json_t *result = run_json("examples/own_recipe --out own --resume --json");
    assert_true(number(result, "valid_accuracy") > 0.95 && number(result, "steps") == 340);
    assert_close(number(result, "valid_perplexity"), exp(number(result, "valid_loss")), 1e-6);
    assert_refused("examples/own_recipe --out own --resume --width 8", 1, "embedding.weight");
    assert_refused("keel train mlp --out own --resume", 1, "its recipe is counting, not mlp");
    keel_save_predictor(
        keel_open_run(context, KEEL_SOURCE_FOLDER "/tests/fixtures/runs/1.0/mlp/run"),
        scratch_path("predictor"));
    assert_refused("keel train mlp --out predictor --resume", 1, "holds a saved predictor");
    assert_refused("keel predict own --data x", 1, "as the run of a program's own model");
    assert_holds(run_well("examples/own_recipe --help")->output, "--width N");
}

static void a_signal_saves_and_a_lock_keeps_others_out(void **state) {
#define LONG_RUN GARDEN "--steps 4000 --batch 8 "
    run_well(LONG_RUN "--out calm");
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    signal(SIGHUP, SIG_DFL);
    for (int i = 0; i < COUNT(numbers); i++) {
        int64_t step = saved_step("stopped");
        pid_t child = start_program(LONG_RUN "--out stopped --resume --save-seconds 0");
        await_step(child, "stopped", step);
        kill(child, SIGSTOP);
        assert_refused(LONG_RUN "--out stopped --resume", 1, "stopped: is locked");
        kill(child, numbers[i]);
        kill(child, SIGCONT);
        assert_int_equal(wait_for_program(child), 128 + numbers[i]);
    }
    run_well("keel train mlp --out stopped --resume --save-seconds 60");
    assert_same_runs("calm", "stopped");

    signal(SIGHUP, SIG_IGN);
    pid_t child = start_program(GARDEN "--steps 100000000 --out unsaved");
    signal(SIGHUP, SIG_DFL);
    while (!file_exists("unsaved/graph.dot"))
        usleep(200);
    assert_int_equal(saved_step("unsaved"), 0);
    kill(child, SIGHUP);
    kill(child, SIGINT);
    assert_int_equal(wait_for_program(child), 130);
    assert_true(saved_step("unsaved") > 0);
}

static void whichever_write_fails_the_last_checkpoint_still_loads(void **state) {
#define SHORT_RUN                                                                                  \
    "keel train mlp --data garden.csv --hidden 4 --threads 1 --steps 4 --batch 60 --save-every 2 " \
    "--resume --out "
    run_well(SHORT_RUN "sound");
    int failing = 1, with_checkpoint = 0;
    for (bool failed = true; failed; failing += SANITIZED ? 7 : 1) {
        char run[32];
        snprintf(run, sizeof run, "full-%d", failing);
        setenv("LD_PRELOAD", KEEL_BUILD_FOLDER "/tests/libfailing_writes.so", 1);
        setenv("KEEL_FAIL_WRITE", line_of("%d", failing), 1);
        if (failing % 2)
            setenv("KEEL_FAIL_ON", "1", 1);
        const outcome *result = run_program(line_of(SHORT_RUN "%s", run), false);
        unsetenv("LD_PRELOAD");
        unsetenv("KEEL_FAIL_ON");
        failed = strstr(result->errors, "made to fail") != NULL;
        assert_int_equal(result->status, failed);
        assert_true(!failed || (strstr(result->errors, "cannot write: No space left") &&
                                strstr(result->errors, run)));
        int64_t step = saved_step(run);
        assert_true(step > 0 || with_checkpoint == 0);
        with_checkpoint += step > 0;
        run_well(line_of(SHORT_RUN "%s", run));
        assert_same_runs("sound", run);
    }
    assert_true(with_checkpoint > (SANITIZED ? 4 : 30));
}

static void a_resume_names_what_differs(void **state) {
    run_well(GARDEN "--steps 10 --out first");
    char *before = read_file(scratch_path("first/run.json"), NULL);
#define AGAIN "keel train mlp --out first --resume "
    assert_refused(AGAIN "--hidden 8", 1, "another model: model.hidden was [16], and is now [8]");
    assert_refused(AGAIN "--seed 1", 1, "seed was 0, and is now 1");
    assert_refused(AGAIN "--batch 8", 1, "batch was 32, and is now 8");
    assert_refused(AGAIN "--ignore weight", 1,
                   "inputs.columns.weight.kind was \"number\", and is now \"ignored\"");
    assert_refused(AGAIN "--steps 5", 1, "has taken 10 steps already");
    write_garden("more.csv", &(spelling){.below = "121,1.5,2000,sand,2020-01-01,x,rose\n"});
    assert_refused(AGAIN "--data more.csv", 1,
                   "other data: it trained on 108 rows, and now there are 109");
    char *table = read_file(scratch_path("garden.csv"), NULL);
    memcpy(strstr(table, "rose"), (char[]){'f', 'e', 'r', 'n'}, 4);
    write_text("edited.csv", table);
    free(table);
    assert_refused(AGAIN "--data edited.csv", 1, "other data: train.checksum was");
    write_text("before.json", before);
    free(before);
    assert_same_files("before.json", "first/run.json");

    write_garden("moved.csv", &(spelling){.separator = ";"});
    const char *remarks = run_remarks(AGAIN "--data moved.csv --steps 25 --lr 0 --dtype bf16");
    assert_holds(remarks, "the total was 10 steps and is now 25, so the schedule is recomputed");
    assert_holds(remarks, "the learning rate was 0.001 and is now 0\n");
    assert_holds(remarks, "so the resume is not exact");
    double loss = number(run_json(AGAIN "--json"), "valid_loss");
    assert_true(number(run_json(AGAIN "--json --epochs 9"), "valid_loss") == loss &&
                saved_step("first") == 36);
}

static void nothing_that_exists_is_overwritten(void **state) {
    run_well(GARDEN "--steps 3 --out kept");
    assert_refused(GARDEN "--out kept", 1, "kept: already holds a run. Add --resume");
    write_text("papers/thesis.txt", "x");
    assert_refused(GARDEN "--out papers --resume", 1,
                   "papers: is not a run folder, and is not empty: it holds thesis.txt");
    assert_false(file_exists("papers/lock"));
    assert_refused(GARDEN "--out garden.csv", 1, "garden.csv: cannot hold a run: Not a directory");
    write_text("theirs/run.json", "{\"format_version\": 99}");
    assert_refused(GARDEN "--out theirs --resume", 1, "needs a newer keel");
    assert_refused(GARDEN "--resume", 2, "--resume needs --out");

    unlink(scratch_path("kept/checkpoint.safetensors"));
    assert_holds(run_remarks(GARDEN "--out kept --resume --seed 4"),
                 "they are now in kept/earlier-1");
    run_well("keel predict kept/earlier-1 --data garden.csv");
    mkdir(scratch_path("bare"), 0777);
    run_well(GARDEN "--steps 1 --out bare --resume");
    char *first = strdup(text(run_json(GARDEN "--steps 1 --json"), "run"));
    assert_true(strncmp(first, "runs/mlp-", 9) == 0 && saved_step(first) == 1);
    assert_string_not_equal(text(run_json(GARDEN "--steps 1 --json"), "run"), first);
    free(first);
}

static void damage_is_found_at_loading(void **state) {
    run_well(GARDEN "--steps 3 --out hurt");
    static const char *const uses[][2] = {
        {"hurt/checkpoint.safetensors", GARDEN "--out hurt --resume"},
        {"hurt/model.safetensors", "keel predict hurt --data garden.csv"}};
    for (int i = 0; i < COUNT(uses); i++) {
        size_t size;
        char *file = read_file(scratch_path(uses[i][0]), &size);
        file[size - 9] ^= 1;
        write_file(uses[i][0], file, size);
        assert_refused(uses[i][1], 1, "is damaged");
        write_file(uses[i][0], file, size / 2);
        assert_refused(uses[i][1], 1, "cut off");
        free(file);
    }
}

static void any_path_can_be_resumed_from(void **state) {
    char *table = read_file(scratch_path("garden.csv"), NULL);
    write_text("caf\xE9/\xFF\n.csv", table);
    free(table);
    run_well("keel train mlp --data caf\xE9/\xFF\n.csv --steps 2 --out \xE9t\xE9");
    for (int steps = 4; steps <= 6; steps += 2)
        run_well(line_of("keel train mlp --out \xE9t\xE9 --resume --steps %d", steps));
    assert_int_equal(saved_step("\xE9t\xE9"), 6);
}

static void accumulation_changes_nothing(void **state) {
    double loss = number(run_json(GARDEN "--epochs 30 --lr 0.03 --json"), "valid_loss");
    assert_close(
        number(run_json(GARDEN "--epochs 30 --lr 0.03 --accumulate 5 --json"), "valid_loss"), loss,
        1e-3);
}

static void a_run_of_the_first_format_opens_and_trains_on(void **state) {
    static const char *const files[] = {"run.json", "checkpoint.safetensors", "model.safetensors",
                                        "metrics.jsonl"};
    for (int i = 0; i < COUNT(files); i++) {
        size_t size;
        char *file =
            read_file(line_of(KEEL_SOURCE_FOLDER "/tests/fixtures/run-1/%s", files[i]), &size);
        write_file(line_of("stored/%s", files[i]), file, size);
        free(file);
    }
    const json_t *row = json_array_get(run_json("keel predict stored --data garden.csv --json"), 0);
    assert_string_equal(text(row, "prediction"), "\xC3\xA9rable");
    assert_close(number(row, "probability"), 0.49574575, 1e-5);
    const json_t *result =
        run_json("keel train mlp --data garden.csv --out stored --resume --steps 20 --json");
    assert_true(number(result, "steps") == 20);
    assert_close(number(result, "valid_loss"), 0.5805312, 1e-4);
}

RUN_TESTS(GARDEN_TEST(a_run_that_is_killed_again_and_again_ends_with_the_same_bits),
          TEST(so_does_a_model_of_ones_own),
          GARDEN_TEST(a_signal_saves_and_a_lock_keeps_others_out),
          GARDEN_TEST(whichever_write_fails_the_last_checkpoint_still_loads),
          GARDEN_TEST(a_resume_names_what_differs), GARDEN_TEST(nothing_that_exists_is_overwritten),
          GARDEN_TEST(damage_is_found_at_loading), GARDEN_TEST(any_path_can_be_resumed_from),
          GARDEN_TEST(accumulation_changes_nothing),
          GARDEN_TEST(a_run_of_the_first_format_opens_and_trains_on))
