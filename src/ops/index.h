/* What other ops share with the index ops. */
#ifndef KEEL_OPS_INDEX_H
#define KEEL_OPS_INDEX_H

#include "ops/map.h"

/* Raises an error unless `index`, which the op calls `role`, holds integers. */
bool keel_check_indices(const char *op, const char *role, const keel_tensor *index);

#endif
