#include "text/pcre.h"

#include "base/integer.h"

enum {
    LEAST_STEPS = 1000000,
    STEPS_A_BYTE = 100
};

static void *allocate(PCRE2_SIZE bytes, void *memory) {
    return keel_allocate(memory, bytes);
}

static void release(void *block, void *memory) {
    keel_free(memory, block);
}

static bool fail(const keel_pcre *self, const char *source, const char *what, int code) {
    PCRE2_UCHAR words[256];
    pcre2_get_error_message(code, words, sizeof words);
    return keel_error_set(self->memory->error, KEEL_ERROR_FORMAT, "%s: %s: %s", source, what,
                          (char *)words);
}

bool keel_pcre_compile(keel_pcre *self, keel_memory *memory, const char *source,
                       const char *pattern) {
    *self = (keel_pcre){memory};
    pcre2_general_context *general = pcre2_general_context_create(allocate, release, memory);
    pcre2_compile_context *settings = general ? pcre2_compile_context_create(general) : NULL;
    int code = 0;
    PCRE2_SIZE place;
    if (settings)
        self->code =
            pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                          PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C, &code, &place, settings);
    if (self->code) {
        /* Where machine code cannot be made, the interpreter serves. */
        pcre2_jit_compile(self->code, PCRE2_JIT_COMPLETE);
        self->found = pcre2_match_data_create(1, general);
        self->limits = pcre2_match_context_create(general);
    }
    pcre2_compile_context_free(settings);
    pcre2_general_context_free(general);
    return (self->code ||
            fail(self, source, "cannot compile the pattern that splits text", code)) &&
           memory->error->code == KEEL_OK;
}

void keel_pcre_clear(keel_pcre *self) {
    pcre2_match_context_free(self->limits);
    pcre2_match_data_free(self->found);
    pcre2_code_free(self->code);
}

bool keel_pcre_find(const keel_pcre *self, keel_span text, size_t start, keel_span *match) {
    /* A sound pattern takes steps in proportion to the text; one that backtracks without end is
     * stopped soon. */
    pcre2_set_match_limit(
        self->limits, (uint32_t)keel_smaller(
                          LEAST_STEPS + STEPS_A_BYTE * (int64_t)(text.length - start), INT32_MAX));
    uint32_t options = PCRE2_NO_UTF_CHECK | (self->takes_empty ? 0 : PCRE2_NOTEMPTY);
    int code = pcre2_match(self->code, (PCRE2_SPTR)text.text, text.length, start, options,
                           self->found, self->limits);
    if (code == PCRE2_ERROR_JIT_STACKLIMIT) /* a group that repeats over a long run */
        code = pcre2_match(self->code, (PCRE2_SPTR)text.text, text.length, start,
                           options | PCRE2_NO_JIT, self->found, self->limits);
    if (code < 0)
        return code != PCRE2_ERROR_NOMATCH && fail(self, "encode", "cannot split the text", code);
    const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(self->found);
    *match = (keel_span){text.text + ends[0], ends[1] - ends[0]};
    return true;
}
