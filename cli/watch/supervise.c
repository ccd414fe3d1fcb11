/* The course of a watch: the files and workers, the wait for a card, the runs and the summary.
 */
#include "app/secrets.h"
#include "base/number.h"
#include "devices/claims.h"
#include "devices/printing.h"
#include "os/clock.h"
#include "watch/alerts.h"
#include "watch/sampler.h"
#include "watch/transcript.h"

#include <keel/command.h>

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* As a shell has them. */
enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_BY_SIGNAL = 128
};

typedef struct watch {
    const keel_watch_request *request;
    keel_memory *memory;
    keel_signals signals;
    keel_notifier notifier;
    keel_transcript transcript;
    keel_sample_log log;
    keel_alerts alerts;
    keel_inventory inventory;
    const keel_unit *claimed;
    int lock;
    int streams[2];
    keel_process_tree tree;
    double origin;
    keel_costs runs;
    keel_error start_error; /* why the command could not start */
    int cause;              /* the same, as an errno value */
} watch;

/* Otherwise a file opened here would take a closed stream's number, and get what is printed. */
static void fill_closed_streams(void) {
    int file;
    while ((file = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0 && file <= STDERR_FILENO)
        continue;
    if (file >= 0)
        close(file);
}

static bool is_the_log(const watch *self, const char *path) {
    struct stat log, other;
    return self->request->log && fstat(self->log.file, &log) == 0 && stat(path, &other) == 0 &&
           S_ISREG(log.st_mode) && log.st_dev == other.st_dev && log.st_ino == other.st_ino;
}

/* The workers are forked before a driver can start threads. */
static bool prepare(watch *self) {
    const keel_watch_request *request = self->request;
    keel_memory *memory = self->memory;
    if (request->url && !keel_notifier_open(&self->notifier, memory, request))
        return false;
    if (request->log &&
        !keel_sample_log_open(&self->log, memory, request->log, request->most_log_bytes))
        return false;
    if (request->output && is_the_log(self, request->output))
        return keel_error_set(memory->error, KEEL_ERROR_ARGUMENT,
                              "%s: --log and --output need a file each", request->output);
    if (request->output &&
        !keel_transcript_open(&self->transcript, memory, request->output, self->streams))
        return false;
    if (request->url)
        keel_alerts_set(&self->alerts, request);
    keel_find_nvidia(&self->inventory);
    return memory->error->code == KEEL_OK;
}

static bool pause_for(void *user, double seconds) {
    keel_signals *signals = user;
    keel_await_input(signals, -1, seconds);
    return !signals->ending;
}

static bool claim_accelerator(watch *self) {
    keel_find_tpu(&self->inventory);
    keel_waiter waiter = {KEEL_WATCH, true, pause_for, &self->signals};
    const keel_unit *unit = self->claimed = keel_wait_for_accelerator(&self->inventory, &waiter);
    self->lock = waiter.lock;
    if (!unit)
        return false;
    if (unit->kind == KEEL_UNIT_CUDA && !*unit->uuid)
        return keel_error_set(self->memory->error, KEEL_ERROR_DEVICE,
                              "%s is free, but the driver does not give its UUID", unit->id);
    if (unit->kind == KEEL_UNIT_CUDA)
        setenv("CUDA_VISIBLE_DEVICES", unit->uuid, true);
    setenv(KEEL_CLAIM_VARIABLE, waiter.lockfile.text, true);
    char line[512];
    keel_format(line, sizeof line, "claimed %s (%s)", unit->id, unit->name);
    keel_print_message(self->memory, KEEL_WATCH, line);
    return true;
}

keel_path keel_program_of(const keel_watch_request *request) {
    const char *word = request->command[0];
    size_t length = keel_exists(word) ? strlen(word) : strcspn(word, " \t\n=:?");
    keel_path program;
    keel_format(program.text, sizeof program.text, "%.*s%s", (int)length + (word[length] != '\0'),
                word, word[length] ? "..." : "");
    return program;
}

static keel_cost run_once(watch *self) {
    char **command = self->request->command;
    int cause = keel_process_tree_start(&self->tree, command, self->streams);
    if (cause) {
        keel_error_set_system(&self->start_error, keel_program_of(self->request).text, "run",
                              cause);
        self->cause = cause;
        return (keel_cost){cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN,
                           .figures[KEEL_PEAK_GPU_MB] = NAN};
    }
    if (self->runs.count == 0) {
        self->origin = self->tree.began;
        keel_notifier_send(&self->notifier, KEEL_NOTICE_START, "started", NULL);
    }
    keel_sampler sampler = {&self->tree, &self->inventory,        self->claimed,
                            &self->log,  self->request->interval, self->origin};
    do {
        if (keel_seconds() >= sampler.next_sample && keel_sampler_take(&sampler))
            keel_alerts_check(&self->alerts, &self->notifier);
        if (self->signals.was_resized)
            keel_transcript_resize(&self->transcript);
        self->signals.was_resized = false;
        keel_await(&self->signals, -1, sampler.next_sample - keel_seconds());
    } while (keel_process_tree_is_alive(&self->tree));
    keel_cost cost = keel_sampler_cost(&sampler);
    keel_await(&self->signals, -1, 0);
    keel_transcript_flush(&self->transcript, &self->signals);
    return cost;
}

static void report_run(watch *self, const keel_cost *cost) {
    keel_text line = {0};
    if (self->start_error.code != KEEL_OK)
        keel_print_message(self->memory, KEEL_WATCH, self->start_error.message);
    else if ((self->request->repeats == 1 ||
              keel_text_append(self->memory, &line, "run %ld of %ld ", (long)self->runs.count,
                               (long)self->request->repeats)) &&
             keel_append_cost(self->memory, &line, cost))
        keel_print_message(self->memory, KEEL_WATCH, line.items);
    keel_free(self->memory, line.items);
}

/* Returns the exit code. Where the input is a file, each run reads it from the same place. */
static int run_all(watch *self) {
    off_t input_start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    keel_call_witness(&self->signals);
    while (self->runs.count < self->request->repeats) {
        keel_await(&self->signals, -1, 0);
        if (self->signals.ending)
            return EXIT_BY_SIGNAL + self->signals.ending;
        if (!KEEL_RESERVE(self->memory, &self->runs, self->runs.count + 1))
            return KEEL_EXIT_FAILED;
        if (self->runs.count > 0 && input_start >= 0)
            lseek(STDIN_FILENO, input_start, SEEK_SET);
        keel_cost cost = run_once(self);
        self->runs.items[self->runs.count++] = cost;
        report_run(self, &cost);
        if (cost.exit_code != 0)
            return cost.exit_code;
    }
    return KEEL_EXIT_DONE;
}

static bool append_news(const watch *self, keel_text *news, int status) {
    keel_memory *memory = self->memory;
    const keel_costs *runs = &self->runs;
    if (self->cause)
        return keel_text_append(memory, news, "failed: %s: cannot run: %s",
                                keel_name_of(keel_program_of(self->request).text),
                                strerror(self->cause));
    if (memory->error->code != KEEL_OK)
        return keel_text_append(memory, news, "failed: %s",
                                keel_without_secrets(memory->error->message).text);
    if (runs->count == 0 || runs->items[runs->count - 1].exit_code != status)
        return keel_text_append(memory, news, "stopped by signal %d before run %ld",
                                self->signals.ending, (long)runs->count + 1);
    keel_cost cost = status == 0 ? keel_overall_cost(runs) : runs->items[runs->count - 1];
    return (self->request->repeats == 1 ||
            keel_text_append(memory, news, status == 0 ? "%ld runs, on average, " : "run %ld ",
                             (long)runs->count)) &&
           keel_append_cost(memory, news, &cost);
}

static void send_ending(watch *self, int status) {
    keel_cost cost = {.figures = {NAN, NAN, NAN, NAN, NAN}};
    if (self->runs.count > 0)
        cost = keel_overall_cost(&self->runs);
    cost.exit_code = status;
    json_t *figures = keel_describe_cost(self->memory->error, &cost);
    keel_text news = {0};
    if (append_news(self, &news, status))
        keel_notifier_send(&self->notifier, status == 0 ? KEEL_NOTICE_FINISH : KEEL_NOTICE_FAILURE,
                           news.items, figures);
    keel_free(self->memory, news.items);
    json_decref(figures);
}

static void print_summary(watch *self, int status) {
    keel_error *error = self->memory->error;
    bool repeats = self->request->repeats > 1;
    keel_text table = {0};
    if (repeats && self->runs.items[0].exit_code == 0 &&
        keel_append_spreads(self->memory, &table, &self->runs))
        fputs(table.items, stderr);
    keel_free(self->memory, table.items);
    if (!self->request->json)
        return;
    json_t *summary = repeats ? keel_describe_repeats(error, &self->runs)
                              : keel_describe_cost(error, self->runs.items);
    keel_json_set(error, summary, "exit_code", json_integer(status));
    keel_print_json(self->memory, summary);
    fflush(stdout);
}

int keel_supervise(keel_memory *memory, const keel_watch_request *request) {
    fill_closed_streams();
    watch self = {request,
                  memory,
                  .inventory = {memory},
                  .lock = -1,
                  .streams = {request->json ? STDERR_FILENO : STDOUT_FILENO, STDERR_FILENO},
                  .tree = {memory, &self.signals}};
    if (!keel_signals_open(&self.signals, memory->error))
        return KEEL_EXIT_FAILED;
    int status = KEEL_EXIT_FAILED;
    if (prepare(&self) && (!request->waits || claim_accelerator(&self)))
        status = run_all(&self);
    else if (self.signals.ending)
        status = EXIT_BY_SIGNAL + self.signals.ending;
    keel_end_claim(self.lock);
    send_ending(&self, status);
    keel_sample_log_close(&self.log);
    keel_transcript_close(&self.transcript, &self.signals);
    if (self.runs.count > 0)
        print_summary(&self, status);
    keel_notifier_close(&self.notifier, &self.signals);
    keel_signals_close(&self.signals);
    keel_inventory_free(&self.inventory);
    keel_process_tree_free(&self.tree);
    keel_free(memory, self.runs.items);
    return status;
}
