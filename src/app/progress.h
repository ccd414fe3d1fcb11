/* Progress on standard error: a bar on a terminal, and plain lines elsewhere. */
#ifndef KEEL_APP_PROGRESS_H
#define KEEL_APP_PROGRESS_H

#include <keel/train.h>

typedef struct keel_display {
    bool terminal, colour;
    bool bar_shown;
    double shown_at; /* in the run's seconds */
} keel_display;

keel_display keel_display_open(void);

/* A keel_train_hook, whose `user` is the display. */
bool keel_display_event(keel_trainer *trainer, keel_train_event event,
                        const keel_progress *progress, void *user);

/* Wipes the bar, so that something else can be printed. */
void keel_display_clear(keel_display *display);

#endif
