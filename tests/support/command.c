#include "support/command.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void read_all(int file, char *content, size_t room) {
    size_t length = 0;
    for (ssize_t got;
         length < room - 1 && (got = read(file, content + length, room - 1 - length)) > 0;)
        length += (size_t)got;
    content[length] = '\0';
    close(file);
}

static void open_terminal(int ends[2]) {
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY);
    assert_true(ends[0] >= 0 && grantpt(ends[0]) == 0 && unlockpt(ends[0]) == 0);
    ends[1] = open(ptsname(ends[0]), O_WRONLY | O_NOCTTY);
    ioctl(ends[1], TIOCSWINSZ, &(struct winsize){.ws_row = 24, .ws_col = 100});
}

static pid_t spawn(const char *line, int output, int errors) {
    char words[1024], path[PATH_MAX], *arguments[64] = {0}, *rest = words;
    snprintf(words, sizeof words, "%s", line);
    for (int i = 0; i < COUNT(arguments) - 1; i++)
        arguments[i] = strsep(&rest, " ");
    snprintf(path, sizeof path, "%s/%s", KEEL_BUILD_FOLDER, arguments[0]);
    /* "mpirun N ..." starts N ranks. */
    if (strcmp(arguments[0], "mpirun") == 0)
        snprintf(path, sizeof path, "%s/tests/mpi/run", KEEL_SOURCE_FOLDER);
    setenv("KEEL_BUILD_FOLDER", KEEL_BUILD_FOLDER, 1);
    const char *folder = scratch_folder();
    pid_t child = fork();
    if (child == 0) {
        if (chdir(folder) == 0 && dup2(output, STDOUT_FILENO) >= 0 &&
            dup2(errors, STDERR_FILENO) >= 0)
            execv(path, arguments);
        _exit(127);
    }
    return child;
}

pid_t start_program(const char *line) {
    int nowhere = open("/dev/null", O_WRONLY);
    pid_t child = spawn(line, nowhere, nowhere);
    close(nowhere);
    return child;
}

int wait_for_program(pid_t child) {
    int status = 0;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

const outcome *run_program(const char *line, bool terminal) {
    static outcome result;
    int output = memfd_create("output", 0), errors[2];
    if (terminal)
        open_terminal(errors);
    else
        assert_int_equal(pipe(errors), 0);
    pid_t child = spawn(line, output, errors[1]);
    close(errors[1]);
    read_all(errors[0], result.errors, sizeof result.errors);
    result.status = wait_for_program(child);
    lseek(output, 0, SEEK_SET);
    read_all(output, result.output, sizeof result.output);
    return &result;
}

const outcome *run_well(const char *line) {
    const outcome *result = run_program(line, false);
    if (result->status != 0)
        fail_msg("%s: exit code %d, errors \"%s\"", line, result->status, result->errors);
    return result;
}

json_t *run_json(const char *line) {
    static json_t *value;
    const outcome *result = run_well(line);
    json_decref(value);
    value = json_loads(result->output, JSON_REJECT_DUPLICATES, NULL);
    if (!value)
        fail_msg("%s: the output is not JSON: %s", line, result->output);
    return value;
}

const char *run_remarks(const char *line) {
    return run_well(line)->errors;
}

double number(const json_t *object, const char *key) {
    if (!json_is_number(json_object_get(object, key)))
        fail_msg("there is no number \"%s\"", key);
    return json_number_value(json_object_get(object, key));
}

const char *text(const json_t *object, const char *key) {
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : "";
}

const char *line_of(const char *format, ...) {
    static char lines[16][1024];
    static int next;
    char *line = lines[next++ % COUNT(lines)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof *lines, format, arguments);
    va_end(arguments);
    return line;
}

void check_holds(const char *what, const char *haystack, const char *needle) {
    if (!strstr(haystack, needle))
        fail_msg("%s: \"%s\" is not in \"%s\"", what, needle, haystack);
}

void assert_refused(const char *line, int status, const char *message) {
    const outcome *result = run_program(line, false);
    if (result->status != status || *result->output || !strstr(result->errors, message) ||
        strstr(result->errors, "Sanitizer"))
        fail_msg("%s: exit code %d, output \"%s\", errors \"%s\"; expected %d and \"%s\"", line,
                 result->status, result->output, result->errors, status, message);
}

static struct { int file, output, errors; } capture;

void begin_capture(void) {
    fflush(stdout);
    capture.file = memfd_create("capture", 0);
    capture.output = dup(STDOUT_FILENO);
    capture.errors = dup(STDERR_FILENO);
    assert_true(capture.file >= 0 && capture.output >= 0 && capture.errors >= 0);
    dup2(capture.file, STDOUT_FILENO);
    dup2(capture.file, STDERR_FILENO);
}

const char *end_capture(void) {
    static char said[1 << 15];
    fflush(stdout);
    dup2(capture.output, STDOUT_FILENO);
    dup2(capture.errors, STDERR_FILENO);
    ssize_t size = pread(capture.file, said, sizeof said - 1, 0);
    said[size > 0 ? size : 0] = '\0';
    close(capture.output);
    close(capture.errors);
    close(capture.file);
    return said;
}
