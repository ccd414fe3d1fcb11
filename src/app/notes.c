/* A context's notes and progress, on standard error. */
#include "app/launcher.h"
#include "app/progress.h"
#include "base/number.h"
#include "os/clock.h"
#include "os/environment.h"

#include <keel/command.h>
#include <keel/notes.h>

#include <stdio.h>
#include <string.h>

#define MEGABYTE 1e6

enum {
    SMALLEST_SHOWN = 1 << 20
};

/* A download begins and ends inside one call of keel's, so a thread has at most one. */
static _Thread_local struct download {
    bool is_shown;
    keel_progress_bar bar;
    double began;
    int64_t first_done, last_done;
} download;

static void print_note(const char *text, void *user) {
    keel_progress_bar_clear(&download.bar);
    keel_print_on_rank_0("%s\n", text);
}

static void show_download(const char *task, int64_t done, int64_t total) {
    if (!download.is_shown) {
        bool has_verb = strchr(task, ' '); /* the hub's tasks are bare names of files */
        fprintf(stderr, "%s%s, %.0f MB\n", has_verb ? "" : "downloading ", task,
                (double)total / MEGABYTE);
        download = (struct download){.is_shown = true,
                                     .bar = keel_progress_bar_open(&(keel_progress){0}),
                                     .began = keel_seconds(),
                                     .first_done = done,
                                     .last_done = done};
    }
    if (done < download.first_done) /* it has started over */
        download.first_done = 0;
    double seconds = keel_seconds() - download.began;
    if (done == download.last_done || !keel_progress_bar_is_due(&download.bar, seconds))
        return;
    download.last_done = done;
    char text[512];
    keel_format(text, sizeof text, "%s  %.0f of %.0f MB  %.1f MB/s", task, (double)done / MEGABYTE,
                (double)total / MEGABYTE,
                (double)(done - download.first_done) / MEGABYTE / seconds);
    keel_progress_bar_show(&download.bar, seconds, (double)done / (double)total, text);
}

static bool print_progress(const char *task, int64_t done, int64_t total, bool is_over,
                           void *user) {
    if (is_over) {
        keel_progress_bar_clear(&download.bar);
        download.is_shown = false;
    } else if (total >= SMALLEST_SHOWN) {
        show_download(task, done, total);
    }
    return true;
}

void keel_print_notes(keel_context *context) {
    keel_on_note(context, print_note, NULL);
    bool shows_progress = keel_is_rank_0() && !keel_variable_is_on("HF_HUB_DISABLE_PROGRESS_BARS");
    keel_on_progress(context, shows_progress ? print_progress : NULL, NULL);
}
