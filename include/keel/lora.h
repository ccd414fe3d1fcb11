/* LoRA (Hu and others, 2021): training a low-rank update beside each frozen linear layer, and the
 * folders of Hugging Face's PEFT. language.h has what a language model adds to this.
 *
 * An adapted layer computes base_layer(x) + scale B A dropout(x). As in PEFT, its parameters are
 * "lora_A.weight" [rank, inputs], "lora_B.weight" [outputs, rank], and those of "base_layer". */
#ifndef KEEL_LORA_H
#define KEEL_LORA_H

#include <keel/dictionary.h>

KEEL_BEGIN_DECLARATIONS

typedef struct keel_lora_options {
    uint32_t size, marker; /* set by the init function */
    int64_t rank;          /* default 16 */
    double alpha;          /* the scale is alpha / rank; the default, 0, means twice the rank */
    double dropout;        /* default 0 */
    int64_t rslora;        /* nonzero for a scale of alpha / sqrt(rank); default 0 */
    /* Patterns for the layers' paths, such as "*.q_proj". With none, it takes every linear layer
     * that has no adapter yet, except a language model's "lm_head". */
    int64_t target_count;
    const char *const *targets;
} keel_lora_options;

KEEL_API void keel_lora_options_init(keel_lora_options *options, size_t size);

/* Gives an adapter to each linear layer below the module that matches, quantized or not, and
 * freezes every parameter that is no adapter's. A is drawn as a linear layer's weight is and B is
 * zero, so the results stay the same. A pattern that matches no such layer is an error, and an
 * error changes no layer. Returns how many it adapted.
 *
 * It works as keel_replace_module does: the model must find its layers by name, and the optimizer
 * is made afterwards. To train more, such as a classifier's head, thaw that with keel_freeze. */
KEEL_API int64_t keel_add_lora(keel_module *module, const keel_lora_options *options);

/* The layer under an adapter, borrowed; or for any other module, that module. */
KEEL_API keel_module *keel_lora_base(keel_module *layer);

/* The weight of a linear layer as [outputs, inputs], with its adapter added if it has one: in f32,
 * or f64 if it is that, even if it is quantized. It is an error for any other module. */
KEEL_API keel_tensor *keel_merged_weight(keel_module *layer);

/* Replaces each adapted layer with a frozen linear layer that has the merged weight, rounded to the
 * dtype of the old one; so the module again has the names and the speed that it had. A weight that
 * was tied no longer is. A quantized layer keeps its adapter, since rounding would lose most of the
 * update. Returns how many it merged. */
KEEL_API int64_t keel_merge_lora(keel_module *module);

/* A new dictionary of what training can change, under the names of PEFT's file: the adapters, and
 * the tensors of each other module that has a buffer or a parameter that is not frozen. It shares
 * their memory. */
KEEL_API keel_dictionary *keel_adapter_state_dict(keel_module *module);

/* Writes a PEFT folder, which it makes if need be: adapter_config.json, and unless `with_weights`
 * is false, that dictionary as adapter_model.safetensors. They replace earlier ones as one. */
KEEL_API bool keel_save_adapter(keel_module *module, const char *folder, bool with_weights);

/* Adds the adapters of a PEFT folder to a module that has none, as keel_add_lora does, and loads
 * its modules_to_save, which are not frozen. A variant that keel lacks, such as DoRA, is refused by
 * name. A folder that is refused changes nothing. */
KEEL_API bool keel_load_adapter(keel_module *module, const char *folder);

KEEL_END_DECLARATIONS

#endif
