/* What `keel watch` was asked to do. */
#ifndef KEEL_CLI_WATCH_REQUEST_H
#define KEEL_CLI_WATCH_REQUEST_H

#include "os/path.h"
#include "watch/notice.h"

#define KEEL_WATCH "keel watch"

typedef struct keel_watch_request {
    char **command; /* ends with NULL */
    double interval, full_percent;
    const char *log, *output, *url; /* or NULL */
    int64_t most_log_bytes;         /* 0 for no limit */
    int64_t repeats;
    keel_notice_form form;
    bool waits, json, posts_arguments;
} keel_watch_request;

/* The command's first word. If that names no file, it may be a whole command line or a variable's
 * setting, so it is cut where an argument or a value would begin. */
keel_path keel_program_of(const keel_watch_request *request);

/* Does it all, and returns the exit code. An error of keel's own is left in the memory's error. */
int keel_supervise(keel_memory *memory, const keel_watch_request *request);

#endif
