/* Constraints: each kind as a machine, and the cache of masks. */
#include "text/constraint.h"

#include "base/escape.h"
#include "text/schema/machine.h"
#include "text/subsets.h"

#define LETTER                                                                                     \
    "[A-Za-z\\xC0-\\xD6\\xD8-\\xF6\\xF8-\\x{2AF}\\x{300}-\\x{167F}\\x{1E00}-\\x{1FFF}\\x{3041}-"   \
    "\\x{D7A3}]"
/* A model that may not start a word tends to glue it to the last, so a word's length has a bound.
 */
#define REST_OF_WORD LETTER "{0,20}"
#define PUNCTUATION "(?:[.,;:!?]|\\.\\.\\.)?"

enum {
    LONGEST_PATTERN = 1 << 20,
    CACHE_BYTES = 32 << 20 /* of states and masks, past which they are forgotten */
};

static void forget_masks(keel_constraint *self) {
    while (self->masks.count > 0)
        keel_free(self->dfa.memory, self->masks.items[--self->masks.count]);
    self->mask_bytes = 0;
}

static void clear_constraint(keel_object *object) {
    keel_constraint *self = (keel_constraint *)object;
    forget_masks(self);
    keel_free(self->dfa.memory, self->masks.items);
    keel_free(self->dfa.memory, self->narrowed);
    keel_keys_clear(self->dfa.memory, &self->keys);
    keel_dfa_clear(&self->dfa);
    keel_object_release(self->tokenizer);
}

void keel_constraint_free(keel_constraint *constraint) {
    keel_object_disown(constraint);
}

static keel_context *check_text(keel_tokenizer *tokenizer, const char *what, const char *text) {
    keel_context *context = tokenizer ? tokenizer->object.context : NULL;
    if (!keel_usable(context) || !text)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "%s is NULL", what);
    return keel_check_utf8(context, what, keel_span_of(text)) ? context : NULL;
}

/* Takes over the machine, which may be NULL after an error. */
static keel_constraint *new_constraint(keel_tokenizer *tokenizer, keel_machine *machine,
                                       bool has_free_keys) {
    keel_context *context = tokenizer->object.context;
    keel_constraint *self =
        machine ? keel_object_new(context, sizeof *self, clear_constraint) : NULL;
    if (!self) {
        if (machine)
            machine->free(machine);
        return NULL;
    }
    keel_object_hold(self->tokenizer = tokenizer);
    if (keel_dfa_begin(&self->dfa, &context->memory, machine) && keel_index_tokens(tokenizer) &&
        has_free_keys)
        self->narrowed = keel_allocate_zeroed(&context->memory, (size_t)keel_mask_words(tokenizer),
                                              sizeof *self->narrowed);
    self->state = self->dfa.start;
    if (keel_usable(context))
        return self;
    keel_constraint_free(self);
    return NULL;
}

keel_constraint *keel_constraint_regex(keel_tokenizer *tokenizer, const char *pattern) {
    keel_context *context = check_text(tokenizer, "the pattern", pattern);
    if (!context || strlen(pattern) > LONGEST_PATTERN)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "the pattern is too large: it has more than %d bytes", LONGEST_PATTERN);
    return new_constraint(tokenizer, keel_pattern_machine(&context->memory, pattern), false);
}

keel_constraint *keel_constraint_schema(keel_tokenizer *tokenizer, const char *schema) {
    keel_context *context = check_text(tokenizer, "the schema", schema);
    if (!context)
        return NULL;
    bool has_free_keys = false;
    keel_machine *machine = keel_schema_machine(&context->memory, schema, &has_free_keys);
    return new_constraint(tokenizer, machine, has_free_keys);
}

static void append_literal(keel_memory *memory, keel_text *pattern, const char *text) {
    for (; *text; text++)
        keel_text_append(memory, pattern, strchr("\\^$.|?*+()[]{}", *text) ? "\\%c" : "%c", *text);
}

static keel_constraint *compile_and_free(keel_tokenizer *tokenizer, keel_text *pattern) {
    keel_constraint *constraint = keel_constraint_regex(tokenizer, pattern->items);
    keel_free(&tokenizer->object.context->memory, pattern->items);
    return constraint;
}

keel_constraint *keel_constraint_choices(keel_tokenizer *tokenizer, int64_t count,
                                         const char *const *choices) {
    keel_context *context =
        check_text(tokenizer, "the list of choices", choices && count > 0 ? "" : NULL);
    if (!context)
        return NULL;
    keel_text pattern = {0};
    for (int64_t i = 0; i < count && check_text(tokenizer, "a choice", choices[i]); i++) {
        keel_text_add(&context->memory, &pattern, "|", i > 0);
        append_literal(&context->memory, &pattern, choices[i]);
    }
    return compile_and_free(tokenizer, &pattern);
}

