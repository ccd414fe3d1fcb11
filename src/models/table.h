/* The parts of a table's model. Each tensor has the networks of the ensemble along its first axis.
 */
#ifndef KEEL_MODELS_TABLE_H
#define KEEL_MODELS_TABLE_H

#include "models/architectures.h"

/* table_inputs.c. A module from rows of features [networks, batch, features] to the inputs of the
 * first layer [networks, width, batch]. */
keel_module *keel_table_inputs(const keel_blueprint *blueprint, int64_t networks, int64_t *width);

/* The state of a child of that module which looks ids up. It has the buffer "gains" [ids, 1]. */
typedef struct keel_table_lookup {
    /* Of a text: where its slots lie in a row. Its gains start with that of an empty slot. With no
     * slots it is for the large categories, and has the buffers "sources" and "starts": the place
     * of each in a row, and of its first id among the gains. */
    int64_t first, slots;
} keel_table_lookup;

/* Calls `visit` for each of those. */
void keel_visit_table_lookups(keel_module *model, keel_module_visitor visit, void *user);

/* table_gains.c. Sets those gains, as keel_suit_table_model says. */
void keel_fit_table_gains(keel_module *model, keel_tensor *rows, keel_tensor *targets,
                          bool classifies);

#endif
