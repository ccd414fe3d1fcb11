/* Where Hugging Face's libraries keep what they download. libkeel-data fills that cache, and
 * libkeel only looks into it. */
#ifndef KEEL_OS_HUB_CACHE_H
#define KEEL_OS_HUB_CACHE_H

#include "os/path.h"

enum {
    KEEL_COMMIT_DIGITS = 40
};

/* As Python's expanduser and expandvars, for a value that no shell has seen. */
keel_path keel_expand_path(const char *path);

/* By the variables that huggingface_hub reads: its home, and the cache of models. */
keel_path keel_hub_home(void);
keel_path keel_hub_cache(void);

/* Where the cache would have the folder of NAME[@REVISION], or the file of NAME[@REVISION]:FILE.
 * It is "" for a name that would lead out of there. */
keel_path keel_cached_model(const char *name);

typedef struct keel_hub_origin {
    keel_path name; /* NAME, or NAME:FILE */
    char commit[KEEL_COMMIT_DIGITS + 1];
} keel_hub_origin;

/* The reverse, from an absolute path. Both texts are "" for a path that is not of that kind. */
keel_hub_origin keel_origin_in_cache(const char *path);

#endif
