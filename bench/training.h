/* What the training workloads share: one step of cross-entropy and AdamW, on batches in turn. */
#ifndef KEEL_BENCH_TRAINING_H
#define KEEL_BENCH_TRAINING_H

#include "workloads.h"

#include <keel/encoder.h>

/* Batches rotate, because on one repeated batch the gradients decay to denormals. */
enum {
    BENCH_BATCHES = 16,
    BENCH_CLASSES = 10
};

typedef struct bench_training {
    keel_module *model;
    keel_language_model *adapted; /* if the model is that one's, with adapters */
    keel_encoder *encoder;        /* if it is that one's */
    keel_optimizer *optimizer;
    keel_step *step;
    int inputs; /* the targets follow them in a batch */
    keel_tensor *batches[BENCH_BATCHES][KEEL_TEXT_TENSORS + 1];
} bench_training;

/* The caller then fills in the batches. */
bench_training *bench_prepare_step(keel_context *context, const bench_settings *settings,
                                   keel_module *model, int inputs);

/* Prepares a model of one input, and gives it batches of normal values with a class for each row.
 */
bench_training *bench_prepare_classifier(keel_context *context, const bench_settings *settings,
                                         keel_module *model, int rank, const int64_t *shape);

void bench_train(void *training, int64_t number);

/* Adds the count of the values that train. */
void bench_count_parameters(const void *training, double ms, keel_result *result);

#define BENCH_TRAINING(name, prepare)                                                              \
    { name, prepare, bench_train, .add_results = bench_count_parameters }

static inline int64_t bench_given_or(int64_t given, int64_t otherwise) {
    return given > 0 ? given : otherwise;
}

#endif
