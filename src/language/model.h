/* The inside of a language model. */
#ifndef KEEL_LANGUAGE_MODEL_H
#define KEEL_LANGUAGE_MODEL_H

#include "models/transformer.h"
#include "os/contents.h"
#include "text/tokenizer.h"

/* The files beside the config and the weights, which go from a model's source to its export. */
enum {
    KEEL_COMPANIONS = 8
};

/* What the model has read: a transformer's keys and values, or an LSTM's state. */
typedef struct keel_session {
    keel_ids ids;
    keel_tensor *cache, *state[2];
    keel_step *step;
    uint64_t weights_version;
    keel_dtype precision;
} keel_session;

struct keel_language_model {
    keel_object object;
    keel_language_info info;
    keel_transformer_config config; /* unless it is an LSTM */
    keel_text config_text;
    keel_text companions[KEEL_COMPANIONS]; /* empty where it has none */
    keel_ids end_tokens;
    keel_text system_message;       /* that its chat template starts with */
    json_t *advice;                 /* its settings for generating; or NULL */
    KEEL_ARRAY(const char *) stops; /* in those */
    keel_text unapplied;
    keel_session session;

    keel_generation generation;
    keel_text text;
    keel_ids ids; /* of the prompt and what follows it */
};

static inline keel_context *keel_usable_language_model(const keel_language_model *model) {
    return model && keel_usable(model->object.context) ? model->object.context : NULL;
}

static inline bool keel_is_transformer(const keel_language_model *model) {
    return model->config.layers > 0;
}

static inline bool keel_is_end_token(const keel_language_info *info, int64_t id) {
    for (int64_t i = 0; i < info->end_count; i++)
        if (info->end_tokens[i] == id)
            return true;
    return false;
}

/* An item of a setting that is a list or one value; NULL past the last. */
static inline const json_t *keel_advised_item(const keel_language_model *model, const char *key,
                                              size_t index) {
    const json_t *value = json_object_get(model->advice, key);
    return json_is_array(value) ? json_array_get(value, index) : index == 0 ? value : NULL;
}

/* advice.c */
void keel_read_advice(keel_language_model *model, const char *folder, json_t *config);
double keel_advised(const keel_language_model *model, const char *key, double usual);

/* steering.c. Changes the logits of the token after the model's ids. */
void keel_steer(const keel_language_model *model, int64_t prompt_length, bool is_last,
                float *logits);

/* folder.c. The first reads the companions and what they say. */
bool keel_read_companions(keel_language_model *model, const char *folder, json_t *config);
keel_text *keel_companion(keel_language_model *model, const char *name);

/* weights.c. It gives the model its module. */
void keel_load_weights(keel_language_model *model, const char *folder, int64_t dtype);

/* chat.c */
void keel_read_chat_template(keel_language_model *model, const char *text);
bool keel_holds_turn(const keel_language_model *model, const keel_ids *ids);

/* session.c */
void keel_session_clear(keel_context *context, keel_session *session);

#endif
