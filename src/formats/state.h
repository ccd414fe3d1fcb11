/* Named state: listing it, and loading it from a dictionary. */
#ifndef KEEL_FORMATS_STATE_H
#define KEEL_FORMATS_STATE_H

#include "formats/dictionary.h"
#include "nn/module.h"

/* Appends the tree's parameters and buffers under PREFIX/NAME, or NAME if the prefix is empty. The
 * list holds no references. */
bool keel_list_state(keel_module *module, const char *prefix, keel_members *list);

/* Adds every tensor of the list to the dictionary. */
bool keel_store_state(keel_dictionary *dictionary, const keel_members *list);

/* The two halves of keel_load_state_dict, for any list: the first finds every error but those of
 * memory and of reading, and the second copies what the dictionary has. */
bool keel_match_state(keel_dictionary *dictionary, const keel_members *list, bool strict);
bool keel_copy_state(keel_dictionary *dictionary, const keel_members *list);

#endif
