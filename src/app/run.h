/* What `keel train` puts around a recipe: the shared flags, progress, the result and the exit code.
 */
#ifndef KEEL_APP_RUN_H
#define KEEL_APP_RUN_H

#include "app/flags.h"

#include <keel/keel.h>

typedef struct keel_run_settings {
    const char *data, *valid, *test, *device;
    int64_t epochs, steps; /* one of them is 0 */
    int64_t batch, seed, threads;
    double learning_rate;
    int dtype;
    bool eager, json;
} keel_run_settings;

/* What a recipe builds. Everything in it belongs to the context. */
typedef struct keel_job_parts {
    keel_module *model;
    keel_optimizer *optimizer;
    keel_loss_function loss;
    void *user;
    keel_loader *train, *valid, *test; /* the last may be NULL */
} keel_job_parts;

typedef struct keel_recipe {
    const char *name, *summary, *example;
    int64_t epochs, batch; /* its defaults */
    double learning_rate;
    keel_flag_table own_flags;

    /* Fills in the parts, or leaves an error in the context. */
    void (*build)(keel_context *context, const keel_run_settings *settings, keel_job_parts *parts);
} keel_recipe;

/* How many steps the run will take, for a schedule. */
int64_t keel_run_total_steps(const keel_run_settings *settings, const keel_loader *train);

/* Runs the recipe with the arguments that follow its name, and returns the exit code. */
int keel_run_recipe(const keel_recipe *recipe, int count, char **arguments);

#endif
