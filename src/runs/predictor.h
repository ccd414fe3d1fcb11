/* The inside of a predictor. */
#ifndef KEEL_RUNS_PREDICTOR_H
#define KEEL_RUNS_PREDICTOR_H

#include "features/transform.h"
#include "models/architectures.h"

/* The caller's own model; or with no function, that which the description names. */
typedef struct keel_model_builder {
    keel_model_function function;
    void *user;
    bool skips_init; /* its weights are about to be loaded */
} keel_model_builder;

/* What an encoder is asked for. */
typedef enum keel_answer_kind {
    KEEL_ANSWER_OUTPUTS,
    KEEL_ANSWER_EMBEDDINGS,
    KEEL_ANSWER_KINDS
} keel_answer_kind;

struct keel_predictor {
    keel_object object;
    json_t *description;
    bool borrows_description; /* from the one that it shares, whose thread counts the references */
    keel_model_builder builder;
    keel_text description_text; /* once it has been asked for */
    keel_input_kind input_kind;
    bool pads_rows; /* as its architecture does */
    keel_transform inputs;
    keel_scaling targets; /* for regression */
    KEEL_ARRAY(const char *) classes;
    keel_predictor_info info;

    /* An encoder's captured steps, each made when it is first needed, and the arena of them all. */
    keel_step *steps[KEEL_ANSWER_KINDS];
    keel_storage *arena;

    /* The latest results of the calls for one text or picture, and the memory behind them. */
    keel_prediction prediction;
    KEEL_ARRAY(float) values;
    keel_tagging tagging;
    void *tagged;
};

static inline keel_context *keel_usable_predictor(const keel_predictor *predictor) {
    return predictor && keel_usable(predictor->object.context) ? predictor->object.context : NULL;
}

/* encoder_steps.c. The first gives the context, or NULL after an error that names `call` if the
 * predictor has no encoder of that input, or none that gives that answer. */
typedef enum keel_encoder_input {
    KEEL_GIVEN_TEXTS,
    KEEL_GIVEN_WORDS,
    KEEL_GIVEN_PICTURES
} keel_encoder_input;

keel_context *keel_check_encoder_call(const char *call, const keel_predictor *predictor,
                                      keel_encoder_input input, keel_answer_kind kind);

/* The values in a row of that answer. */
int64_t keel_answer_width(const keel_predictor *predictor, keel_answer_kind kind);

/* Takes a batch on any device to f32 on the CPU, with a row for each text, picture or token. */
keel_tensor *keel_run_encoder(keel_predictor *predictor, keel_answer_kind kind,
                              keel_tensor *const *batch);

/* What the public calls for many pictures and texts do; the second is in predict_texts.c. */
keel_tensor *keel_answer_for_pictures(const char *call, keel_predictor *predictor,
                                      keel_answer_kind kind, keel_tensor *pictures);
keel_tensor *keel_answer_for_texts(const char *call, keel_predictor *predictor,
                                   keel_answer_kind kind, int64_t count, const char *const *texts,
                                   const char *const *seconds, int64_t *cut);

#endif
