/* The one table of ops. Every test of all ops runs from it. */
#ifndef KEEL_TESTS_SUPPORT_OP_CASES_H
#define KEEL_TESTS_SUPPORT_OP_CASES_H

#include "support/harness.h"

enum {
    MAX_CASE_INPUTS = 3
};

/* The arguments of one call. */
typedef struct op_sample {
    int count;
    keel_tensor *inputs[MAX_CASE_INPUTS];
    int axis_count; /* an op of one axis takes the first */
    int64_t axes[KEEL_MAX_RANK];
    bool keep;
} op_sample;

/* How the inputs' shapes relate. */
typedef enum op_form {
    ONE,        /* any shape */
    TWO,        /* that broadcast */
    TWO_EQUAL,  /* of one shape */
    CHOICE,     /* a bool and two others, that broadcast */
    AXES,       /* one, and some of its axes */
    FULL_AXES,  /* the same, with no size of 0 */
    AXIS,       /* one, and an axis that is not empty */
    ORDER,      /* one, and its axes in some order */
    JOINED,     /* two that differ on the axis */
    PICKED,     /* one, an index of its rank, and a source in the index's shape */
    LISTED,     /* one, a list of its slices, and a source for those */
    PRODUCT,    /* two stacks of matrices */
    LINEAR,     /* an input, a weight and a bias */
    NORMALIZED, /* an input, and two vectors for its last axis */
    CLASSIFIED, /* logits, targets and positive class weights */
    TABLE,      /* indices and a matrix */
    FILTERED,   /* images, filters of 3 x 3 and a bias */
    GROUPED     /* the same, in groups of 1, 2, 4, 8 or 16 channels */
} op_form;

typedef struct op_case {
    const char *name;
    op_form form;
    keel_tensor *(*unary)(keel_tensor *x);
    keel_tensor *(*binary)(keel_tensor *a, keel_tensor *b);
    keel_tensor *(*reduction)(keel_tensor *x, int axis_count, const int64_t *axes, bool keep);
    keel_tensor *(*along)(keel_tensor *x, int axis);
    keel_tensor *(*other)(const op_sample *sample);
    bool positive;            /* its float inputs must be */
    bool integers;            /* it takes integers too, and is exact on them */
    unsigned constant_inputs; /* a bit for each float input that gets no gradient */
} op_case;

extern const op_case op_cases[];
extern const int op_case_count;

keel_tensor *apply_case(const op_case *op, const op_sample *sample);

typedef struct sample_request {
    uint64_t seed;
    keel_dtype dtype;
    int64_t most_elements;
    bool strided; /* padded, permuted and broadcast layouts, or else row-major; the values are the
                     same */
    bool coarse;  /* values that every dtype holds exactly */
    double nudge; /* added to each float input, times its direction */
} sample_request;

/* Random arguments for an op. If `directions` is not NULL, it gets each input's direction. */
op_sample make_sample(keel_context *where, const op_case *op, sample_request request,
                      keel_tensor **directions);

#endif
