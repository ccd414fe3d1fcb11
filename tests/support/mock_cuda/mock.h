/* A stand-in for NVIDIA's driver, NVRTC, cuBLAS and NCCL, so that keel's CUDA driver runs with no
 * GPU. Kernels run on OpenCL, in memory that it shares with the host. It refuses what NVIDIA's
 * manuals forbid, such as a call with no current context, or allocating while a stream is captured.
 */
#ifndef KEEL_TESTS_SUPPORT_MOCK_CUDA_MOCK_H
#define KEEL_TESTS_SUPPORT_MOCK_CUDA_MOCK_H

#include "devices/cuda/api.h"

#define DECLARE(result, name, ...) result name(__VA_ARGS__);
KEEL_CUDA_API(KEEL_BIND_NOTHING, KEEL_BIND_NOTHING, DECLARE)
KEEL_NVRTC_API(KEEL_BIND_NOTHING, KEEL_BIND_NOTHING, DECLARE)
KEEL_CUBLAS_API(KEEL_BIND_NOTHING, KEEL_BIND_NOTHING, DECLARE)
KEEL_NCCL_API(KEEL_BIND_NOTHING, KEEL_BIND_NOTHING, DECLARE)

/* Runs `work` on a copy of the `size` bytes at `argument`: now, or if the stream is being captured,
 * whenever its graph is launched. */
CUresult mock_enqueue(CUstream handle, void (*work)(const void *argument), const void *argument,
                      size_t size);

/* Whether the thread has a context, and with `outside_capture`, captures no stream. */
bool mock_may_call(bool outside_capture);
bool mock_is_capturing(void);

#define REQUIRE(outside_capture)                                                                   \
    if (!mock_may_call(outside_capture))                                                           \
    return MOCK_INVALID_CONTEXT

CUdevice mock_current_device(void);
void mock_run_sums(CUstream stream);

/* OpenCL's side. */
bool mock_start_device(void);
void *mock_allocate(size_t bytes);
void mock_release(void *block);

enum {
    MOCK_INVALID_VALUE = 1,
    MOCK_INVALID_CONTEXT = 201,
    MOCK_NO_DEVICE = 100
};

#endif
