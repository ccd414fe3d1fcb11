/* keel watch: runs a command, and samples what it uses. */
#include "app/flags.h"
#include "app/secrets.h"
#include "base/number.h"
#include "commands.h"
#include "devices/printing.h"
#include "os/pages.h"
#include "watch/request.h"
#include "watch/sample_log.h"

#include <ctype.h>
#include <strings.h>

#define SHORTEST_INTERVAL 0.001

typedef struct settings {
    keel_watch_request request;
    const char *size, *hidden_url;
    int64_t form;
    keel_memory *memory;
} settings;

#define FIELD(name) offsetof(settings, request.name)

static const keel_flag flags[] = {
    {"--interval", "SECONDS", KEEL_FLAG_RATE, FIELD(interval), "the time between samples (1)"},
    {"--log", "FILE", KEEL_FLAG_TEXT, FIELD(log), "write the samples as CSV"},
    {"--max-size", "BYTES", KEEL_FLAG_TEXT, offsetof(settings, size),
     "drop the log's oldest lines to stay within this, such as 50000 or 10M"},
    {"--output", "FILE", KEEL_FLAG_TEXT, FIELD(output),
     "copy what the command prints, with the time before each line"},
    {"--notify", "URL", KEEL_FLAG_TEXT, offsetof(settings, hidden_url),
     "post when it starts and ends, and when memory or the disk is nearly full"},
    {"--notify-format", KEEL_NOTICE_FORMS, KEEL_FLAG_CHOICE, offsetof(settings, form),
     "the form of a notice (auto: by the host)"},
    {"--notify-arguments", NULL, KEEL_FLAG_SWITCH, FIELD(posts_arguments),
     "put the command's arguments in a notice, and not only the program's name"},
    {"--nearly-full", "PERCENT", KEEL_FLAG_RATE, FIELD(full_percent),
     "the use of memory or disk that sets off a notice (95)"},
    {"--repeat", "N", KEEL_FLAG_COUNT, FIELD(repeats),
     "run it N times, and give the mean and spread"},
    {"--wait-free", NULL, KEEL_FLAG_SWITCH, FIELD(waits),
     "wait for a free GPU or TPU, and keep other waiters off it"},
    {"--json", NULL, KEEL_FLAG_SWITCH, FIELD(json),
     "print the summary as JSON, and the command's output on standard error"},
    {0},
};

/* Moves the URL out of the arguments, where ps and a message about a mistake would show it. */
static bool take_url(keel_memory *memory, int count, char **arguments, keel_text *url) {
    for (int i = 0; i < count; i++) {
        char *value = NULL;
        if (strncmp(arguments[i], "--notify=", strlen("--notify=")) == 0)
            value = arguments[i] + strlen("--notify=");
        else if (i > 0 && strcmp(arguments[i - 1], "--notify") == 0 && *arguments[i] != '-')
            value = arguments[i];
        if (!value)
            continue;
        url->count = 0;
        if (!keel_text_append(memory, url, "%s", value))
            return false;
        memset(value, '*', strlen(value));
    }
    return true;
}

/* K, M and G are powers of 1,024, and kB, MB and GB of 1,000, as in coreutils. */
static bool read_size(const char *text, int64_t *bytes) {
    static const char prefixes[] = "KMG";
    char digits[32];
    size_t length = strspn(text, "0123456789");
    keel_format(digits, sizeof digits, "%.*s", (int)length, text);
    if (length >= sizeof digits || !keel_parse_integer(digits, bytes))
        return false;
    const char *unit = text + length;
    if (!*unit)
        return true;
    const char *prefix = strchr(prefixes, toupper((unsigned char)*unit++));
    bool is_decimal = strcasecmp(unit, "B") == 0;
    if (!prefix || (*unit && !is_decimal && strcasecmp(unit, "iB") != 0))
        return false;
    for (ptrdiff_t i = 0; i <= prefix - prefixes; i++)
        if (__builtin_mul_overflow(*bytes, is_decimal ? 1000 : 1024, bytes))
            return false;
    return true;
}

