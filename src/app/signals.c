#include "app/signals.h"

#include "base/error.h"
#include "os/clock.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

static const int numbers[] = {SIGHUP, SIGINT, SIGTERM, SIGPIPE, SIGXFSZ};
static struct sigaction earlier[KEEL_COUNT(numbers)];

/* Atomic, since any thread may get the signal. */
static atomic_bool deferring;
static atomic_int noted, handlers;
static _Atomic(keel_context *) watched;
static atomic_llong noted_at_ms;

/* A launcher often passes on a signal that its child has had already, so a prompt second one is the
 * same request. */
static void on_signal(int number) {
    long long now = (long long)(1e3 * keel_seconds());
    if (!deferring || (noted && now - noted_at_ms >= 1000))
        _exit(128 + number);
    if (!noted) {
        noted_at_ms = now;
        noted = number;
        handlers++;
        keel_interrupt(watched);
        handlers--;
    }
}

void keel_catch_signals(void) {
    deferring = false;
    noted = 0;
    for (int i = 0; i < KEEL_COUNT(numbers); i++) {
        struct sigaction action = {.sa_flags = SA_RESTART};
        action.sa_handler = numbers[i] == SIGPIPE || numbers[i] == SIGXFSZ ? SIG_IGN : on_signal;
        sigfillset(&action.sa_mask);
        sigaction(numbers[i], NULL, &earlier[i]);
        if (numbers[i] != SIGHUP || earlier[i].sa_handler == SIG_DFL)
            sigaction(numbers[i], &action, NULL);
    }
}

void keel_defer_signals(keel_context *context) {
    watched = context;
    deferring = true;
    while (handlers > 0)
        sched_yield();
}

int keel_noted_signal(void) {
    return noted;
}

void keel_restore_signals(void) {
    for (int i = 0; i < KEEL_COUNT(numbers); i++)
        sigaction(numbers[i], &earlier[i], NULL);
}