keel_constraint *keel_constraint_word_prefix(keel_tokenizer *tokenizer, const char *prefix,
                                             bool follows_word) {
    keel_context *context = check_text(tokenizer, "the prefix", prefix);
    if (!context || !*prefix || strpbrk(prefix, " \t\r\n"))
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "the prefix of a word cannot be empty or hold white space");
    keel_memory *memory = &context->memory;
    keel_text pattern = {0};
    keel_text_append(memory, &pattern, follows_word ? " " : " ?");
    append_literal(memory, &pattern, prefix);
    keel_text_append(memory, &pattern, REST_OF_WORD PUNCTUATION "(?: ");
    append_literal(memory, &pattern, prefix);
    keel_text_append(memory, &pattern, REST_OF_WORD PUNCTUATION ")* ?");
    return compile_and_free(tokenizer, &pattern);
}

/* Returns whether the constraint can be used. */
static bool make_room(keel_constraint *self) {
    if (!self || !keel_usable(self->object.context))
        return false;
    if (self->mask_bytes + keel_dfa_bytes(&self->dfa) > CACHE_BYTES) {
        forget_masks(self);
        self->state = keel_dfa_forget(&self->dfa, self->state);
    }
    return keel_usable(self->object.context) &&
           (self->dfa.start != KEEL_DFA_DEAD ||
            KEEL_REFUSE(self->object.context, KEEL_ERROR_STATE,
                        "the constraint ran out of memory earlier; make it again"));
}

static const uint64_t *mask_of_state(keel_constraint *constraint) {
    keel_memory *memory = constraint->dfa.memory;
    int64_t number = constraint->state / constraint->dfa.machine->class_count,
            words = keel_mask_words(constraint->tokenizer);
    while (constraint->masks.count <= number)
        if (!KEEL_PUSH(memory, &constraint->masks, NULL))
            return NULL;
    if (constraint->masks.items[number])
        return constraint->masks.items[number];
    uint64_t *mask = keel_allocate_zeroed(memory, (size_t)words, sizeof *mask);
    if (mask)
        keel_mark_readable_tokens(constraint->tokenizer, &constraint->dfa, constraint->state, mask);
    if (!keel_usable(constraint->object.context)) {
        keel_free(memory, mask);
        return NULL;
    }
    constraint->mask_bytes += words * (int64_t)sizeof *mask;
    return constraint->masks.items[number] = mask;
}

/* Only a quote can end a key, so few tokens need to be tried. */
const uint64_t *keel_constraint_mask(keel_constraint *constraint) {
    const uint64_t *mask = make_room(constraint) ? mask_of_state(constraint) : NULL;
    if (!mask || !constraint->narrowed)
        return mask;
    const keel_tokenizer *tokenizer = constraint->tokenizer;
    const keel_ids *quoted = keel_quoted_tokens(tokenizer);
    memcpy(constraint->narrowed, mask, (size_t)keel_mask_words(tokenizer) * sizeof *mask);
    for (int64_t i = 0; i < quoted->count; i++) {
        int64_t id = quoted->items[i];
        uint64_t bit = (uint64_t)1 << id % 64;
        if (mask[id / 64] & bit && !keel_keys_take(constraint->dfa.memory, &constraint->keys,
                                                   keel_token_span(tokenizer, id), false))
            constraint->narrowed[id / 64] &= ~bit;
    }
    return keel_usable(constraint->object.context) ? constraint->narrowed : NULL;
}

static bool take(keel_constraint *self, keel_span bytes, bool keeps) {
    int32_t state = self->state;
    if (!keel_usable(self->object.context))
        return false;
    for (size_t i = 0; i < bytes.length && state != KEEL_DFA_DEAD; i++)
        state = keel_dfa_move(&self->dfa, state, (uint8_t)bytes.text[i]);
    if (state == KEEL_DFA_DEAD ||
        (self->narrowed && !keel_keys_take(self->dfa.memory, &self->keys, bytes, keeps)))
        return false;
    self->state = keeps ? state : self->state;
    return true;
}

bool keel_constraint_takes(keel_constraint *constraint, keel_span bytes) {
    return take(constraint, bytes, false);
}

bool keel_constraint_read(keel_constraint *constraint, keel_span bytes) {
    return make_room(constraint) && take(constraint, bytes, true);
}

bool keel_constraint_advance(keel_constraint *constraint, int64_t id) {
    if (!make_room(constraint))
        return false;
    keel_span bytes = keel_token_span(constraint->tokenizer, id);
    return bytes.length > 0 && !constraint->tokenizer->tokens.items[id].is_special &&
           take(constraint, bytes, true);
}

bool keel_constraint_matched(const keel_constraint *constraint) {
    return constraint && keel_dfa_accepts(&constraint->dfa, constraint->state);
}

void keel_constraint_reset(keel_constraint *constraint) {
    if (!constraint)
        return;
    constraint->state = constraint->dfa.start;
    keel_keys_reset(&constraint->keys);
}
