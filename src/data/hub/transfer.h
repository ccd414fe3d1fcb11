/* Asking the hub about one file, and downloading it. */
#ifndef KEEL_DATA_HUB_TRANSFER_H
#define KEEL_DATA_HUB_TRANSFER_H

#include "data/hub/curl.h"
#include "data/hub/environment.h"
#include "data/hub/headers.h"
#include "os/path.h"

typedef struct keel_connection {
    keel_error *error;
    keel_curl curl;
    keel_hub_settings settings;
    long status;            /* of the last request; 0 if nothing answered */
    keel_hub_answer answer; /* likewise */
    char reason[CURL_ERROR_SIZE];
} keel_connection;

/* False if it is not to be had, which is no error: the connection's status and reason say why.
 * With more than one attempt, it also waits as long as a busy hub asks. */
bool keel_ask_about_file(keel_connection *connection, const char *url, int attempts,
                         keel_remote_file *file);

/* Downloads to BLOB.incomplete, from where an earlier try stopped, checks the content against the
 * tag, and renames it. `name` is for messages. */
bool keel_download_file(keel_connection *connection, const char *url, const char *name,
                        const keel_remote_file *file, const char *blob);

#endif
