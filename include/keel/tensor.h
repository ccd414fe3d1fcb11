/* Tensors: their layout, their lifetime, and the ways that data gets in and out. */
#ifndef KEEL_TENSOR_H
#define KEEL_TENSOR_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

/* A new tensor with a copy of row-major `data`, whose elements have the given dtype. */
KEEL_API keel_tensor *keel_from_data(keel_context *context, const void *data, keel_dtype dtype,
                                     int rank, const int64_t *shape);

/* A CPU tensor over the caller's buffer, with no copy. `strides` counts elements and may not be
 * negative; NULL means row-major. `data` must be aligned to its element size, and stay valid until
 * keel calls `release`, which may be NULL. That happens exactly once: when the last tensor over the
 * buffer goes, or before this call returns if it fails. keel writes to the buffer only when it is
 * the target of keel_assign or is a parameter. keel cannot see the caller's own writes, so make
 * none between a forward pass and its backward pass. */
KEEL_API keel_tensor *keel_wrap(keel_context *context, void *data, keel_dtype dtype, int rank,
                                const int64_t *shape, const int64_t *strides,
                                keel_release_function release, void *user);

/* Keeps a tensor alive past its scope, until a matching keel_drop or the end of the context. */
KEEL_API keel_tensor *keel_retain(keel_tensor *tensor);
KEEL_API void keel_drop(keel_tensor *tensor);

/* What a tensor is. keel_rank counts its axes and keel_numel its elements; contiguous means
 * row-major with no gaps. None of them waits for the device. */
KEEL_API keel_context *keel_tensor_context(const keel_tensor *tensor);
KEEL_API const char *keel_tensor_device(const keel_tensor *tensor);
KEEL_API keel_dtype keel_tensor_dtype(const keel_tensor *tensor);
KEEL_API int keel_rank(const keel_tensor *tensor);
KEEL_API int64_t keel_numel(const keel_tensor *tensor);
KEEL_API bool keel_is_contiguous(const keel_tensor *tensor);

/* The size of one axis. Here and in every op, a negative axis counts from the end. */
KEEL_API int64_t keel_size(const keel_tensor *tensor, int axis);

/* keel_rank sizes, or strides in elements. The array lives as long as the tensor. */
KEEL_API const int64_t *keel_sizes(const keel_tensor *tensor);
KEEL_API const int64_t *keel_strides(const keel_tensor *tensor);

/* Waits for the device, and copies the values in row-major order, converted to `dtype`. `count`
 * is the room in `destination` in elements, and must equal keel_numel. */
KEEL_API bool keel_read(keel_tensor *tensor, void *destination, keel_dtype dtype, int64_t count);

/* The value of a tensor of one element; NaN on failure. */
KEEL_API double keel_item(keel_tensor *tensor);

/* The address of a CPU tensor's first element, to be read by keel_strides. It lasts as long as the
 * tensor, but that of a parameter or buffer only until keel_module_cast or keel_module_to_device.
 */
KEEL_API const void *keel_data(keel_tensor *tensor);

/* Overwrites `target` with `value`, which is broadcast and converted to fit. This is the only
 * mutation: every view of the same memory sees it, no gradient flows through it, and a backward
 * pass that needs the old values fails. The target is a leaf or a view of one: it cannot be a
 * result that a gradient flows through, or a broadcast. The two may overlap. */
KEEL_API void keel_assign(keel_tensor *target, keel_tensor *value);

KEEL_END_DECLARATIONS

#endif
