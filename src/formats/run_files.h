/* The files of a run folder, which the app layer writes and the library opens. */
#ifndef KEEL_FORMATS_RUN_FILES_H
#define KEEL_FORMATS_RUN_FILES_H

#include "base/json.h"
#include "os/shard_index.h"

#define KEEL_RUN_JSON "run.json"
#define KEEL_RUN_CHECKPOINT "checkpoint.safetensors"
#define KEEL_RUN_MODEL "model.safetensors"
#define KEEL_RUN_METRICS "metrics.jsonl"
#define KEEL_RUN_CURVES "curves.svg"
#define KEEL_RUN_GRAPH "graph.dot"
#define KEEL_RUN_TRACE "trace.json"
#define KEEL_RUN_BEST "best"
/* In place of that folder, where the recipe saves the model itself. */
#define KEEL_RUN_BEST_STATE "best.safetensors"

/* A LoRA run is a PEFT folder, with the second in place of the model. The third is keel's own. */
#define KEEL_ADAPTER_CONFIG "adapter_config.json"
#define KEEL_ADAPTER_MODEL "adapter_model.safetensors"
#define KEEL_ADAPTER_BASE "keel_base.json"

/* The settings of sentence-transformers' first module, and the names that older models have. */
#define KEEL_SENTENCE_CONFIG "sentence_bert_config.json"
#define KEEL_OLD_SENTENCE_CONFIGS                                                                  \
    "sentence_roberta_config.json", "sentence_distilbert_config.json",                             \
        "sentence_xlm-roberta_config.json"

/* The folder's run.json, if this keel knows its format; else NULL, after an error. */
json_t *keel_load_run_json(keel_memory *memory, const char *folder);

/* What a description tells a baseline of the training data, for the caller to free: the counts of
 * so many classes, or the means of so many values. NULL, with no error, if it has neither. */
double *keel_read_prior(keel_memory *memory, const json_t *description, int64_t count);

static inline int64_t keel_run_format(const json_t *run) {
    return json_integer_value(json_object_get(run, "format_version"));
}

#endif
