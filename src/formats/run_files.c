#include "formats/run_files.h"

#include "os/json_file.h"
#include "os/lookup.h"
#include "os/path.h"

#include <keel/predict.h>

json_t *keel_load_run_json(keel_memory *memory, const char *folder) {
    keel_path path = keel_join_path(folder, KEEL_RUN_JSON);
    if (!keel_finds(memory, path.text)) {
        keel_error_set(memory->error, KEEL_ERROR_FILE, "%s: is not a run folder: %s", folder,
                       keel_finds_folder(memory, folder) ? "it has no " KEEL_RUN_JSON
                       : keel_finds(memory, folder)      ? "it is a file"
                                                         : "there is no such folder");
        return NULL;
    }
    json_t *run = keel_json_load(memory, path.text);
    json_int_t version = keel_run_format(run);
    if (version >= 1 && version <= KEEL_RUN_FORMAT)
        return run;
    if (version < 1)
        keel_error_set(memory->error, KEEL_ERROR_FORMAT,
                       "%s: is not keel's: it has no \"format_version\"", path.text);
    else
        keel_error_set(
            memory->error, KEEL_ERROR_FORMAT,
            "%s: has version %lld of the format, which needs a newer keel; this one reads up to %d",
            path.text, version, KEEL_RUN_FORMAT);
    json_decref(run);
    return NULL;
}

double *keel_read_prior(keel_memory *memory, const json_t *description, int64_t count) {
    const json_t *outputs = json_object_get(description, "outputs"),
                 *list = json_object_get(outputs,
                                         json_object_get(outputs, "classes") ? "counts" : "mean");
    double *prior = count > 0 && json_array_size(list) == (size_t)count
                        ? keel_allocate_zeroed(memory, (size_t)count, sizeof *prior)
                        : NULL;
    for (int64_t i = 0; prior && i < count; i++)
        prior[i] = json_number_value(json_array_get(list, (size_t)i));
    return prior;
}
