/* The variables that huggingface_hub reads, with its order among them. */
#ifndef KEEL_DATA_HUB_SETTINGS_H
#define KEEL_DATA_HUB_SETTINGS_H

#include "os/path.h"

#include <stddef.h>

typedef struct keel_hub_settings {
    const char *endpoint;
    keel_path cache;
    const char *offline_variable; /* the name of the one that forbids the network; or NULL */
    char token[8192];             /* or "" */
    const char *token_source;     /* the variable that gave it, or NULL for the file */
    keel_path token_file;
    bool disables_token, disables_symlinks;
    long etag_timeout, download_timeout; /* 0 for keel's own limits */
} keel_hub_settings;

void keel_read_hub_settings(keel_hub_settings *settings);

/* The first word of a file, or "". */
void keel_read_first_word(const char *path, char *word, size_t size);

#endif
