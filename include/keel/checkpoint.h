/* Checkpoints: all the named state that training needs in order to go on, in one file.
 *
 * A program registers its state once, and then saves or loads between steps. Gradients are not
 * saved. The context's random counters always are. docs/formats.md has the layout of the file.
 *
 * The names "trainer" and "context", and all that start with "app." or "keel.", are reserved for
 * keel, both for state and for facts. */
#ifndef KEEL_CHECKPOINT_H
#define KEEL_CHECKPOINT_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

typedef struct keel_checkpoint keel_checkpoint;

/* With nothing registered yet. */
KEEL_API keel_checkpoint *keel_checkpoint_new(keel_context *context);

/* Frees a checkpoint before its context would. Until then it keeps alive what it was given. */
KEEL_API void keel_checkpoint_free(keel_checkpoint *checkpoint);

/* Each registers state under a name that no other has, with no slash in it. A module gives its
 * parameters and buffers; an optimizer its moments, learning rates, loss scale and place in the
 * schedule; a loader its position. Settings, such as a schedule's length, stay as the program makes
 * them. */
KEEL_API bool keel_checkpoint_add_module(keel_checkpoint *checkpoint, const char *name,
                                         keel_module *module);
KEEL_API bool keel_checkpoint_add_optimizer(keel_checkpoint *checkpoint, const char *name,
                                            keel_optimizer *optimizer);
KEEL_API bool keel_checkpoint_add_loader(keel_checkpoint *checkpoint, const char *name,
                                         keel_loader *loader);
KEEL_API bool keel_checkpoint_add_tensor(keel_checkpoint *checkpoint, const char *name,
                                         keel_tensor *tensor);

/* Leaves the modules' frozen parameters and quantized weights out of the file, as suits LoRA. The
 * program must then build the same ones before it loads; keel_checkpoint_require can check that. */
KEEL_API void keel_checkpoint_omit_frozen(keel_checkpoint *checkpoint);

/* As keel_checkpoint_add_tensor, for `count` values in the caller's memory, which must be there at
 * each save or load. */
KEEL_API bool keel_checkpoint_add_values(keel_checkpoint *checkpoint, const char *name,
                                         void *values, keel_dtype dtype, int64_t count);

/* A fact, such as a hash of the data, that a file must have been saved with in order to load. Its
 * name has no slash in it. A second, different text for one fact is an error. */
KEEL_API bool keel_checkpoint_require(keel_checkpoint *checkpoint, const char *fact,
                                      const char *text);

/* Replaces the file atomically, with a checksum, and syncs it. While the check for divergence is
 * on, a parameter that is not finite is a KEEL_ERROR_DIVERGED, and the earlier file stays. Of
 * several ranks, only rank 0 writes. */
KEEL_API bool keel_checkpoint_save(keel_checkpoint *checkpoint, const char *path);

/* All ranks call it together, as ranks.h describes. It gives rank 0 a copy of the whole state of
 * each sharded optimizer, which lasts until the next step or load. Without that, saving one is a
 * KEEL_ERROR_STATE. The file has the same format as if nothing were sharded. */
KEEL_API bool keel_checkpoint_gather(keel_checkpoint *checkpoint);

typedef struct keel_checkpoint_load_options {
    uint32_t size, marker; /* set by the init function */
    int64_t keep_rates; /* nonzero to leave the optimizers' learning rates as they are; default 0 */
} keel_checkpoint_load_options;

KEEL_API void keel_checkpoint_load_options_init(keel_checkpoint_load_options *options, size_t size);

/* A file that is damaged, or that differs in a fact, a name or a shape, is refused with the
 * difference named, and nothing changes. */
KEEL_API bool keel_checkpoint_load(keel_checkpoint *checkpoint, const char *path,
                                   const keel_checkpoint_load_options *options);

KEEL_END_DECLARATIONS

#endif
