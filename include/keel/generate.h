/* Writing text with a language model. */
#ifndef KEEL_GENERATE_H
#define KEEL_GENERATE_H

#include <keel/constraint.h>
#include <keel/language.h>

KEEL_BEGIN_DECLARATIONS

/* Changes the logits of the next token, given the prompt's ids and those written so far. -inf
 * forbids. */
typedef void (*keel_logit_filter)(int64_t vocabulary, float *logits, int64_t count,
                                  const int64_t *ids, void *user);

/* Takes the text that a token has settled, which is valid UTF-8 and may be empty. After the last
 * token it may be called once more, with the id -1, for text that was held back. It returns false
 * to cancel. */
typedef bool (*keel_text_callback)(const char *text, size_t size, int64_t id, void *user);

/* The model's rules, the filter and the constraint come first, then the penalty, the temperature,
 * top-k and top-p. Draws come from the context's random numbers. */
typedef struct keel_generate_options {
    uint32_t size, marker;     /* set by the init function */
    int64_t max_tokens;        /* default 100 */
    int64_t min_tokens;        /* before the model may end the text; default 0 */
    double temperature;        /* 0 takes the likeliest token; default 1 */
    int64_t top_k;             /* choose among this many; the default, 0, is all */
    double top_p;              /* and among the fewest that make up this share; default 1 */
    double repetition_penalty; /* divides a positive logit of a token that has come up, and
                                  multiplies a negative one; default 1 */
    int64_t stop_count;        /* texts that end it, and are left out of it */
    const char *const *stops;
    keel_constraint *constraint; /* of the model's tokenizer, which is reset first; or NULL */
    keel_logit_filter filter;    /* or NULL */
    keel_text_callback callback; /* or NULL */
    void *user;                  /* for both, which must not use the model or the constraint */
    /* Nonzero, the default, to apply the rules among the model's own settings, such as its
     * suppress_tokens and min_p, and to fail if it has any that are `unapplied`. Its minimum length
     * and stop strings serve where these options have none. */
    int64_t follows_model;
} keel_generate_options;

KEEL_API void keel_generate_options_init(keel_generate_options *options, size_t size);

typedef enum keel_finish {
    KEEL_FINISH_STOP = 0,      /* at an end token or a stop string, or with the constraint met */
    KEEL_FINISH_LENGTH = 1,    /* at max_tokens, or where a chat fills the context */
    KEEL_FINISH_CANCELLED = 2, /* by the callback */
    KEEL_FINISH_BLOCKED = 3    /* the constraint or the filter allowed no token */
} keel_finish;

/* The library owns it, and later versions may add fields at its end. */
typedef struct keel_generation {
    const char *text; /* the continuation, in valid UTF-8 */
    size_t size;
    int64_t count; /* the tokens written, without one that ends the text */
    const int64_t *tokens;
    int64_t finish;         /* a keel_finish */
    int64_t matched;        /* nonzero if the text meets the constraint, or there is none */
    double ms_per_token;    /* the median, which leaves out the prompt */
    int64_t filled_context; /* nonzero if a chat ended since the context was full */
    int64_t forgotten;      /* how many of the prompt's tokens had left the context by the end */
    int64_t prompt_tokens;
    double prompt_ms; /* until the first logits; less for a start that the model had read before */
} keel_generation;

/* Goes on from `prompt`, integers with one axis, which may be empty but must fit in the context.
 * When the context fills, a chat ends, and other text goes on from the last three quarters. The
 * result lasts until the model's next call of this. */
KEEL_API const keel_generation *keel_generate(keel_language_model *model, keel_tensor *prompt,
                                              const keel_generate_options *options);

/* The prompt for the next answer, by the model's chat template. Roles are "system", "user" or
 * "assistant". It is keel_encode_conversation of chat.h, for messages that are only text. */
KEEL_API keel_tensor *keel_encode_chat(keel_language_model *model, int64_t count,
                                       const char *const *roles, const char *const *messages);

/* For a loop of your own: f32 [vocabulary], the logits of the token after 1 or more ids, as in
 * evaluate mode. A transformer keeps its keys and values, and computes only what follows the ids
 * that this call shares with the last, unless the weights or the precision have changed. */
KEEL_API keel_tensor *keel_next_logits(keel_language_model *model, int64_t count,
                                       const int64_t *ids);

KEEL_END_DECLARATIONS

#endif
