/* A launch: one kernel, with its operands, for a device to run. Shapes and dtypes have been
 * checked. An optional operand that is absent has no storage. */
#ifndef KEEL_TENSOR_LAUNCH_H
#define KEEL_TENSOR_LAUNCH_H

#include "tensor/program.h"
#include "tensor/view.h"

#include <keel/autograd.h>

/* Each comment lists inputs -> outputs. A "row" is the last axis of a contiguous float tensor. */
typedef enum keel_kernel {
    /* Runs the program. Every operand has the shape of the domain. */
    KEEL_KERNEL_MAP,
    /* The same, and folds the program's result into output 0, which is contiguous and has
     * size 1 on the reduced axes. */
    KEEL_KERNEL_REDUCE,
    /* a [..., m, k], b [..., k, n] -> the domain [..., m, n], with rows that are contiguous. If
     * there is a program, it gets the product and does the storing, and any other operands are its.
     */
    KEEL_KERNEL_MATMUL,
    /* b [k, n] -> its bytes in the layout that this device's matmul reads. */
    KEEL_KERNEL_PACK,
    /* x -> y, by rows. */
    KEEL_KERNEL_SOFTMAX,
    /* y, the gradient of y -> the gradient of x. */
    KEEL_KERNEL_SOFTMAX_GRADIENT,
    /* x -> rows y with mean 0 and variance 1, and each row's 1 / deviation. */
    KEEL_KERNEL_NORMALIZE,
    /* y, the gradient of y, 1 / deviation -> the gradient of x. */
    KEEL_KERNEL_NORMALIZE_GRADIENT,
    /* logits, i64 targets, optional class weights -> for each row its loss, its target's weight,
     * and the pair (maximum, log of the sum of exp(logit - maximum)). */
    KEEL_KERNEL_CROSS_ENTROPY,
    /* The same inputs, the pairs, the gradient of each loss -> the gradient of the logits. */
    KEEL_KERNEL_CROSS_ENTROPY_GRADIENT,
    /* x, i64 index -> the values, in the shape of the index. */
    KEEL_KERNEL_GATHER,
    /* source, i64 index of the same shape -> the total that they are added to, in place. The source
     * and the total are both f32, f64 or i64. */
    KEEL_KERNEL_SCATTER_ADD,
    /* x, i64 index of any shape -> nothing. It only checks the index as those two would. */
    KEEL_KERNEL_CHECK_INDICES,
    /* x -> its running sums, both f32, f64 or i64. */
    KEEL_KERNEL_CUMSUM,
    /* The next three take contiguous operands: a large and a small picture, each [batch, height,
     * width, channels]; a weight [small's channels, kernel height, kernel width, large's channels
     * / groups]; and an optional bias in the dtype of the sums. large, weight, bias -> small. */
    KEEL_KERNEL_CONVOLVE,
    /* small, weight, bias -> large. */
    KEEL_KERNEL_CONVOLVE_TRANSPOSED,
    /* large, small -> weight. */
    KEEL_KERNEL_CONVOLVE_WEIGHTS,
    /* large -> small, and for a maximum its position in the picture as an f32 or f64. */
    KEEL_KERNEL_POOL,
    /* the gradient of small, those positions -> the gradient of large. */
    KEEL_KERNEL_POOL_GRADIENT,
    /* a and b [rows, channels], an optional centre of a, a centre of b -> for each channel the sum
     * of a - centre, and of that times b - centre. */
    KEEL_KERNEL_CHANNEL_SUMS,
    /* The same, and each channel's unit -> the same sums, of differences that are multiplied by the
     * unit; an `a` with no centre stays as it is. Where the unit is 1, it does no work and gives 0.
     */
    KEEL_KERNEL_RESCALED_SUMS,
    /* Emissions [batch, time, tags], transitions, starts, ends, i64 tags and i64 lengths, all
     * contiguous -> each sequence's loss, by a slow method that holds for scores of any size. */
    KEEL_KERNEL_CRF,
    /* The same, and the gradient of each loss -> the gradients of the first four. */
    KEEL_KERNEL_CRF_GRADIENT,
    /* The weight [gates * hidden, hidden], optional i64 lengths, the projected inputs [batch, time,
     * gates * hidden], and an optional bias, state and cell -> the outputs, the last state and
     * cell, and for each step four gates and the state and cell before it. A GRU's cells are empty.
     * All but the weight are contiguous, and all but the first three have the dtype of the sums. */
    KEEL_KERNEL_RECURRENT,
    /* The weight, the lengths, those last three, and the optional gradients of the first three ->
     * the gradients of the projected inputs, of a GRU's recurrent sums, and of the first state and
     * cell. */
    KEEL_KERNEL_RECURRENT_GRADIENT,
    /* Queries, keys and values [batch, time, heads, width]; and optionally a contiguous mask, the
     * random state, and the past's keys, values and i64 length -> the contiguous result. */
    KEEL_KERNEL_ATTENTION,
    /* The first five of those, the gradient of the result -> the gradients of the first three,
     * contiguous and in the dtype of the sums. */
    KEEL_KERNEL_ATTENTION_GRADIENT,
    /* The next four take contiguous f32, f64 or i64. x -> by rows, the i64 positions of its first
     * values in order. */
    KEEL_KERNEL_SORT,
    /* sorted, values -> the i64 place of each value. */
    KEEL_KERNEL_SEARCH,
    /* set, values -> for each value, whether it is in the set. */
    KEEL_KERNEL_ISIN,
    /* set, rows -> for each row and each value of the set, whether it is in that row. */
    KEEL_KERNEL_MEMBERSHIP,
    /* -> the i64 values first, first + step, ... */
    KEEL_KERNEL_SEQUENCE,
    /* the i64 pair (seed, first stream) -> contiguous random values. */
    KEEL_KERNEL_RANDOM,
    /* gradient, f32 rate, two optional factors for the gradient, optional bool that skips the step
     * -> weight, both moments and the i64 step count, all contiguous and in place. The second
     * moment is kept as by KEEL_CODE_FOLLOW_SQUARE. */
    KEEL_KERNEL_ADAM,
    /* bool, i64 count of steps -> nothing. If the bool holds, the status becomes a divergence. */
    KEEL_KERNEL_RAISE,
    /* The user's function, on contiguous operands in host memory. */
    KEEL_KERNEL_HOST,
    /* The user's source, on contiguous operands on a GPU. */
    KEEL_KERNEL_OWN,
    /* Flat gradients, and in a step's last launch its f32 notes -> the same, in place; after the
     * last, summed over the ranks. No device runs it: graph/exchange.h does. */
    KEEL_KERNEL_EXCHANGE,
    KEEL_KERNEL_COUNT
} keel_kernel;

