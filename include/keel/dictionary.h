/* Dictionaries of named tensors, and a module's state by PyTorch's names. files.h stores them. */
#ifndef KEEL_DICTIONARY_H
#define KEEL_DICTIONARY_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

typedef struct keel_dictionary keel_dictionary;

/* A dictionary keeps its entries in the order that they were added. Names are UTF-8. */
KEEL_API keel_dictionary *keel_dictionary_new(keel_context *context);

/* Frees a dictionary before its context would. Tensors that came from it stay valid. */
KEEL_API void keel_dictionary_free(keel_dictionary *dictionary);

/* Adds or replaces an entry. It keeps the tensor alive, with no copy. */
KEEL_API bool keel_dictionary_set(keel_dictionary *dictionary, const char *name,
                                  keel_tensor *tensor);

/* An entry's values, with no gradient. It is an error if there is none of that name, or if it comes
 * from a file and keel cannot hold its dtype, or the file has been written to since it was opened.
 */
KEEL_API keel_tensor *keel_dictionary_get(keel_dictionary *dictionary, const char *name);
KEEL_API bool keel_dictionary_has(const keel_dictionary *dictionary, const char *name);

/* A new tensor of those rows of an entry, in that order. Of a file, only they are read, so a
 * keel_fetch_function can draw on one that is larger than memory. */
KEEL_API keel_tensor *keel_dictionary_get_rows(keel_dictionary *dictionary, const char *name,
                                               int64_t count, const int64_t *rows);

/* The library owns it, and later versions may add fields at its end. */
typedef struct keel_entry {
    const char *name;
    const char *stored_as; /* the dtype in the file, such as "f32", "i16" or "q4_k" */
    int64_t readable;      /* nonzero if keel_dictionary_get can give it */
    int64_t rank, shape[KEEL_MAX_RANK];
} keel_entry;

/* Describes an entry without reading its values. The result lasts until the dictionary changes. */
KEEL_API int64_t keel_dictionary_count(const keel_dictionary *dictionary);
KEEL_API const keel_entry *keel_dictionary_entry(keel_dictionary *dictionary, int64_t index);

/* Notes are strings by key: the metadata of safetensors. A key or an index that is not there gives
 * NULL, with no error. The strings last until the notes change. */
KEEL_API bool keel_dictionary_set_note(keel_dictionary *dictionary, const char *key,
                                       const char *text);
KEEL_API const char *keel_dictionary_note(const keel_dictionary *dictionary, const char *key);
KEEL_API const char *keel_dictionary_note_key(const keel_dictionary *dictionary, int64_t index);

/* A new dictionary of the tree's parameters and buffers, which shares their memory. As in PyTorch,
 * a tied weight is there under each of its names. A quantized one is a copy: u8 [rows, blocks,
 * bytes of a block], in GGUF's layout. */
KEEL_API keel_dictionary *keel_state_dict(keel_module *module);

/* The library owns it, and later versions may add fields at its end. */
typedef struct keel_mismatch {
    int64_t missing_count, unexpected_count;
    const char *const *missing;    /* the module has them, and the dictionary does not */
    const char *const *unexpected; /* the other way round */
} keel_mismatch;

/* Copies the entries into the parameters and buffers of the same names, converting their dtypes. A
 * tied weight needs only one of its names, and stays tied. A shape that differs is an error; with
 * `strict`, so is any name that is missing or unexpected. These errors change no weight. The result
 * lasts until the dictionary changes or is loaded again. */
KEEL_API const keel_mismatch *keel_load_state_dict(keel_module *module, keel_dictionary *dictionary,
                                                   bool strict);

KEEL_END_DECLARATIONS

#endif
