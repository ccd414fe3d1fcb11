/* The files of a run folder, which the app layer writes and the library opens. */
#ifndef KEEL_FORMATS_RUN_FILES_H
#define KEEL_FORMATS_RUN_FILES_H

#include "base/json.h"

#define KEEL_RUN_JSON "run.json"
#define KEEL_RUN_CHECKPOINT "checkpoint.safetensors"
#define KEEL_RUN_MODEL "model.safetensors"
#define KEEL_RUN_METRICS "metrics.jsonl"
#define KEEL_RUN_CURVES "curves.svg"
#define KEEL_RUN_GRAPH "graph.dot"
#define KEEL_RUN_TRACE "trace.json"
#define KEEL_RUN_BEST "best"

/* The folder's run.json, if this keel knows its format; else NULL, after an error. */
json_t *keel_load_run_json(keel_memory *memory, const char *folder);

static inline int64_t keel_run_format(const json_t *run) {
    return json_integer_value(json_object_get(run, "format_version"));
}

#endif
