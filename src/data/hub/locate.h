/* From what a user calls a model to its folder. */
#ifndef KEEL_DATA_HUB_LOCATE_H
#define KEEL_DATA_HUB_LOCATE_H

#include "os/path.h"

#include <keel/types.h>

/* A path is itself. A hub's name leads to the cache, which first gets what it lacks. The weights
 * are fetched only if they are wanted, and only once the rest is known to load. */
keel_path keel_locate_model(keel_context *context, const char *name, bool with_weights);

#endif
