/* Moving between devices, and kernels of your own for a GPU.
 *
 * A device's name is "cpu", "cuda[:N]" or "opencl[:N]". A context has the CPU and at most one GPU,
 * which is opened when it is first named. The tensors of one op must be on one device. */
#ifndef KEEL_DEVICE_H
#define KEEL_DEVICE_H

#include <keel/module.h>

KEEL_BEGIN_DECLARATIONS

/* Chooses where new tensors, layers and a loader's batches go, and returns the earlier choice for
 * the caller to restore. Restoring works while an error stands. */
KEEL_API const char *keel_set_default_device(keel_context *context, const char *device);

/* A copy on that device, through which gradients flow back; or `x` if it is there already. NULL
 * means the default device. A captured step cannot move a tensor. */
KEEL_API keel_tensor *keel_to_device(keel_tensor *x, const char *device);

/* Moves every parameter and buffer. Call it before making an optimizer. */
KEEL_API void keel_module_to_device(keel_module *module, const char *device);

/* That of its first parameter; or if it has none, the default. */
KEEL_API const char *keel_module_device(keel_module *module);

/* Compiles `body` for the GPU that the 1 to 16 inputs are on, runs it, and returns its output,
 * which has no gradient of its own. The body sees row-major input0, input1, ... and output, and
 * their sizes as input0_count and so on. With these macros one text serves CUDA and OpenCL:
 *
 *     EACH(i, output_count) STORE(output, i, 2 * LOAD(input0, i));
 *
 * docs/devices.md has the rest. A body that does not compile gives an error with the log. */
KEEL_API keel_tensor *keel_run_device_kernel(const char *name, const char *body, int count,
                                             keel_tensor *const *inputs, keel_dtype dtype, int rank,
                                             const int64_t *shape);

/* The source of each kernel that the context's GPU has run, numbered from 0 in the order of first
 * use; NULL past the last. It lasts as long as the context. */
KEEL_API const char *keel_kernel_source(keel_context *context, int64_t number);

KEEL_END_DECLARATIONS

#endif
