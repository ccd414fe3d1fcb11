/* The inside of a CUDA device. */
#ifndef KEEL_DEVICES_CUDA_DRIVER_H
#define KEEL_DEVICES_CUDA_DRIVER_H

#include "devices/cuda/api.h"
#include "devices/gpu/gpu.h"

#include <string.h>

typedef struct keel_cuda_device {
    keel_gpu gpu;
    keel_cuda calls;
    keel_nvrtc nvrtc;
    keel_cublas blas;
    CUdevice device;
    CUcontext context;
    CUstream streams[KEEL_GPU_BRANCHES]; /* all but the first only serve to make graphs */
    CUevent turns[KEEL_GPU_TURNS];
    cublasHandle_t handle;
    CUdeviceptr workspace; /* with a part for each branch */
    int blas_branch;       /* whose stream and workspace the handle has */
    int capability;

    keel_nccl nccl;
    ncclComm_t group;
    CUstream sums; /* runs beside the stream of the kernels */
    CUevent event;
} keel_cuda_device;

bool keel_cuda_check(keel_gpu *gpu, const char *call, CUresult code);

/* These need a keel_gpu *gpu. */
#define SELF ((keel_cuda_device *)gpu)
#define STREAM (SELF->streams[gpu->branch])
#define CALL(name, ...) KEEL_CHECKED(keel_cuda_check, gpu, SELF->calls, name, __VA_ARGS__)

/* The current context belongs to the thread, and a keel context may move between threads. */
static inline bool keel_cuda_enter(keel_gpu *gpu) {
    return CALL(cuCtxSetCurrent, SELF->context);
}

static inline void *keel_cuda_pointer(CUdeviceptr address) {
    void *pointer;
    memcpy(&pointer, &address, sizeof pointer);
    return pointer;
}

/* nccl.c. The second is for the closing of the device. */
extern const keel_device_group keel_nccl_group;
void keel_nccl_close(keel_gpu *gpu);

#endif
