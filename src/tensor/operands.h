/* The places of the operands of those kernels that have many, in the order of their rows in
 * kernels.h. */
#ifndef KEEL_TENSOR_OPERANDS_H
#define KEEL_TENSOR_OPERANDS_H

/* Cross-entropy's inputs, and its outputs. */
enum {
    LOSS_LOGITS,
    LOSS_TARGETS,
    LOSS_CLASS_WEIGHTS
};

enum {
    LOSS_LOSSES,
    LOSS_TARGET_WEIGHTS,
    LOSS_PAIRS,
    LOSS_OUTPUTS
};

enum {
    ROTATE_X,
    ROTATE_COSINES,
    ROTATE_SINES
};

enum {
    CRF_EMISSIONS,
    CRF_TRANSITIONS,
    CRF_STARTS,
    CRF_ENDS,
    CRF_PATHS,
    CRF_LENGTHS,
    CRF_UPSTREAM
};

/* A recurrent layer's inputs and outputs, and then those of its gradient. */
enum {
    RNN_WEIGHT,
    RNN_LENGTHS,
    RNN_PROJECTED,
    RNN_BIAS,
    RNN_STATE,
    RNN_CELL,
    RNN_INPUTS
};

enum {
    RNN_OUTPUT,
    RNN_LAST_STATE,
    RNN_LAST_CELL,
    RNN_GATES,
    RNN_STATES,
    RNN_CELLS,
    RNN_OUTPUTS
};

enum {
    RNN_SAVED_GATES = RNN_LENGTHS + 1,
    RNN_SAVED_STATES,
    RNN_SAVED_CELLS,
    RNN_OUTPUT_GRADIENT,
    RNN_LAST_STATE_GRADIENT,
    RNN_LAST_CELL_GRADIENT,
    RNN_BACKWARD_INPUTS
};

enum {
    RNN_PROJECTED_GRADIENT,
    RNN_SUMS_GRADIENT,
    RNN_STATE_GRADIENT,
    RNN_CELL_GRADIENT,
    RNN_BACKWARD_OUTPUTS
};

/* Attention's inputs, and the axes of the first three. */
enum {
    ATTENTION_QUERIES,
    ATTENTION_KEYS,
    ATTENTION_VALUES,
    ATTENTION_MASK,
    ATTENTION_RANDOM,
    ATTENTION_POSITIONS,
    ATTENTION_PLACES,
    ATTENTION_BIAS,
    ATTENTION_PAST_KEYS,
    ATTENTION_PAST_VALUES,
    ATTENTION_PAST_LENGTH,
    ATTENTION_RESULT_GRADIENT = ATTENTION_BIAS + 1,
    ATTENTION_BIAS_GRADIENT = ATTENTION_VALUES + 1 /* among the outputs */
};

enum {
    AXIS_BATCH,
    AXIS_TIME,
    AXIS_HEADS,
    AXIS_WIDTH
};

/* Adam's inputs, and its outputs. */
enum {
    ADAM_GRADIENT,
    ADAM_RATE,
    ADAM_FIRST_FACTOR,
    ADAM_SECOND_FACTOR,
    ADAM_SKIP
};

enum {
    ADAM_WEIGHT,
    ADAM_MEANS,
    ADAM_SQUARES,
    ADAM_STEPS
};

#endif
