/* Submitting a launch. Ops do so through keel_apply. */
#ifndef KEEL_GRAPH_SUBMIT_H
#define KEEL_GRAPH_SUBMIT_H

#include "tensor/tensor.h"

/* Hands a launch to its device, or to the graph being traced. Outside any op, it goes by the name
 * `op`. False if an error stands afterwards. */
bool keel_submit(keel_context *context, const char *op, keel_launch *launch);

/* The same for a copy between views of one shape. */
bool keel_submit_copy(keel_context *context, const char *op, keel_view to, keel_view from);

#endif
