/* A run's folder: what it may hold beforehand, making it, and its lock. */
#ifndef KEEL_APP_FOLDER_H
#define KEEL_APP_FOLDER_H

#include "base/error.h"
#include "os/path.h"

typedef struct keel_run_folder {
    keel_error *error;
    keel_path path;
    int lock;     /* a file, or -1 */
    bool has_run; /* it had a run.json before this process */
} keel_run_folder;

/* Checks that the folder may be used, and locks it if it holds a run. It makes nothing, so that a
 * mistake in the data leaves nothing behind. `path` may be NULL, for a new folder in runs/. */
bool keel_check_folder(keel_run_folder *folder, const char *path, bool resumes);

/* Makes and locks the folder, and removes what interrupted writes left in it. */
bool keel_claim_folder(keel_run_folder *folder, const char *recipe);

/* For a start from the beginning. Weights that were exported go to a subfolder, with their run. */
bool keel_clear_folder(const keel_run_folder *folder);

void keel_unlock_folder(keel_run_folder *folder);

#endif
