/* The workloads of keel-bench. They use the public API, as a user's own model would. */
#ifndef KEEL_BENCH_WORKLOADS_H
#define KEEL_BENCH_WORKLOADS_H

#include <keel/command.h>
#include <keel/keel.h>

/* The config of GPT-2 124M, whose sizes are the defaults, with no dropout. */
#define BENCH_GPT2                                                                                 \
    "{\"model_type\": \"gpt2\", \"embd_pdrop\": 0, \"attn_pdrop\": 0, \"resid_pdrop\": 0}"
#define BENCH_GPT2_TOKENS 50257

typedef struct bench_settings {
    const char *device, *tokenizer, *model, *data;
    int64_t threads;
    keel_number_list shape;  /* m, n and k of a product */
    keel_number_list tokens; /* the rows of a batch of gpt2, bert or lora, and their length */
    int64_t transposes;      /* bit 1 for the left operand, bit 0 for the right */
    int64_t batch, width;    /* 0 for the workload's own */
    double seconds;
    int64_t dtype, gradient_dtype;
    int64_t weights; /* a dtype or a quantization; -1 for the workload's own */
    bool eager, once, recheck, recompute, shards, unchecked, profile, json;
} bench_settings;

typedef struct bench_workload {
    const char *name;
    /* Returns the state that `step` gets, which belongs to the context. */
    void *(*prepare)(keel_context *context, const bench_settings *settings);
    void (*step)(void *state, int64_t number);
    /* Gives "ms" in place of the median step; or NULL. */
    void (*report)(const void *state, keel_result *result);
    /* Adds to the median step; or NULL. */
    void (*add_results)(const void *state, double ms, keel_result *result);
} bench_workload;

extern const bench_workload bench_gemm, bench_small, bench_mlp, bench_cnn, bench_lstm, bench_gpt2,
    bench_resnet, bench_resnext, bench_vit, bench_bert, bench_lora, bench_member, bench_decode,
    bench_prompt, bench_mask, bench_predict;

#endif
