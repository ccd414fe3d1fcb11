/* The inside of a dictionary. */
#ifndef KEEL_FORMATS_DICTIONARY_H
#define KEEL_FORMATS_DICTIONARY_H

#include "base/json.h"
#include "base/vocabulary.h"
#include "formats/stored.h"

#include <keel/files.h>

/* A tensor, or else an array in a file. */
typedef struct keel_item_record {
    keel_entry entry;
    keel_tensor *tensor;
    keel_stored stored;
} keel_item_record;

typedef KEEL_ARRAY(const char *) keel_name_list;

struct keel_dictionary {
    keel_object object;
    keel_vocabulary names;
    KEEL_ARRAY(keel_item_record) records; /* by the name's number */
    json_t *notes;
    keel_vocabulary note_keys; /* since Jansson can only walk to a key of a given number */
    const char *source;        /* the path that it was loaded from, or "the dictionary" */
    keel_mismatch mismatch;
    keel_name_list missing, unexpected;
};

static inline keel_context *keel_usable_dictionary(const keel_dictionary *dictionary) {
    return dictionary && keel_usable(dictionary->object.context) ? dictionary->object.context
                                                                 : NULL;
}

/* Adds or replaces an entry, and holds the contents. */
bool keel_dictionary_add_stored(keel_dictionary *dictionary, const char *name,
                                const keel_stored *stored);

/* NULL, with no error, if there is none. */
const keel_item_record *keel_dictionary_find(const keel_dictionary *dictionary, const char *name);

/* NULL unless the entry is stored in blocks. For one that is, the second reads them as u8 [rows,
 * bytes]; the rows of a transposed linear layer's weight are its outputs. */
const keel_block_format *keel_dictionary_format(const keel_dictionary *dictionary,
                                                const char *name);
keel_tensor *keel_dictionary_blocks(keel_dictionary *dictionary, const char *name);

/* Returns the dictionary; or frees it and returns NULL, if an error stands. */
keel_dictionary *keel_dictionary_finish(keel_dictionary *dictionary);

#endif
