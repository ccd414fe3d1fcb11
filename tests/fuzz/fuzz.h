/* What the fuzz targets share. docs/fuzzing.md has the layout of an input. */
#ifndef KEEL_TESTS_FUZZ_FUZZ_H
#define KEEL_TESTS_FUZZ_FUZZ_H

#include "base/text.h"

#include <keel/app.h>
#include <keel/dataset.h>

#define FUZZ_SEPARATOR "\n====\n"

enum {
    FUZZ_MOST_PARTS = 8
};

/* Each part has a zero after it, and one that the input lacks is empty. */
typedef struct fuzz_input {
    unsigned variant;
    keel_span parts[FUZZ_MOST_PARTS];
} fuzz_input;

/* It runs in an empty folder, and returns whether keel accepted the input. */
typedef bool fuzz_function(keel_context *context, const fuzz_input *input);

fuzz_function fuzz_conversations, fuzz_judgement, fuzz_texts;

fuzz_function fuzz_encoder, fuzz_vision;

fuzz_function fuzz_json_table, fuzz_workbook;

fuzz_function fuzz_adapter, fuzz_dates;
fuzz_function fuzz_arrays, fuzz_checkpoint, fuzz_corpus, fuzz_flags, fuzz_gguf, fuzz_hub, fuzz_log,
    fuzz_model, fuzz_pattern, fuzz_images, fuzz_profile, fuzz_run, fuzz_schema, fuzz_system,
    fuzz_table, fuzz_template, fuzz_tensors, fuzz_tokenizer;

typedef struct fuzz_target {
    const char *name;
    fuzz_function *function;
    size_t megabytes; /* that keel's allocator may hold */
} fuzz_target;

/* harness.c. The list ends with one that has no name. */
extern const fuzz_target fuzz_targets[];

/* Aborts if the target leaves memory or a file descriptor behind. */
bool fuzz_one(const fuzz_target *target, const uint8_t *data, size_t size);

#define FUZZ_REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* Calls a main function with the arguments up to any NULL, and returns whether it succeeded. */
#define FUZZ_MAIN(function, ...) fuzz_call(function, (char *[]){"keel", __VA_ARGS__, NULL})
bool fuzz_call(int (*function)(int count, char **arguments), char **arguments);

/* The same for the keel command, whose main function the build renames. */
#define FUZZ_KEEL(...) FUZZ_MAIN(fuzz_keel_main, __VA_ARGS__)
int fuzz_keel_main(int count, char **arguments);

/* After the declaration of what takes a function's place. tests.cmake must list that function. */
#define FUZZ_REPLACES(name) __asm__("__wrap_" #name)

/* system.c */
void fuzz_cap_memory(size_t bytes);
size_t fuzz_memory_in_use(void);

/* files.c. Each makes the file's folder, and returns `path`. */
const char *fuzz_write(const char *path, keel_span content);
const char *fuzz_write_gzipped(const char *path, keel_span content);

/* With the header's length, and with the right checksum if the header has a place for one. */
const char *fuzz_write_safetensors(const char *path, keel_span header, keel_span data);

/* After a comment so long that the middle of the content ends a text reader's first piece. */
const char *fuzz_write_across_pieces(const char *path, keel_span content);

/* Writes each part that is not empty. The list of paths ends with a NULL. */
void fuzz_write_parts(const keel_span *parts, const char *const *paths);

/* loaders.c. The first takes a loader's first batches, and accepts NULL. The second does as the mlp
 * recipe does up to its first step, and leaves a run in the folder "run". */
void fuzz_take_batches(keel_loader *loader);
bool fuzz_load_dataset(keel_context *context, const char *path,
                       const keel_dataset_options *options);
keel_dataset_options fuzz_dataset_options(void);

/* Styles 1 to 4 first replace every weight with NaN, infinity, a huge number or 0. */
bool fuzz_save_weights(keel_module *model, unsigned style, const char *path);

/* reports.c. Runs keel report on the first two parts, with that flag. */
bool fuzz_report(const fuzz_input *input, char *flag);

#endif