typedef enum keel_fold {
    KEEL_FOLD_SUM,
    KEEL_FOLD_MAX,
    KEEL_FOLD_MIN,
    KEEL_FOLD_ARGMAX,
    KEEL_FOLD_ARGMIN,
    KEEL_FOLD_NONFINITE /* the sum of 0 * x, which is NaN, and so true, unless all are finite */
} keel_fold;

typedef enum keel_distribution {
    KEEL_UNIFORM,   /* shift + scale * [0, 1) */
    KEEL_NORMAL,    /* shift + scale * N(0, 1) */
    KEEL_BERNOULLI, /* [0, 1) < scale */
    KEEL_INTEGERS   /* low + [0, range) */
} keel_distribution;

typedef struct keel_cross_entropy_settings {
    int64_t ignore_index;
    double smoothing;
} keel_cross_entropy_settings;

typedef struct keel_adam_settings {
    double beta1, beta2, epsilon;
    double coupled_decay, decoupled_decay;
} keel_adam_settings;

/* Each pair is for the height and the width. */
typedef struct keel_window {
    int64_t kernel[2], stride[2], padding[2], dilation[2];
} keel_window;

typedef struct keel_convolution_settings {
    keel_window window;
    int64_t groups;
    keel_dtype precision; /* as for a matmul */
} keel_convolution_settings;

typedef struct keel_pool_settings {
    keel_window window; /* unless it is adaptive */
    bool takes_maximum, adaptive;
} keel_pool_settings;

