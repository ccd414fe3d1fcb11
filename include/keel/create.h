/* New tensors on the default device, random fills, copies and casts. */
#ifndef KEEL_CREATE_H
#define KEEL_CREATE_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

/* Row-major, with one value throughout, which is clamped to an integer dtype's range. `rank` and
 * `shape` are what KEEL_SHAPE(2, 3) spells. */
KEEL_API keel_tensor *keel_zeros(keel_context *context, keel_dtype dtype, int rank,
                                 const int64_t *shape);
KEEL_API keel_tensor *keel_ones(keel_context *context, keel_dtype dtype, int rank,
                                const int64_t *shape);
KEEL_API keel_tensor *keel_full(keel_context *context, double value, keel_dtype dtype, int rank,
                                const int64_t *shape);

/* The same, with the shape, dtype and device of `like`. */
KEEL_API keel_tensor *keel_zeros_like(keel_tensor *like);
KEEL_API keel_tensor *keel_ones_like(keel_tensor *like);
KEEL_API keel_tensor *keel_full_like(keel_tensor *like, double value);

/* A C number as a read-only tensor of shape []. In an element-wise op it keeps its full precision
 * and never widens the other operand: a bf16 tensor times keel_scalar is bf16.
 *
 * Next to i64 or i32, a whole keel_scalar gives an exact i64, and any other gives f32. Next to u8
 * or bool it gives f32, or i64 where a whole result could pass 2^24. keel_integer keeps an integer
 * tensor's dtype if it fits that, and else gives i64. */
KEEL_API keel_tensor *keel_scalar(keel_context *context, double value);
KEEL_API keel_tensor *keel_integer(keel_context *context, int64_t value);

/* start, start + step, ... up to but without stop. */
KEEL_API keel_tensor *keel_arange(keel_context *context, int64_t start, int64_t stop, int64_t step,
                                  keel_dtype dtype);

/* `count` evenly spaced values from first to last, both included. */
KEEL_API keel_tensor *keel_linspace(keel_context *context, double first, double last, int64_t count,
                                    keel_dtype dtype);

/* The identity matrix. */
KEEL_API keel_tensor *keel_eye(keel_context *context, int64_t size, keel_dtype dtype);

/* Random fills. The values depend on the seed and on how many fills came before, never on the
 * thread count. Ranges include `low`; they exclude `high`, though rounding to the dtype can reach
 * it in keel_uniform. */
KEEL_API keel_tensor *keel_uniform(keel_context *context, double low, double high, keel_dtype dtype,
                                   int rank, const int64_t *shape);
KEEL_API keel_tensor *keel_normal(keel_context *context, double mean, double deviation,
                                  keel_dtype dtype, int rank, const int64_t *shape);
KEEL_API keel_tensor *keel_randint(keel_context *context, int64_t low, int64_t high, int rank,
                                   const int64_t *shape);

/* bool values that are true with the given probability. */
KEEL_API keel_tensor *keel_bernoulli(keel_context *context, double probability, int rank,
                                     const int64_t *shape);

/* `x` in another dtype, or `x` itself if it has that dtype. Floats round to nearest even. To an
 * integer they round toward zero, NaN gives 0, the range of i64 clamps, and narrower ones wrap. */
KEEL_API keel_tensor *keel_cast(keel_tensor *x, keel_dtype dtype);

/* The dtype that keel_dtype_name calls `name`, such as "bf16". It is an error if there is none. */
KEEL_API keel_dtype keel_find_dtype(keel_context *context, const char *name);

/* A row-major copy. keel_contiguous returns `x` itself if it is row-major already. */
KEEL_API keel_tensor *keel_clone(keel_tensor *x);
KEEL_API keel_tensor *keel_contiguous(keel_tensor *x);

KEEL_END_DECLARATIONS

#endif
