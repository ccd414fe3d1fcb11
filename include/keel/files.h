/* Tensors in files: safetensors and npy. docs/files.md has the dtypes and the limits.
 *
 * A file that is read is mapped, and its tensors lie in the mapping where their dtype and alignment
 * allow, so it must not be overwritten in place or cut while they live. Assigning to them does not
 * change it. A file that is written is replaced atomically and synced. */
#ifndef KEEL_FILES_H
#define KEEL_FILES_H

#include <keel/dictionary.h>

KEEL_BEGIN_DECLARATIONS

/* `path` is a file; the index of a sharded set; or a folder that holds model.safetensors or
 * model.safetensors.index.json. Only the headers are read now. */
KEEL_API keel_dictionary *keel_load_safetensors(keel_context *context, const char *path);
KEEL_API bool keel_save_safetensors(keel_dictionary *dictionary, const char *path);

/* The same two with a checksum, which is a note, so other readers take the file too. Loading reads
 * all of the file, and refuses it if it has a checksum that does not match. */
KEEL_API keel_dictionary *keel_load_verified(keel_context *context, const char *path);
KEEL_API bool keel_save_verified(keel_dictionary *dictionary, const char *path);

/* Writes model.safetensors.index.json and its shards into a folder, which is made if it is missing.
 * A shard holds at most `shard_bytes` of data, or one tensor. Each file is replaced atomically, but
 * the set is not. An earlier model.safetensors there is removed, since loaders would prefer it. */
KEEL_API bool keel_save_shards(keel_dictionary *dictionary, const char *folder,
                               int64_t shard_bytes);

/* keel_state_dict to a file that PyTorch's loaders accept; and a strict keel_load_state_dict from
 * keel_load_verified, so a damaged file of a run is refused. */
KEEL_API bool keel_save_module(keel_module *module, const char *path);
KEEL_API bool keel_load_module(keel_module *module, const char *path);

/* The result is row-major, whatever the file's order. npy has no bf16, so that is saved as f32. */
KEEL_API keel_tensor *keel_load_npy(keel_context *context, const char *path);
KEEL_API bool keel_save_npy(keel_tensor *tensor, const char *path);

/* Adds an entry from the bytes of an npy file, such as a member of an npz, with no copy. `source`
 * names them in errors. `release`, which may be NULL, is called exactly once, as by keel_wrap. */
KEEL_API bool keel_dictionary_add_npy(keel_dictionary *dictionary, const char *name,
                                      const char *source, void *data, size_t size,
                                      keel_release_function release, void *user);

KEEL_END_DECLARATIONS

#endif
