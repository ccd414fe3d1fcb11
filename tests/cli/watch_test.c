/* keel watch passes the command's input, output, terminal, signals and exit code through. */
#include "support/jobs.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define STAMP "2000-01-01T00:00:00.000Z "

static void streams_and_the_exit_code_pass_through(void **state) {
    const outcome *result =
        run_job("printf 'a\\nb' | keel watch -- sh -c 'cat; echo oh >&2; exit 3' --help");
    assert_int_equal(result->status, 3);
    assert_string_equal(result->output, "a\nb");
    assert_holds(result->errors, "oh\nkeel watch: failed with exit code 3 after ");
    result = run_job("keel watch --json -- sh -c 'echo said; kill -KILL $$'");
    const json_t *summary = parse_json(result->output);
    assert_true(result->status == 137 && number(summary, "exit_code") == 137 &&
                number(summary, "signal") == 9 && number(summary, "peak_rss_mb") > 0);
    assert_true(json_is_null(json_object_get(summary, "peak_gpu_mb")));
    assert_holds(result->errors, "said\nkeel watch: failed on signal 9");
}

static void the_command_starts_as_it_would_without_keel(void **state) {
    const char *probes[] = {"grep -E '^Sig(Blk|Ign)' /proc/self/status", "ls /proc/self/fd"};
    for (int i = 0; i < COUNT(probes); i++) {
        const char *start = "env --ignore-signal=HUP,CHLD --block-signal=USR1";
        const outcome *result =
            run_job(line_of("%s %s >plain; %s keel watch --log a.csv --output a.txt -- %s", start,
                            probes[i], start, probes[i]));
        assert_true(result->status == 0 && *result->output);
        assert_string_equal(result->output, text_in("plain"));
    }
    assert_int_equal(run_job("keel watch --log a.csv -- true <&- >&- 2>&-")->status, 0);
    assert_null(strstr(text_in("a.csv"), "finished"));
}

static void mistakes_are_named_before_anything_runs(void **state) {
    static const struct {
        const char *arguments, *message;
        int status;
    } cases[] = {
        {"--json", "a command is needed, after --", 2},
        {"--", "a command is needed", 2},
        {"ls -l", "the command goes after --", 2},
        {"--json ls", "the command goes after --", 2},
        {"--intervl 1 -- echo", "Did you mean --interval?", 2},
        {"--interval 0 -- echo", "--interval takes 0.001 seconds or more", 2},
        {"--repeat 0 -- echo", "--repeat takes a whole number", 2},
        {"--max-size 1M -- echo", "needs --log", 2},
        {"--log a --max-size 100 -- echo", "to hold the header and a line", 2},
        {"--log a --max-size 1Q -- echo", "not \"1Q\"", 2},
        {"--log a --max-size 99999999999G -- echo", "--max-size takes bytes", 2},
        {"--nearly-full 101 -- echo", "--nearly-full takes a percentage", 2},
        {"--log /dev/null --max-size 1M -- echo", "a plain file", 1},
        {"--log no/a -- echo", "no/a: cannot write: No such file", 1},
        {"--output no/a -- echo", "no/a: cannot write: No such file", 1},
        {"--log a --output ./a -- echo", "need a file each", 1},
        {"-- no-such-program", "no-such-program: cannot run: No such file", 127},
        {"-- /dev/null", "/dev/null: cannot run: Permission denied", 126},
    };
    for (int i = 0; i < COUNT(cases); i++)
        assert_refused(line_of("keel watch %s", cases[i].arguments), cases[i].status,
                       cases[i].message);
    assert_holds(run_well("keel watch --help")->output, "Example:");
}

/* The subject prints "ready PID:" and then each signal. A wait names them from the colon on, or the
 * digits of the id could pass for one. */
static pid_t await_subject(const job *self) {
    return (pid_t)strtol(strstr(await_output(self, ":"), "ready ") + strlen("ready "), NULL, 10);
}

/* keel deals with signals in order, so a second copy of one would come before the end. */
static void assert_ends_with(job *self, const char *signals) {
    kill(self->pid, SIGTERM);
    const outcome *result = finish_job(self);
    assert_holds(result->output, signals);
    assert_int_equal(result->status, 7);
}

static void a_signal_arrives_once_whether_sent_to_keel_or_to_its_group(void **state) {
    const char *scripts[] = {"exec keel watch --output a.txt -- subject signals",
                             "exec keel watch -- subject signals apart"};
    for (int i = 0; i < COUNT(scripts); i++) {
        job self = start_job(scripts[i]);
        await_subject(&self);
        kill(-self.pid, SIGINT);
        await_output(&self, ": 2");
        kill(self.pid, SIGUSR1);
        await_output(&self, ": 2 10");
        kill(self.pid, SIGINT);
        await_output(&self, ": 2 10 2");
        kill(-self.pid, SIGHUP);
        await_output(&self, ": 2 10 2 1");
        assert_ends_with(&self, ": 2 10 2 1 end\n");
    }
}

static void ctrl_c_arrives_once(void **state) {
    job self = start_job_in_terminal("stty -echo; exec keel watch -- subject signals");
    await_subject(&self);
    assert_int_equal(write(self.input, "\3", 1), 1);
    await_output(&self, ": 2");
    assert_ends_with(&self, ": 2 end\r\n");
}

