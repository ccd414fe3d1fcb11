/* Running one input: its parts, its folder, and the checks afterwards. */
#include "fuzz.h"
#include "os/path.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A model fills all that it allocates with random numbers, so those targets get the least. */
const fuzz_target fuzz_targets[] = {{"adapter", fuzz_adapter, 4},
                                    {"arrays", fuzz_arrays, 32},
                                    {"checkpoint", fuzz_checkpoint, 16},
                                    {"conversations", fuzz_conversations, 16},
                                    {"corpus", fuzz_corpus, 32},
                                    {"dates", fuzz_dates, 4},
                                    {"flags", fuzz_flags, 16},
                                    {"gguf", fuzz_gguf, 16},
                                    {"hub", fuzz_hub, 4},
                                    {"judgement", fuzz_judgement, 16},
                                    {"log", fuzz_log, 32},
                                    {"model", fuzz_model, 4},
                                    {"encoder", fuzz_encoder, 4},
                                    {"vision", fuzz_vision, 4},
                                    {"pattern", fuzz_pattern, 16},
                                    {"schema", fuzz_schema, 32},
                                    {"images", fuzz_images, 8},
                                    {"profile", fuzz_profile, 32},
                                    {"run", fuzz_run, 4},
                                    {"system", fuzz_system, 4},
                                    {"table", fuzz_table, 32},
                                    {"template", fuzz_template, 16},
                                    {"tensors", fuzz_tensors, 32},
                                    {"texts", fuzz_texts, 16},
                                    {"tokenizer", fuzz_tokenizer, 16},
                                    {"json_table", fuzz_json_table, 32},
                                    {"workbook", fuzz_workbook, 32},
                                    {0}};

static keel_path folder;
static FILE *sink; /* for what keel prints; or NULL to show it */

void fuzz_fail(const char *file, int line, const char *condition) {
    dprintf(STDERR_FILENO, "%s:%d: does not hold: %s\n", file, line, condition);
    abort();
}

bool fuzz_call(int (*function)(int count, char **arguments), char **arguments) {
    int count = 0;
    while (arguments[count])
        count++;
    return function(count, arguments) == 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    return place->level > 0 ? remove(path) : 0;
}

static void empty_folder(void) {
    nftw(folder.text, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void remove_folder(void) {
    empty_folder();
    rmdir(folder.text);
}

static void make_folder(void) {
    const char *parent = getenv("TMPDIR");
    folder = keel_join_path(parent && *parent               ? parent
                            : access("/dev/shm", W_OK) == 0 ? "/dev/shm"
                                                            : "/tmp",
                            "keel-fuzz-XXXXXX");
    FUZZ_REQUIRE(mkdtemp(folder.text));
    if (getenv("KEEL_FUZZ_SHOW")) {
        fprintf(stderr, "the input's files are in %s\n", folder.text);
        return;
    }
    sink = fopen("/dev/null", "we");
    atexit(remove_folder);
}

/* Each part is a block of its own, so that the sanitizer sees a read past its end. */
static fuzz_input cut_into_parts(const uint8_t *data, size_t size) {
    fuzz_input input = {size > 0 ? (uint8_t)(*data - '0') : 0};
    keel_span rest = size > 0 ? (keel_span){(const char *)data + 1, size - 1} : keel_span_of("");
    for (int i = 0; i < FUZZ_MOST_PARTS; i++) {
        const char *end = memmem(rest.text, rest.length, FUZZ_SEPARATOR, strlen(FUZZ_SEPARATOR));
        size_t length = end ? (size_t)(end - rest.text) : rest.length,
               taken = length + (end ? strlen(FUZZ_SEPARATOR) : 0);
        char *copy = calloc(length + 1, 1);
        FUZZ_REQUIRE(copy);
        input.parts[i] = (keel_span){memcpy(copy, rest.text, length), length};
        rest = (keel_span){rest.text + taken, rest.length - taken};
    }
    return input;
}

static int lowest_free_descriptor(void) {
    int descriptor = dup(STDERR_FILENO);
    close(descriptor);
    return descriptor;
}

bool fuzz_one(const fuzz_target *target, const uint8_t *data, size_t size) {
    if (!*folder.text)
        make_folder();
    empty_folder();
    keel_path home;
    FUZZ_REQUIRE(getcwd(home.text, sizeof home.text) && chdir(folder.text) == 0);
    int descriptor = lowest_free_descriptor();
    /* The streams change and the descriptors stay, so that a sanitizer's report still shows. */
    FILE *output = stdout, *errors = stderr;
    if (sink)
        stdout = stderr = sink;
    fuzz_cap_memory(target->megabytes << 20);

    fuzz_input input = cut_into_parts(data, size);
    keel_context *context = keel_context_new(NULL);
    FUZZ_REQUIRE(keel_ok(context));
    bool accepted = target->function(context, &input) && keel_ok(context);
    if (!keel_ok(context))
        fprintf(stderr, "%s\n", keel_error_message(context));
    keel_context_free(context);
    for (int i = 0; i < FUZZ_MOST_PARTS; i++)
        free((char *)input.parts[i].text);

    stdout = output;
    stderr = errors;
    FUZZ_REQUIRE(fuzz_memory_in_use() == 0);
    FUZZ_REQUIRE(lowest_free_descriptor() == descriptor);
    FUZZ_REQUIRE(chdir(home.text) == 0);
    return accepted;
}
