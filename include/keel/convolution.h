/* Convolution, pooling, resizing, and batch and group norm.
 *
 * Channels come last: an input is [batch, length, channels] or [batch, height, width, channels].
 * Weights have PyTorch's layout, so they carry over. Before a linear layer whose weights come from
 * PyTorch, permute the channels to axis 1 and then flatten. */
#ifndef KEEL_CONVOLUTION_H
#define KEEL_CONVOLUTION_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

/* Each pair is for the height and the width, so set both. In one dimension, the first is used.
 *
 * A call refuses what does not apply to it: `output_padding` unless it is transposed, and `groups`
 * if it pools. One that takes tensors also refuses a `kernel` that is not its weight's, and a bias
 * if `bias` is 0. */
typedef struct keel_window_options {
    uint32_t size, marker;     /* set by the init function */
    int64_t kernel[2];         /* where not 0, in place of the call's size; default 0 */
    int64_t stride[2];         /* the default, 0, is 1 for convolution and the kernel for pooling */
    int64_t padding[2];        /* on both sides; default 0 */
    int64_t dilation[2];       /* default 1 */
    int64_t output_padding[2]; /* of a transposed convolution; default 0 */
    int64_t groups;            /* of a convolution; default 1 */
    int64_t bias;              /* whether a module has one; default 1 */
} keel_window_options;

KEEL_API void keel_window_options_init(keel_window_options *options, size_t size);

/* `weight` is [outputs, inputs / groups, kernel...], or for the transposed convolution
 * [inputs, outputs / groups, kernel...]. `bias` is [outputs], or NULL. */
KEEL_API keel_tensor *keel_apply_conv(keel_tensor *x, keel_tensor *weight, keel_tensor *bias,
                                      const keel_window_options *options);
KEEL_API keel_tensor *keel_apply_conv_transpose(keel_tensor *x, keel_tensor *weight,
                                                keel_tensor *bias,
                                                const keel_window_options *options);

/* The same as modules, with "weight" and "bias". */
KEEL_API keel_module *keel_conv1d(keel_context *context, int64_t inputs, int64_t outputs,
                                  int64_t kernel, const keel_window_options *options);
KEEL_API keel_module *keel_conv2d(keel_context *context, int64_t inputs, int64_t outputs,
                                  int64_t kernel, const keel_window_options *options);
KEEL_API keel_module *keel_conv_transpose1d(keel_context *context, int64_t inputs, int64_t outputs,
                                            int64_t kernel, const keel_window_options *options);
KEEL_API keel_module *keel_conv_transpose2d(keel_context *context, int64_t inputs, int64_t outputs,
                                            int64_t kernel, const keel_window_options *options);

/* Pooling in one or two dimensions, over inputs of fewer than 2^24 positions. Padding may be up to
 * half the kernel; it never wins a maximum, and counts as zeros in an average. NaN comes through.
 * `indices`, which may be NULL, gets each maximum's position, row * width + column, as i64. */
KEEL_API keel_tensor *keel_apply_max_pool(keel_tensor *x, int64_t kernel,
                                          const keel_window_options *options,
                                          keel_tensor **indices);
KEEL_API keel_tensor *keel_apply_avg_pool(keel_tensor *x, int64_t kernel,
                                          const keel_window_options *options);
KEEL_API keel_module *keel_max_pool(keel_context *context, int64_t kernel,
                                    const keel_window_options *options);
KEEL_API keel_module *keel_avg_pool(keel_context *context, int64_t kernel,
                                    const keel_window_options *options);

/* Pools to the given sizes, one for each dimension: KEEL_SHAPE(1, 1) pools a whole image. */
KEEL_API keel_tensor *keel_apply_adaptive_avg_pool(keel_tensor *x, int count, const int64_t *sizes);
KEEL_API keel_tensor *keel_apply_adaptive_max_pool(keel_tensor *x, int count, const int64_t *sizes);

typedef enum keel_interpolation {
    KEEL_BILINEAR = 0,
    KEEL_BICUBIC = 1
} keel_interpolation;

typedef struct keel_interpolate_options {
    uint32_t size, marker; /* set by the init function */
    int64_t mode;          /* a keel_interpolation; default bilinear */
    /* Nonzero for the centres of the corner pixels to stay in place, and not their outer edges;
     * default 0. */
    int64_t align_corners;
    /* Nonzero to widen the filter when shrinking, as Pillow does; default 0. It also makes the
     * cubic's parameter -0.5 in place of -0.75. */
    int64_t antialias;
} keel_interpolate_options;

KEEL_API void keel_interpolate_options_init(keel_interpolate_options *options, size_t size);

/* Resizes floats to the given sizes, one for each dimension, as torch.nn.functional.interpolate
 * does with `size`. */
KEEL_API keel_tensor *keel_interpolate(keel_tensor *x, int count, const int64_t *sizes,
                                       const keel_interpolate_options *options);

/* Normalises each channel of [..., channels] over all the other axes, with "weight", "bias",
 * "running_mean", "running_var" and "num_batches_tracked". PyTorch's epsilon is 1e-5, and its
 * momentum 0.1. A batch with one value a channel is treated as in evaluate mode, and statistics
 * that are not finite are not kept. A variance too large for its dtype is kept as minus its root.
 */
KEEL_API keel_module *keel_batch_norm(keel_context *context, int64_t channels, double epsilon,
                                      double momentum);

/* For a model that has finished training. Wherever a batch norm follows a convolution in a
 * keel_sequential of the tree, a new convolution with a bias does the work of both, by the running
 * statistics, and the norm's place passes its input on. The model's state then lacks the norm, so
 * save it first if it is to be loaded as it was built. The old layers belong to the context
 * again, as after keel_replace_module. Returns how many were folded. */
KEEL_API int64_t keel_fold_batch_norms(keel_module *module);

/* Normalises each group of channels of [batch, ..., channels], row by row. The function accepts
 * NULL for either tensor. */
KEEL_API keel_module *keel_group_norm(keel_context *context, int64_t groups, int64_t channels,
                                      double epsilon);
KEEL_API keel_tensor *keel_apply_group_norm(keel_tensor *x, int64_t groups, keel_tensor *weight,
                                            keel_tensor *bias, double epsilon);

KEEL_END_DECLARATIONS

#endif