/* Completes the request. Returns 0, or the exit code of a mistake that it has named. */
static int complete_request(settings *self) {
    keel_watch_request *request = &self->request;
    if (!request->command || !*request->command)
        return keel_usage_error(KEEL_WATCH, "a command is needed, after --");
    if (request->interval < SHORTEST_INTERVAL)
        return keel_usage_error(KEEL_WATCH, "--interval takes %g seconds or more",
                                SHORTEST_INTERVAL);
    if (request->full_percent <= 0 || request->full_percent > 100)
        return keel_usage_error(KEEL_WATCH, "--nearly-full takes a percentage above 0, up to 100");
    if (self->size && !request->log)
        return keel_usage_error(KEEL_WATCH, "--max-size limits the log, so it needs --log FILE");
    if (self->size && !read_size(self->size, &request->most_log_bytes))
        return keel_usage_error(KEEL_WATCH,
                                "--max-size takes bytes, such as 50000 or 10M, not \"%s\"",
                                keel_unless_secret(self->size));
    if (self->size && request->most_log_bytes < KEEL_SMALLEST_SAMPLE_LOG)
        return keel_usage_error(KEEL_WATCH,
                                "--max-size takes %d bytes or more, to hold the header and a line",
                                KEEL_SMALLEST_SAMPLE_LOG);
    if (!self->hidden_url)
        return self->form == KEEL_NOTICE_AUTO && !request->posts_arguments
                   ? 0
                   : keel_usage_error(KEEL_WATCH, "%s needs --notify URL",
                                      request->posts_arguments ? "--notify-arguments"
                                                               : "--notify-format");
    keel_notice_form by_host = request->url ? keel_notice_form_of(request->url) : KEEL_NOTICE_AUTO;
    if (by_host == KEEL_NOTICE_AUTO)
        return keel_usage_error(
            KEEL_WATCH,
            "--notify takes a URL that starts with http:// or https:// and a host, with no spaces");
    request->form = self->form == KEEL_NOTICE_AUTO ? by_host : (keel_notice_form)self->form;
    return 0;
}

/* What follows a command that lacks its -- would be taken for mistyped flags, and quoted. */
static bool lacks_separator(int count, char **arguments) {
    for (int i = 0; i < count; i++) {
        const keel_flag *flag = keel_flag_named(flags, arguments[i]);
        if (*arguments[i] != '-')
            return true;
        if (!flag && !strchr(arguments[i], '='))
            return false;
        i += flag && flag->kind != KEEL_FLAG_SWITCH && i + 1 < count &&
             strncmp(arguments[i + 1], "--", 2) != 0;
    }
    return false;
}

static int run(const keel_arguments *arguments) {
    settings *self = arguments->user;
    int status = complete_request(self);
    return status ? status : keel_supervise(self->memory, &self->request);
}

static int watch(const keel_command *command, int argc, char **argv, keel_text *url) {
    settings *self = command->user;
    int own = 1;
    while (own < argc && strcmp(argv[own], "--") != 0)
        own++;
    if (!take_url(self->memory, own - 1, argv + 1, url))
        return KEEL_EXIT_FAILED;
    if (lacks_separator(own - 1, argv + 1))
        return keel_usage_error(KEEL_WATCH, "the command goes after --, as in: " KEEL_WATCH
                                            " --json -- sleep 1");
    self->request.command = own < argc ? argv + own + 1 : NULL;
    self->request.url = url->items;
    return keel_command_main(command, own, argv);
}

int keel_watch_main(const keel_command *command, int argc, char **argv) {
    keel_error error = {0};
    keel_memory memory = {keel_system_allocate, keel_system_release, .error = &error};
    keel_text url = {0};
    settings *self = command->user;
    self->memory = &memory;
    int status = watch(command, argc, argv, &url);
    self->memory = NULL;
    if (error.code != KEEL_OK)
        keel_print_message(&memory, KEEL_WATCH, error.message);
    keel_free(&memory, url.items);
    keel_memory_trim(&memory);
    return status;
}

void keel_watch_command(keel_command *command) {
    static settings self;
    self = (settings){.request = {.interval = 1, .full_percent = 95, .repeats = 1}};
    command->name = KEEL_WATCH;
    command->usage = "[flags] -- COMMAND...";
    command->summary =
        "Runs a command, and samples the CPU and memory of all its processes, and the GPUs.\n"
        "Its input, output, signals and exit code pass through.";
    command->example = KEEL_WATCH " --log use.csv --max-size 10M --wait-free -- python train.py";
    command->flags = flags;
    command->user = &self;
    command->takes_secrets = true;
    command->run = run;
}
