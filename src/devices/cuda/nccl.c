/* Sums among the ranks' GPUs, by NCCL. */
#include "devices/cuda/driver.h"

_Static_assert(sizeof(ncclUniqueId) == KEEL_GROUP_ID_BYTES, "the id is sent whole");

static bool check(keel_gpu *gpu, const char *call, ncclResult_t code) {
    return code == ncclSuccess ||
           keel_gpu_fail(gpu, call, SELF->nccl.ncclGetErrorString(code),
                         "NCCL_DEBUG=WARN says more. With KEEL_NCCL=0, gradients go through host "
                         "memory, and ranks may share a GPU.");
}

#define NCCL(name, ...) KEEL_CHECKED(check, gpu, SELF->nccl, name, __VA_ARGS__)

static void prepare(keel_device *device, void *id) {
    keel_gpu *gpu = (keel_gpu *)device;
    keel_error cause = {0};
    if (!keel_load_nccl(&cause, "libnccl.so.2", &SELF->nccl))
        keel_error_set(&gpu->status, KEEL_ERROR_DEVICE,
                       "%s: several ranks need NCCL: %s. With KEEL_NCCL=0, gradients go through "
                       "host memory.",
                       gpu->name, cause.message);
    else if (keel_cuda_enter(gpu) &&
             (SELF->sums || CALL(cuStreamCreate, &SELF->sums, CU_STREAM_NON_BLOCKING)) &&
             (SELF->event || CALL(cuEventCreate, &SELF->event, CU_EVENT_DISABLE_TIMING)) && id)
        NCCL(ncclGetUniqueId, id);
}

/* NCCL takes the GPU of the thread's current context. */
static void join(keel_device *device, const void *id, int rank, int ranks) {
    keel_gpu *gpu = (keel_gpu *)device;
    ncclUniqueId whole;
    memcpy(&whole, id, sizeof whole);
    keel_cuda_enter(gpu);
    if (!NCCL(ncclCommInitRank, &SELF->group, ranks, whole, rank))
        SELF->group = NULL;
}

/* A wait takes the event as it is at the call, so one event serves every time. */
static void order(keel_gpu *gpu, CUstream first, CUstream second) {
    if (keel_cuda_enter(gpu) && CALL(cuEventRecord, SELF->event, first))
        CALL(cuStreamWaitEvent, second, SELF->event, 0);
}

static void start_sum(keel_device *device, keel_buffer *buffer, size_t offset, int64_t count,
                      keel_dtype dtype) {
    keel_gpu *gpu = (keel_gpu *)device;
    void *values = keel_cuda_pointer(buffer->handle + offset);
    order(gpu, STREAM, SELF->sums);
    NCCL(ncclAllReduce, values, values, (size_t)count,
         dtype == KEEL_F32   ? ncclFloat32
         : dtype == KEEL_F64 ? ncclFloat64
                             : ncclBfloat16,
         ncclSum, SELF->group, SELF->sums);
}

static void await(keel_device *device) {
    keel_gpu *gpu = (keel_gpu *)device;
    order(gpu, SELF->sums, STREAM);
}

/* ncclCommDestroy would wait for sums that can no longer end. */
static void leave(keel_device *device) {
    keel_gpu *gpu = (keel_gpu *)device;
    if (SELF->group && keel_cuda_enter(gpu) && NCCL(ncclCommAbort, SELF->group))
        CALL(cuStreamSynchronize, SELF->sums);
    SELF->group = NULL;
}

const keel_device_group keel_nccl_group = {prepare, join, start_sum, await, leave};

void keel_nccl_close(keel_gpu *gpu) {
    leave(&gpu->device);
    if (SELF->event)
        CALL(cuEventDestroy_v2, SELF->event);
    if (SELF->sums)
        CALL(cuStreamDestroy_v2, SELF->sums);
}
