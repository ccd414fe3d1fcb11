/* keel train table: its flags, its early end and resuming. peers/table_recipe has what it learns.
 */
#include "support/command.h"
#include "support/files.h"
#include "support/garden.h"

#include <signal.h>
#include <unistd.h>

#define TABLE "keel train table --threads 1 --networks 2 --hidden 16 "
#define GARDEN TABLE "--data garden.csv "
#define NOISE TABLE "--data noise.csv --batch 64"
#define RESUME "keel train table --threads 1 --resume --out "

static int write_tables(void **state) {
    write_garden("garden.csv", &(spelling){0});
    FILE *file = fopen(scratch_path("noise.csv"), "w");
    uint64_t seed = 1;
    fputs("a,b,c,d,e,y\n", file);
    for (int cell = 0; cell < 6 * 70; cell++)
        fprintf(file, "%.3f%c", draw_real(&seed), cell % 6 < 5 ? ',' : '\n');
    fclose(file);
    return set_up_context(state);
}

#define TABLE_TEST(name) cmocka_unit_test_setup_teardown(name, write_tables, tear_down_context)

static void assert_same_runs(const char *run, const char *other) {
    static const char *const files[] = {"checkpoint.safetensors", "model.safetensors"};
    for (int i = 0; i < COUNT(files); i++)
        assert_same_files(line_of("%s/%s", run, files[i]), line_of("%s/%s", other, files[i]));
}

/* On a busy machine a short run may end before the signal, and is then tried again. */
static void kill_after_a_save(const char *command, const char *run) {
    static int finished;
    pid_t child = start_program(line_of("%s --out %s --save-every 3", command, run));
    for (int wait = 0; wait < 600000 && !file_exists(line_of("%s/model.safetensors", run)); wait++)
        usleep(100);
    kill(child, SIGKILL);
    int status = wait_for_program(child);
    if (status == -1)
        return;
    assert_true(status == 0 && finished++ < 20);
    assert_int_equal(rename(scratch_path(run), scratch_path(line_of("finished-%d", finished))), 0);
    kill_after_a_save(command, run);
}

/* Returns the steps of the run that never stopped. The resume repeats none of the flags. */
static double check_kill(const char *command, const char *whole, const char *killed) {
    double steps = number(run_json(line_of("%s --out %s --json", command, whole)), "steps");
    kill_after_a_save(command, killed);
    assert_holds(run_remarks(line_of(RESUME "%s --save-every 9999", killed)), "resuming");
    assert_same_runs(whole, killed);
    return steps;
}

static void a_killed_run_ends_with_the_same_bits(void **state) {
    check_kill(GARDEN "--epochs 20 --dtype f16 --accumulate 2", "half", "half-killed");
}

static int planned_steps(const char *run) {
    json_t *record = json_load_file(scratch_path(line_of("%s/run.json", run)), 0, NULL);
    int steps = (int)number(json_object_get(record, "settings"), "steps");
    json_decref(record);
    return steps;
}

static void a_run_ends_early_only_if_no_length_was_asked_for(void **state) {
    double steps = check_kill(NOISE, "early", "early-killed");
    int planned = planned_steps("early");
    assert_in_range(steps, 2, planned - 1);
    assert_holds(run_remarks(RESUME "early"), "so training ends early");
    assert_same_runs("early", "early-killed");
    char asked[128];
    snprintf(asked, sizeof asked, NOISE " --steps %d", planned);
    assert_close(check_kill(asked, "asked", "asked-killed"), planned, 0);
    run_well(line_of(RESUME "early --steps %d", planned));
    assert_same_runs("early", "asked");
}

static void seconds_become_steps_that_the_run_stores(void **state) {
    run_well(GARDEN "--keep-last --seconds 0.01 --out timed");
    run_well(line_of(GARDEN "--keep-last --steps %d --out counted", planned_steps("timed")));
    assert_same_runs("timed", "counted");
    assert_holds(run_remarks(RESUME "timed"), "has taken all its");
    assert_same_runs("timed", "counted");
}

static void flags_that_cannot_hold_are_refused(void **state) {
    assert_refused(GARDEN "--seconds 0", 2, "--seconds must be more than 0");
    assert_refused(GARDEN "--seconds 1 --steps 3", 2, "takes the place of --epochs and --steps");
    assert_refused("keel train table --data garden.csv --networks 101", 2, "takes up to 100");
}

RUN_TESTS(TABLE_TEST(a_killed_run_ends_with_the_same_bits),
          TABLE_TEST(a_run_ends_early_only_if_no_length_was_asked_for),
          TABLE_TEST(seconds_become_steps_that_the_run_stores),
          TABLE_TEST(flags_that_cannot_hold_are_refused))
