/* What goes wrong on one rank ends the job, with a message, and loses no run. */
#include "support/command.h"
#include "support/files.h"
#include "support/samples.h"

#include <signal.h>
#include <unistd.h>

#define LSTM "keel train lstm --data counting.txt --batch 5 --lr 1 --steps 150 --save-every 7 "

static void a_bad_file_on_one_rank_is_named(void **state) {
    write_stories("stories-0.txt");
    write_text("stories-1.txt", "1 Ann went to the hall.\nforty\n");
    assert_refused("mpirun 2 keel train memnn --data stories-@RANK@.txt --out bad", 1,
                   "keel: rank 1: stories-1.txt:2");
    assert_false(file_exists("bad"));
}

static void ranks_with_other_data_or_flags_are_refused(void **state) {
    write_tagged("tagged-0.txt", 40, 6, 100, 4);
    write_tagged("tagged-1.txt", 41, 6, 100, 4);
    assert_refused("mpirun 2 keel train tagger --data tagged-@RANK@.txt --steps 2", 1,
                   "rank 1: has other data than rank 0");
    assert_refused("mpirun 2 keel train tagger --data tagged-0.txt --width 1@RANK@", 1,
                   "has other shapes");
}

static void a_divergence_ends_all_with_its_report(void **state) {
    write_bars("bars");
    assert_refused("mpirun 3 keel train mlp --data bars --lr 1e30", 3, "likely cause");
}

static void a_launcher_without_mpi_is_an_error(void **state) {
    write_bars("bars");
    setenv("SLURM_STEP_NUM_TASKS", "4", 1);
    setenv("KEEL_MPI_LIBRARY", scratch_path("absent.so"), 1);
    assert_refused("keel train mlp --data bars", 1, "support for MPI cannot be loaded");
    unsetenv("KEEL_MPI_LIBRARY");
    unsetenv("SLURM_STEP_NUM_TASKS");
    setenv("PMI_SIZE", "4", 1);
    setenv("OMPI_MCA_btl", "self", 1);
    assert_refused("keel train mlp --data bars", 1, "MPI finds this one alone");
    unsetenv("OMPI_MCA_btl");
    unsetenv("PMI_SIZE");
}

static pid_t last_child_of(pid_t launcher) {
    char list[256] = "";
    FILE *file = fopen(line_of("/proc/%d/task/%d/children", launcher, launcher), "r");
    assert_true(file && fgets(list, sizeof list, file));
    fclose(file);
    list[strlen(list) - 1] = '\0';
    return (pid_t)strtol(strrchr(list, ' '), NULL, 10);
}

static int interrupt(const char *command, const char *run, int signal_number) {
    pid_t launcher = start_program(line_of("mpirun 2 %s--out %s", command, run));
    for (int waits = 0; !file_exists(line_of("%s/checkpoint.safetensors", run)); usleep(1000))
        assert_true(waits++ < 100000);
    kill(last_child_of(launcher), signal_number);
    return wait_for_program(launcher);
}

/* With dropout, carried state and uneven ranks. */
static void a_killed_or_stopped_rank_ends_the_job_and_it_resumes_exactly(void **state) {
    write_counting("counting.txt");
    run_well("mpirun 2 " LSTM "--out whole");
    assert_int_equal(interrupt(LSTM, "killed", SIGKILL), 128 + SIGKILL);
    assert_int_equal(interrupt(LSTM, "stopped", SIGTERM), 128 + SIGTERM);
    for (int i = 0; i < 2; i++) {
        const char *run = i == 0 ? "killed" : "stopped";
        assert_holds(run_remarks(line_of("mpirun 2 keel train lstm --resume --out %s", run)),
                     "resuming");
        assert_same_files(line_of("%s/checkpoint.safetensors", run),
                          "whole/checkpoint.safetensors");
    }
}

#define MLP "keel train mlp --data bars --hidden 200,200 --batch 8 --steps 500 "

/* A save that failed would change the exit code. */
static void a_signal_saves_the_shares_of_all_ranks(void **state) {
    write_bars("bars");
    run_well("mpirun 2 " MLP "--shard off --out plain");
    assert_int_equal(interrupt(MLP "--save-every 7 ", "shared", SIGTERM), 128 + SIGTERM);
    assert_holds(run_remarks("mpirun 2 keel train mlp --resume --save-every 999 --out shared"),
                 "resuming");
    assert_same_files("shared/checkpoint.safetensors", "plain/checkpoint.safetensors");
}

RUN_TESTS(TEST(a_bad_file_on_one_rank_is_named), TEST(ranks_with_other_data_or_flags_are_refused),
          TEST(a_divergence_ends_all_with_its_report), TEST(a_launcher_without_mpi_is_an_error),
          TEST(a_killed_or_stopped_rank_ends_the_job_and_it_resumes_exactly),
          TEST(a_signal_saves_the_shares_of_all_ranks))
