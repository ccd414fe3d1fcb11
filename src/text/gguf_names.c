#include "text/gguf_names.h"

#include "text/usual_steps.h"

#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define TEKKEN_PATTERN                                                                             \
    LEAD UPPER "*" LOWER "+|" LEAD UPPER "+" LOWER                                                 \
               "*|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

const keel_gguf_role keel_gguf_roles[KEEL_ROLES] = {
    {.key = KEEL_GGML("bos_token_id"), .setting = "bos_token"},
    {.key = KEEL_GGML("eos_token_id"), .setting = "eos_token"},
    {.key = KEEL_GGML("unknown_token_id"), .setting = "unk_token"},
    {.key = KEEL_GGML("padding_token_id"), .setting = "pad_token"}};

const keel_gguf_pipeline keel_gguf_pipelines[] = {
    {.name = "gpt-2"},
    {.name = "phi-2"},
    {.name = "olmo", .composes = true},
    {.name = "mpt", .composes = true},
    {.name = "smollm", .splits_digits = true},
    {.name = "starcoder", .splits_digits = true},
    {.name = "refact", .splits_digits = true},
    {.name = "llama-bpe", .pattern = KEEL_LLAMA3_PATTERN, .ignore_merges = true, .adds_bos = true},
    {.name = "llama3", .pattern = KEEL_LLAMA3_PATTERN, .ignore_merges = true, .adds_bos = true},
    {.name = "llama-v3", .pattern = KEEL_LLAMA3_PATTERN, .ignore_merges = true, .adds_bos = true},
    {.name = "smaug-bpe", .pattern = KEEL_LLAMA3_PATTERN},
    {.name = "dbrx", .pattern = KEEL_LLAMA3_PATTERN},
    {.name = "qwen2", .pattern = KEEL_QWEN2_PATTERN, .composes = true},
    {.name = "deepseek-r1-qwen", .pattern = KEEL_QWEN2_PATTERN, .composes = true},
    {.name = "stablelm2", .pattern = KEEL_QWEN2_PATTERN},
    {.name = "tekken", .pattern = TEKKEN_PATTERN, .ignore_merges = true, .adds_bos = true},
    {0}};

bool keel_strips_in_phi3(const char *token) {
    return strcmp(token, "<unk>") != 0 && strcmp(token, "<s>") != 0 &&
           strcmp(token, "<|endoftext|>") != 0;
}
