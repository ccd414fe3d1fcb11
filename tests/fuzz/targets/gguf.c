/* A GGUF, which is the whole input: as tensors, and as a language model. */
#include "fuzz.h"

enum {
    INSPECTED,
    COPIED,
    MODEL,
    VARIANTS
};

/* What keel writes, it can read. */
static bool copy(keel_context *context, const char *path) {
    keel_dictionary *file = keel_load_gguf(context, path);
    if (!keel_save_gguf(file, "copy.gguf"))
        return false;
    keel_dictionary *again = keel_load_gguf(context, "copy.gguf");
    FUZZ_REQUIRE(again ? keel_dictionary_count(again) == keel_dictionary_count(file)
                       : keel_error_code(context) == KEEL_ERROR_MEMORY);
    return again;
}

bool fuzz_gguf(keel_context *context, const fuzz_input *input) {
    char *path = (char *)fuzz_write("file.gguf", input->parts[0]);
    switch (input->variant % VARIANTS) {
    case INSPECTED:
        return FUZZ_KEEL("inspect", path, "--json");
    case COPIED:
        return copy(context, path);
    default:
        return FUZZ_KEEL("generate", path, "--prompt", "a b", "--max-tokens", "3") &&
               FUZZ_KEEL("export", path, "--to", "gguf", "--weights", "q8_0", "--out", "out.gguf");
    }
}
