/* The inside of a checkpoint. */
#ifndef KEEL_RUNS_CHECKPOINT_H
#define KEEL_RUNS_CHECKPOINT_H

#include "formats/state.h"
#include "nn/optimizer.h"

/* One of the pointers is set, and held. */
typedef struct keel_holding {
    const char *name;
    keel_module *module;
    keel_optimizer *optimizer;
    keel_loader *loader;
    keel_tensor *tensor;
} keel_holding;

struct keel_checkpoint {
    keel_object object;
    KEEL_ARRAY(keel_holding) holdings;
    json_t *facts;
    bool omits_frozen;
};

/* keel_checkpoint_add_values for keel's own state, as OWNER/NAME. */
bool keel_checkpoint_add_field(keel_checkpoint *checkpoint, const char *owner, const char *name,
                               void *values, keel_dtype dtype, int64_t count);

#endif
