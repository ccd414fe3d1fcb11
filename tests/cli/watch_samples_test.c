/* What keel watch measures, its log, and --repeat. */
#include "devices/processes.h"
#include "os/path.h"
#include "support/jobs.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEADER                                                                                     \
    "time_s,cpu_percent,rss_mib,processes,gpu,gpu_uuid,gpu_utilization_percent,"                   \
    "gpu_memory_used_mib,gpu_power_w,command_gpu_mib\n"
#define MB_IN_MIB 1.048576

enum {
    TIME,
    CPU,
    RSS
};

/* The highest value of a column, or 0. */
static double highest(const char *log, int column) {
    double most = 0;
    for (const char *cell = strchr(log, '\n'); cell && strchr(++cell, '\n');
         cell = strchr(cell, '\n')) {
        for (int i = 0; i < column; i++)
            cell = strchr(cell, ',') + 1;
        most = fmax(most, strtod(cell, NULL));
    }
    return most;
}

static void a_name_may_hold_brackets_but_they_must_enclose_it(void **state) {
    keel_process process;
    assert_true(keel_parse_process(7, "7 (a) R (b) Z 5 7 7 0 -1 64", &process));
    assert_string_equal(process.name, "a) R (b");
    assert_true(process.is_zombie && process.parent == 5 && process.has_not_executed);
    const char *broken[] = {"", "7 (a S 5", "7 a) S 5", "7 ) S 5 (a", "7 (a)"};
    for (int i = 0; i < COUNT(broken); i++)
        assert_false(keel_parse_process(7, broken[i], &process));
}

static void memory_is_summed_over_the_tree_with_its_orphans(void **state) {
    job self = start_job("exec 3<&0; exec keel watch --json --interval 0.02 --log tree.csv "
                         "--output a.txt -- sh -c '(subject hold 30 <&3 &); subject hold 20; :'");
    for (int tries = 0; highest(text_in("tree.csv"), RSS) < 50;)
        keep_waiting(&tries, "the memory of both");
    for (int tries = 0; !keel_has_ending(text_in("tree.csv"), ",3,,,,,,\n");)
        keep_waiting(&tries, "a count of three processes");
    double peak = number(parse_json(finish_job(&self)->output), "peak_rss_mb");
    assert_true(peak >= 50 * MB_IN_MIB && peak < 90);
}

static void pages_that_processes_share_count_once(void **state) {
    job self =
        start_job("exec keel watch --json --interval 0.02 --log forks.csv -- subject share 40");
    await_file("forks.csv", ",3,,,,,,\n");
    double peak = number(parse_json(finish_job(&self)->output), "peak_rss_mb");
    assert_true(peak >= 39 * MB_IN_MIB && peak < 75);
}

static void a_peak_between_samples_is_not_missed(void **state) {
    const char *output = run_job("keel watch --json --interval 100 -- subject hold 40")->output;
    assert_true(number(parse_json(output), "peak_rss_mb") >= 39 * MB_IN_MIB);
}

static void processor_time_is_that_of_the_tree_and_of_no_other_child(void **state) {
    /* The first subject is keel's child before the command starts, and the others are orphans. */
    const outcome *result =
        run_job("mkfifo gate; subject burn 300 >gate & exec keel watch --json --interval 0.02 "
                "--log cpu.csv "
                "-- sh -c '(subject burn 50 & subject burn 50 &) | cat; cat gate'");
    const json_t *summary = parse_json(result->output);
    double seconds = number(summary, "user_s") + number(summary, "system_s");
    assert_true(seconds >= 0.09 && seconds < 0.35);
    assert_true(highest(text_in("cpu.csv"), CPU) > 0);
}

static void assert_whole_lines(const char *log, size_t most_bytes) {
    assert_true(strlen(log) <= most_bytes && strncmp(log, HEADER, strlen(HEADER)) == 0);
    double earlier = -1;
    for (const char *line = log + strlen(HEADER); *line; line = strchr(line, '\n') + 1) {
        char *rest;
        double time = strtod(line, &rest);
        assert_true(time >= earlier && rest[-4] == '.' && rest - line >= 5);
        assert_ptr_equal(strstr(line, ",1,,,,,,\n") + strlen(",1,,,,,,"), strchr(line, '\n'));
        earlier = time;
    }
}

static void the_log_never_passes_its_size_and_keeps_the_newest_lines(void **state) {
    assert_int_equal(symlink("small.csv", scratch_path("link.csv")), 0);
    job self = start_job("exec keel watch --interval 0.005 --log link.csv --max-size 300 -- cat");
    await_file("small.csv", ",,\n");
    double oldest = -1;
    for (int tries = 0, drops = 0; drops < 5; keep_waiting(&tries, "lines to be dropped")) {
        const char *log = text_in("small.csv");
        assert_whole_lines(log, 300);
        double first = strtod(log + strlen(HEADER), NULL);
        assert_true(first >= oldest && (drops < 2 || strlen(log) > 220));
        drops += first > oldest;
        oldest = first;
    }
    assert_int_equal(finish_job(&self)->status, 0);
    struct stat status;
    assert_true(lstat(scratch_path("link.csv"), &status) == 0 && S_ISLNK(status.st_mode));
    assert_true(strtod(text_in("small.csv") + strlen(HEADER), NULL) >= oldest);
}

