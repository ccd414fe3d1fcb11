/* What the hub's HTTP headers say about a file. */
#ifndef KEEL_DATA_HUB_HEADERS_H
#define KEEL_DATA_HUB_HEADERS_H

#include "base/text.h"

enum {
    KEEL_HASH_SIZE = 65 /* the digits of a SHA-256, and a zero */
};

/* The commit and the etag are hexadecimal, or else "". */
typedef struct keel_file_metadata {
    char commit[KEEL_HASH_SIZE], etag[KEEL_HASH_SIZE];
    int64_t size; /* or -1 */
} keel_file_metadata;

typedef struct keel_hub_response {
    keel_file_metadata *file;
    bool is_linked;        /* a redirect to a large file's store has said all that is needed */
    char error_code[32];   /* the hub's own word for a failure, such as "EntryNotFound"; or "" */
    int64_t reset_seconds; /* until a rate limit that is used up starts afresh; or 0 */
} keel_hub_response;

/* Takes the next line, with its end. False if the redirect that it ends need not be followed. */
bool keel_read_hub_header(keel_hub_response *response, keel_span header);

/* Whether it is the 40 or 64 digits of a hash. */
bool keel_is_hash(const char *text);

#endif