static void keel_stops_and_continues_with_the_command(void **state) {
    job self = start_job("exec keel watch -- subject signals");
    pid_t subject = await_subject(&self);
    for (int round = 0; round < 2; round++) {
        pid_t target = round == 0 ? self.pid : -self.pid;
        int status;
        kill(target, SIGTSTP);
        for (int tries = 0; waitpid(self.pid, &status, WUNTRACED | WNOHANG) == 0;)
            keep_waiting(&tries, "keel to stop");
        assert_true(WIFSTOPPED(status));
        assert_holds(run_job(line_of("cat /proc/%d/stat", subject))->output, "(subject) T");
        kill(target, SIGCONT);
        kill(self.pid, SIGUSR1);
        await_output(&self, round == 0 ? ": 10" : ": 10 10");
    }
    assert_ends_with(&self, ": 10 10 end\n");
}

/* The file without its times, each of which is checked. */
static const char *unstamped(const char *name) {
    static char lines[1024];
    *lines = '\0';
    for (const char *line = text_in(name); *line; line = strchr(line, '\n') + 1) {
        for (const char *model = STAMP; *model; model++, line++)
            assert_true(*line == *model || (*model <= '9' && *line >= '0' && *line <= '9'));
        strncat(lines, line, strcspn(line, "\n") + 1);
    }
    return lines;
}

static void the_copy_has_whole_lines_and_the_streams_stay_apart(void **state) {
    job self = start_job("keel watch --output copy.txt -- sh -c "
                         "'printf on; read x; echo two >&2; read x; printf \"e\\nlast\"'");
    await_output(&self, "on");
    assert_int_equal(write(self.input, "\n", 1), 1);
    await_file("copy.txt", "two\n");
    const outcome *result = finish_job(&self);
    assert_string_equal(result->output, "one\nlast");
    assert_holds(result->errors, "two\nkeel watch: finished");
    assert_string_equal(unstamped("copy.txt"), "two\none\nlast\n");
    result = run_job("keel watch --json --output copy.txt -- sh -c 'echo 1; echo 2 >&2; echo 3'");
    assert_true(number(parse_json(result->output), "exit_code") == 0);
    assert_holds(result->errors, "1\n2\n3\nkeel watch");
    assert_string_equal(unstamped("copy.txt"), "1\n2\n3\n");
}

static void copying_changes_no_byte_and_does_not_disturb_the_command(void **state) {
    assert_int_equal(run_job("head -c 1000000 /dev/urandom >noise && "
                             "keel watch --output copy.txt -- cat noise | cmp - noise")
                         ->status,
                     0);
    assert_holds(run_job("keel watch --output copy.txt -- yes | head -n 1")->errors, "signal 13");
    const outcome *result = run_job("keel watch --output /dev/full -- echo fine");
    assert_true(result->status == 0 && strcmp(result->output, "fine\n") == 0);
    assert_holds(result->errors, "/dev/full: cannot write: No space left");
}

static void a_process_left_behind_is_not_waited_for_and_may_still_print(void **state) {
    job self = start_job("exec 3<&0; keel watch --output late.txt -- sh -c "
                         "'(read x <&3; echo late) &'; echo returned");
    await_output(&self, "returned\n");
    finish_job(&self);
    await_output(&self, "returned\nlate\n");
    assert_string_equal(unstamped("late.txt"), "late\n");
}

static void a_terminal_stays_a_terminal_while_it_is_copied(void **state) {
    job self = start_job_in_terminal(
        "stty -echo; exec keel watch --output copy.txt -- sh -c 'test -t 0 -a -t 1 -a -t 2 || exit;"
        "stty size <&2; read word; until test \"$(stty size <&2)\" = \"30 60\"; do sleep 0.01; "
        "done;"
        "echo $word'");
    await_output(&self, "24 100\r\n");
    ioctl(self.input, TIOCSWINSZ, &(struct winsize){.ws_row = 30, .ws_col = 60});
    assert_int_equal(write(self.input, "typed\n", 6), 6);
    const outcome *result = finish_job(&self);
    assert_int_equal(result->status, 0);
    assert_holds(result->output, "24 100\r\ntyped\r\nkeel watch: finished");
    assert_string_equal(unstamped("copy.txt"), "24 100\ntyped\n");
}

RUN_TESTS(MACHINE_TEST(streams_and_the_exit_code_pass_through),
          MACHINE_TEST(the_command_starts_as_it_would_without_keel),
          MACHINE_TEST(mistakes_are_named_before_anything_runs),
          MACHINE_TEST(a_signal_arrives_once_whether_sent_to_keel_or_to_its_group),
          MACHINE_TEST(ctrl_c_arrives_once),
          MACHINE_TEST(keel_stops_and_continues_with_the_command),
          MACHINE_TEST(the_copy_has_whole_lines_and_the_streams_stay_apart),
          MACHINE_TEST(copying_changes_no_byte_and_does_not_disturb_the_command),
          MACHINE_TEST(a_process_left_behind_is_not_waited_for_and_may_still_print),
          MACHINE_TEST(a_terminal_stays_a_terminal_while_it_is_copied))