typedef struct keel_recurrent_settings {
    bool is_lstm, reverse;
    keel_dtype precision;
} keel_recurrent_settings;

typedef struct keel_attention_settings {
    bool causal;
    keel_dtype precision;
    double scale, dropout;
    uint64_t stream; /* as for a random fill */
} keel_attention_settings;

typedef union keel_attributes {
    struct {
        keel_fold fold;
        unsigned axes;  /* a bit for each reduced axis */
        double divisor; /* of a float sum, before it is rounded */
    } reduce;
    struct {
        keel_dtype precision; /* both operands are rounded to it; sums are f32 unless it is f64 */
        bool checks; /* with no program: output 1 is a bool for whether any sum is not finite */
        const struct keel_storage *packed; /* b from KEEL_KERNEL_PACK; or NULL */
    } matmul;
    bool logarithm; /* softmax */
    struct {
        double epsilon;
        bool about_zero; /* and not about the mean, as in RMS norm */
    } normalize;
    keel_cross_entropy_settings cross_entropy;
    int axis; /* gather, scatter, and their check */
    struct {
        int axis;
        bool reverse;
    } cumsum;
    struct {
        int64_t first, step;
    } sequence;
    struct {
        keel_distribution distribution;
        uint64_t stream; /* added to the first stream */
        double shift, scale;
        int64_t low;
        uint64_t range;
    } random;
    keel_convolution_settings convolution;
    keel_pool_settings pool;
    keel_recurrent_settings recurrent;
    keel_attention_settings attention;
    bool descending; /* sort */
    bool right;      /* search */
    keel_adam_settings adam;
    struct {
        keel_host_kernel function;
        void *user;
    } host;
    const char *source; /* interned */
    struct {
        int64_t ready, notes; /* the gradients that are complete; how many notes there will be */
        uint64_t layout;      /* a hash, which all ranks must share */
    } exchange;
} keel_attributes;

/* Bytes of the attributes, with no padding among them. */
typedef struct keel_attribute_field {
    uint8_t offset, size;
} keel_attribute_field;

typedef struct keel_kernel_info {
    const char *name;
    keel_attribute_field fields[7]; /* all the attributes that an op sets, up to one of size 0 */
    bool can_fail;                  /* on bad data, it sets the device's status */
    bool shapes_plan;               /* the passes of capture look at its attributes */
} keel_kernel_info;

extern const keel_kernel_info keel_kernel_table[KEEL_KERNEL_COUNT];

bool keel_attributes_equal(keel_kernel kernel, const keel_attributes *a, const keel_attributes *b);

typedef enum keel_pass {
    KEEL_PASS_FORWARD,
    KEEL_PASS_BACKWARD,
    KEEL_PASS_UPDATE
} keel_pass;

/* Whom a launch works for. The strings live as long as the context. */
typedef struct keel_origin {
    const char *op;     /* in a backward pass, the op whose gradient this is part of */
    const char *module; /* the module's path, or "" */
    keel_pass pass;
    const char *range; /* of a traced launch, as in keel_ranges; or NULL */
} keel_origin;

typedef struct keel_launch {
    keel_kernel kernel;
    int input_count, output_count;
    keel_view *inputs, *outputs;
    keel_shape domain; /* what the program runs over */
    keel_program program;
    keel_attributes attributes;
    keel_origin origin;
} keel_launch;

/* A launch that copies between views of one shape and dtype. It points to all three arguments. */
keel_launch keel_copy_launch(keel_view *destination, keel_view *source,
                             keel_instruction program[2]);

/* What the kernel rounds the operands of its products to; KEEL_F32 if it has none. */
keel_dtype keel_launch_precision(const keel_launch *launch);

/* NULL for one that is no arithmetic. */
const char *keel_opcode_name(keel_opcode opcode);

/* The kernel's name, or for an element-wise op that of its arithmetic. */
const char *keel_launch_name(const keel_launch *launch);

typedef struct keel_place_text {
    char text[256];
} keel_place_text;

/* What follows an op's name in a message, as in ` in module "0", in the backward pass`. */
keel_place_text keel_describe_place(const keel_origin *origin);
#define KEEL_PLACE(origin) (keel_describe_place(origin).text)

#endif
