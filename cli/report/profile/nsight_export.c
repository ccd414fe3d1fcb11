#include "base/escape.h"
#include "base/number.h"
#include "base/spans.h"
#include "os/path.h"
#include "report/profile/nsight.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* So that no path is taken for a flag. */
static keel_path as_argument(const char *path) {
    keel_path argument;
    keel_format(argument.text, sizeof argument.text, "%s%s", *path == '-' ? "./" : "", path);
    return argument;
}

static void give_the_command(const keel_report_input *input) {
    keel_path report = as_argument(input->path), database = report;
    const char *dot = strrchr(keel_name_of(report.text), '.');
    keel_format(database.text, sizeof database.text, "%.*s.sqlite",
                (int)(dot ? (size_t)(dot - report.text) : strlen(report.text)), report.text);
    keel_text words = {0};
    keel_append_for_shell(input->memory, &words, database.text);
    keel_append_for_shell(input->memory, &words, report.text);
    if (keel_sound(input->memory))
        (void)KEEL_BAD_DATA(input->memory,
                            "%s: only nsys can read this, and it is not on the PATH. Where it is "
                            "installed, run this, and report on the file that it writes:\n"
                            "  nsys export --type sqlite --output %s",
                            input->path, words.items);
    keel_free(input->memory, words.items);
}

/* What nsys prints is no result, so it goes to standard error. Returns 0 or an errno value. */
static int start_nsys(const char *report, const char *database, pid_t *child) {
    const char *arguments[] = {"nsys",     "export", "--type", "sqlite",
                               "--output", database, report,   NULL};
    posix_spawn_file_actions_t actions;
    int problem = posix_spawn_file_actions_init(&actions);
    if (problem)
        return problem;
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    problem = posix_spawnp(child, "nsys", &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return problem;
}

static bool export_to(const keel_report_input *input, const char *database) {
    pid_t child;
    int status = 0, problem = start_nsys(as_argument(input->path).text, database, &child);
    if (problem == ENOENT)
        give_the_command(input);
    if (problem)
        return keel_error_set_system(input->memory->error, input->path, "start nsys", problem);
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (status != 0)
        return KEEL_BAD_DATA(input->memory,
                             "%s: nsys export failed with %s %d. It cannot read a report from a "
                             "newer version than its own.",
                             input->path, WIFEXITED(status) ? "exit code" : "signal",
                             WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
    return keel_exists(database) ||
           KEEL_BAD_DATA(input->memory, "%s: nsys export wrote no database", input->path);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    return remove(path);
}

void keel_read_nsight_report(keel_report_input *input, keel_profile_totals *totals) {
    /* An export can be gigabytes, and the usual temporary folder often lies in memory. */
    const char *parent = getenv("TMPDIR");
    keel_path folder = keel_join_path(parent && *parent ? parent : "/var/tmp", "keel-XXXXXX");
    if (!mkdtemp(folder.text)) {
        keel_error_set_system(input->memory->error, folder.text, "make a folder for nsys", errno);
        return;
    }
    keel_path database = as_argument(KEEL_PATH(folder.text, "export.sqlite"));
    if (export_to(input, database.text))
        keel_read_nsight_database(input, database.text, false, totals);
    nftw(folder.text, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
