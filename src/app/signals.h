/* SIGHUP, SIGINT and SIGTERM as a request to save and stop. */
#ifndef KEEL_APP_SIGNALS_H
#define KEEL_APP_SIGNALS_H

#include <keel/context.h>

/* From now on those end the process with 128 and their number. SIGHUP alone is left as it is if it
 * was ignored, as by nohup, or had a handler. A closed pipe or a file-size limit becomes a failed
 * write, and does not end it. */
void keel_catch_signals(void);

/* From now on they are noted, and interrupt the context's step. Another one, a second or more after
 * the first, ends the process. With NULL, it returns once no handler is using the earlier context.
 */
void keel_defer_signals(keel_context *context);

/* The signal that was noted, or 0. */
int keel_noted_signal(void);

void keel_restore_signals(void);

#endif
