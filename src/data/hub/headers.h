/* What the hub's HTTP headers say about a file. */
#ifndef KEEL_DATA_HUB_HEADERS_H
#define KEEL_DATA_HUB_HEADERS_H

#include "base/text.h"

enum {
    KEEL_HASH_ROOM = 65 /* the digits of a SHA-256, and a zero */
};

/* The commit and the tag are hexadecimal, or else "". */
typedef struct keel_remote_file {
    char commit[KEEL_HASH_ROOM], tag[KEEL_HASH_ROOM];
    int64_t size; /* or -1 */
} keel_remote_file;

typedef struct keel_hub_answer {
    keel_remote_file *file;
    bool is_linked;        /* a redirect to a large file's store has said all that is needed */
    char error_code[32];   /* the hub's own word for a failure, such as "EntryNotFound"; or "" */
    int64_t reset_seconds; /* until a rate limit that is used up starts afresh; or 0 */
} keel_hub_answer;

/* Takes the next line, with its end. False if the redirect that it ends need not be followed. */
bool keel_read_hub_header(keel_hub_answer *answer, keel_span header);

/* Whether it is the 40 or 64 digits of a hash. */
bool keel_is_hash(const char *text);

#endif
