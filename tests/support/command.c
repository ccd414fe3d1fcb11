#include "support/command.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void read_all(int file, char *text, size_t room) {
    size_t length = 0;
    for (ssize_t got;
         length < room - 1 && (got = read(file, text + length, room - 1 - length)) > 0;)
        length += (size_t)got;
    text[length] = '\0';
    close(file);
}

static void open_terminal(int ends[2]) {
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY);
    assert_true(ends[0] >= 0 && grantpt(ends[0]) == 0 && unlockpt(ends[0]) == 0);
    ends[1] = open(ptsname(ends[0]), O_WRONLY | O_NOCTTY);
    ioctl(ends[1], TIOCSWINSZ, &(struct winsize){.ws_row = 24, .ws_col = 100});
}

const outcome *run_program(const char *line, bool terminal) {
    static outcome result;
    char words[1024], path[PATH_MAX], *arguments[64] = {0}, *rest = words;
    snprintf(words, sizeof words, "%s", line);
    for (int i = 0; i < COUNT(arguments) - 1; i++)
        arguments[i] = strsep(&rest, " ");
    snprintf(path, sizeof path, "%s/%s", KEEL_BUILD_FOLDER, arguments[0]);
    const char *folder = scratch_folder();
    int output[2], errors[2];
    assert_int_equal(pipe(output), 0);
    if (terminal)
        open_terminal(errors);
    else
        assert_int_equal(pipe(errors), 0);
    pid_t child = fork();
    if (child == 0) {
        if (chdir(folder) == 0 && dup2(output[1], STDOUT_FILENO) >= 0 &&
            dup2(errors[1], STDERR_FILENO) >= 0)
            execv(path, arguments);
        _exit(127);
    }
    close(output[1]);
    close(errors[1]);
    read_all(errors[0], result.errors, sizeof result.errors);
    read_all(output[0], result.output, sizeof result.output);
    waitpid(child, &result.status, 0);
    result.status = WIFEXITED(result.status) ? WEXITSTATUS(result.status) : -1;
    return &result;
}

void assert_refused(const char *line, int status, const char *text) {
    const outcome *result = run_program(line, false);
    if (result->status != status || *result->output || !strstr(result->errors, text) ||
        strstr(result->errors, "Sanitizer"))
        fail_msg("%s: exit code %d, output \"%s\", errors \"%s\"; expected %d and \"%s\"", line,
                 result->status, result->output, result->errors, status, text);
}