static void a_log_that_cannot_grow_keeps_whole_lines_and_spares_the_command(void **state) {
    job self = start_job("ulimit -f 1; exec keel watch --interval 0.002 --log full.csv -- cat");
    await_errors(&self, "full.csv: cannot write");
    const outcome *result = finish_job(&self);
    assert_int_equal(result->status, 0);
    assert_null(strstr(strstr(result->errors, "cannot write") + 1, "cannot write"));
    assert_whole_lines(text_in("full.csv"), 1024);
}

static void each_gpu_has_a_row_and_only_the_commands_memory_counts(void **state) {
    set_cards(CARD(UUID_A, IDLE) "," CARD("=odd,\\\"", IDLE));
    job self = start_job("exec keel watch --json --interval 0.02 --log gpus.csv -- "
                         "sh -c 'sh -c \"echo \\$\\$; read x\"; :'");
    long pid = strtol(await_errors(&self, "\n"), NULL, 10);
    set_cards(line_of(
        CARD(UUID_A,
             "'used': 900, 'utilization': 87, 'milliwatts': 312500, "
             "'processes': [[%d, 500], [%ld, 300]]") "," CARD(UUID_B, "'used': 50, 'processes': "
                                                                      "[[%ld, 40]]"),
        getpid(), pid, pid));
    await_file("gpus.csv", ",2,0," UUID_A ",87,900.0,312.5,300.0\n");
    await_file("gpus.csv", ",2,1,?odd??,,50.0,,40.0\n");
    const json_t *summary = parse_json(finish_job(&self)->output);
    assert_close(number(summary, "peak_gpu_mb"), 340 * MB_IN_MIB, 1e-6);
}

static void gpu_memory_is_unknown_where_the_drivers_ids_name_no_process(void **state) {
    set_cards(CARD(UUID_A, BUSY));
    assert_true(number(run_json("keel watch --json -- true"), "peak_gpu_mb") == 0);
    set_cards(CARD(UUID_A, "'used': 900, 'processes': [[99999999, 800]]"));
    const json_t *summary = run_json("keel watch --json --log gpus.csv -- true");
    assert_true(json_is_null(json_object_get(summary, "peak_gpu_mb")));
    assert_holds(text_in("gpus.csv"), UUID_A ",,900.0,,\n");
}

static void repeats_give_the_mean_and_spread_and_each_reads_the_input(void **state) {
    const outcome *result = run_job("echo in >input; keel watch --repeat 3 --json -- cat <input");
    assert_holds(result->errors, "in\nkeel watch: run 3 of 3 finished after");
    assert_holds(result->errors, "mean  stdev");
    const json_t *summary = parse_json(result->output), *runs = json_object_get(summary, "runs");
    assert_int_equal(json_array_size(runs), 3);
    double sum = 0, squares = 0, least = INFINITY;
    for (size_t i = 0; i < 3; i++) {
        double seconds = number(json_array_get(runs, i), "wall_s");
        sum += seconds;
        squares += seconds * seconds;
        least = fmin(least, seconds);
    }
    const json_t *wall = json_object_get(json_object_get(summary, "spread"), "wall_s");
    assert_close(number(summary, "wall_s"), sum / 3, 1e-7);
    assert_close(number(wall, "mean"), sum / 3, 1e-7);
    assert_close(number(wall, "stdev"), sqrt(fmax(squares - sum * sum / 3, 0) / 2), 1e-6);
    assert_true(number(wall, "min") == least);
}

static void repeats_end_at_a_failure_or_a_signal(void **state) {
    const outcome *result = run_job("keel watch --repeat 5 --json -- mkdir once");
    const json_t *summary = parse_json(result->output), *runs = json_object_get(summary, "runs");
    assert_true(result->status == 1 && number(summary, "exit_code") == 1);
    assert_true(json_array_size(runs) == 2 &&
                number(summary, "wall_s") == number(json_array_get(runs, 0), "wall_s"));
    job self = start_job("exec keel watch --repeat 5 --json -- sh -c "
                         "'trap \"exit 0\" TERM; echo ready; while :; do sleep 0.01; done'");
    await_errors(&self, "ready");
    kill(self.pid, SIGTERM);
    result = finish_job(&self);
    assert_int_equal(result->status, 143);
    assert_int_equal(json_array_size(json_object_get(parse_json(result->output), "runs")), 1);
}

RUN_TESTS(MACHINE_TEST(a_name_may_hold_brackets_but_they_must_enclose_it),
          MACHINE_TEST(memory_is_summed_over_the_tree_with_its_orphans),
          MACHINE_TEST(pages_that_processes_share_count_once),
          MACHINE_TEST(a_peak_between_samples_is_not_missed),
          MACHINE_TEST(processor_time_is_that_of_the_tree_and_of_no_other_child),
          MACHINE_TEST(the_log_never_passes_its_size_and_keeps_the_newest_lines),
          MACHINE_TEST(a_log_that_cannot_grow_keeps_whole_lines_and_spares_the_command),
          MACHINE_TEST(each_gpu_has_a_row_and_only_the_commands_memory_counts),
          MACHINE_TEST(gpu_memory_is_unknown_where_the_drivers_ids_name_no_process),
          MACHINE_TEST(repeats_give_the_mean_and_spread_and_each_reads_the_input),
          MACHINE_TEST(repeats_end_at_a_failure_or_a_signal))
