/* The inside of a predictor. */
#ifndef KEEL_RUNS_PREDICTOR_H
#define KEEL_RUNS_PREDICTOR_H

#include "features/transform.h"
#include "models/architectures.h"

struct keel_predictor {
    keel_object object;
    json_t *description;
    keel_text description_text; /* once it has been asked for */
    keel_input_kind input_kind;
    keel_transform inputs;
    keel_scaling targets; /* for regression */
    KEEL_ARRAY(const char *) classes;
    keel_predictor_info info;
};

static inline keel_context *keel_usable_predictor(const keel_predictor *predictor) {
    return predictor && keel_usable(predictor->object.context) ? predictor->object.context : NULL;
}

#endif
