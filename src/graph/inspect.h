/* Following NaN and infinity through a step, op by op.
 *
 * Each bad result is tagged with a finding: the op to blame for it. An op with bad inputs inherits
 * their finding, and a clean result drops it, so only values that reach a check are ever reported.
 * An infinity from a constant, or -inf from outside the step, is a mask: it passes as innocent
 * until it turns into NaN. */
#ifndef KEEL_GRAPH_INSPECT_H
#define KEEL_GRAPH_INSPECT_H

#include "graph/summary.h"
#include "graph/tape.h"

enum {
    KEEL_REPORTED_INPUTS = 6
};

typedef enum keel_blame {
    KEEL_BLAME_MASK,    /* it made, or first read, a deliberate infinity */
    KEEL_BLAME_OUTSIDE, /* it first read a bad value from outside the step */
    KEEL_BLAME_UNMASK,  /* it turned a mask into NaN */
    KEEL_BLAME_OP       /* it made a bad value from good ones */
} keel_blame;

/* The parameter that had grown the most, of those read so far. */
typedef struct keel_growth {
    const char *name;
    double first, now, factor;
} keel_growth;

typedef struct keel_finding {
    keel_blame blame;
    keel_origin origin;
    keel_opcode opcode; /* its arithmetic, if it is element-wise; else KEEL_CODE_LOAD */
    bool in_f16;
    int input_count;
    keel_tensor_summary inputs[KEEL_REPORTED_INPUTS], output;
    bool bad_parameter, from_data; /* what its bad input is, if that is from outside */
    keel_growth growth;
} keel_finding;

typedef struct keel_inspector {
    keel_context *context;
    uint64_t id;
    KEEL_ARRAY(keel_finding) findings;
    keel_growth growth;
    int64_t suspect; /* the finding that has reached a check since the last one passed; or -1 */
    int64_t culprit; /* the suspect when a check failed; or -1 */
    int64_t step;
} keel_inspector;

/* Runs the launch on its device, and looks at what went in and came out. */
void keel_inspect_launch(keel_inspector *inspector, keel_device *device, const keel_launch *launch);

/* The same for an op that has already run. */
void keel_inspect_node(keel_inspector *inspector, const keel_node *node);

#endif
