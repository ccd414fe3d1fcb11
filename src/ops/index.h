/* What other ops share with the index ops. */
#ifndef KEEL_OPS_INDEX_H
#define KEEL_OPS_INDEX_H

#include "ops/map.h"

/* Raises an error unless `index`, which the op calls `role`, holds integers. */
bool keel_check_indices(const char *op, const char *role, const keel_tensor *index);

/* Has the device check that the i64 `index` lies within that axis of `x`. A gather or a scatter
 * does so itself, unless it has nothing to write. */
void keel_check_entries(const char *op, keel_tensor *x, int axis, keel_tensor *index);

#endif
