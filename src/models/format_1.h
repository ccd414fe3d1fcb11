/* A language model's settings, as a run of format 1 was trained with them. */
#ifndef KEEL_MODELS_FORMAT_1_H
#define KEEL_MODELS_FORMAT_1_H

#include "base/json.h"

bool keel_format_1_decays_biases(const char *model_type);

/* Each gives a new object, or NULL if memory ran out. `generation` may be NULL. */
json_t *keel_config_of_format_1(keel_error *error, const json_t *config);
json_t *keel_generation_config_of_format_1(keel_error *error, const json_t *generation,
                                           const json_t *config);

#endif
