/* The driver for CUDA: the device's primary context, which it shares with any other user in the
 * process, and a stream of its own. */
#include "base/number.h"
#include "devices/cuda/driver.h"
#include "devices/cuda/nvrtc.h"
#include "devices/registry.h"

#include <stdlib.h>

#define LIBRARY "libcuda.so.1"

bool keel_cuda_check(keel_gpu *gpu, const char *call, CUresult code) {
    if (code == CUDA_SUCCESS)
        return true;
    const char *words = NULL;
    char message[256];
    SELF->calls.cuGetErrorString(code, &words);
    keel_format(message, sizeof message, "%s (%d)", words ? words : "error", code);
    return keel_gpu_fail(gpu, call, message, NULL);
}

static bool check_blas(keel_gpu *gpu, const char *call, cublasStatus_t code) {
    return code == CUBLAS_STATUS_SUCCESS ||
           keel_gpu_fail(gpu, call, SELF->blas.cublasGetStatusString(code), NULL);
}

#define BLAS(name, ...) KEEL_CHECKED(check_blas, gpu, SELF->blas, name, __VA_ARGS__)

static keel_gpu_handle allocate(keel_gpu *gpu, size_t bytes) {
    CUdeviceptr address = 0;
    CUresult code =
        keel_cuda_enter(gpu) ? SELF->calls.cuMemAlloc_v2(&address, bytes) : CUDA_SUCCESS;
    return code != CUDA_ERROR_OUT_OF_MEMORY && keel_cuda_check(gpu, "cuMemAlloc_v2", code) ? address
                                                                                           : 0;
}

static void release(keel_gpu *gpu, keel_gpu_handle handle) {
    if (keel_cuda_enter(gpu))
        CALL(cuMemFree_v2, handle);
}

static bool finish(keel_gpu *gpu) {
    return keel_cuda_enter(gpu) && CALL(cuStreamSynchronize, STREAM);
}

static bool write_bytes(keel_gpu *gpu, keel_gpu_handle handle, size_t offset, const void *source,
                        size_t bytes) {
    return keel_cuda_enter(gpu) &&
           CALL(cuMemcpyHtoDAsync_v2, handle + offset, source, bytes, STREAM);
}

static bool read_bytes(keel_gpu *gpu, keel_gpu_handle handle, size_t offset, void *destination,
                       size_t bytes) {
    return keel_cuda_enter(gpu) &&
           CALL(cuMemcpyDtoHAsync_v2, destination, handle + offset, bytes, STREAM) && finish(gpu);
}

static bool copy(keel_gpu *gpu, keel_gpu_handle to, size_t to_offset, keel_gpu_handle from,
                 size_t from_offset, size_t bytes) {
    return keel_cuda_enter(gpu) &&
           CALL(cuMemcpyDtoDAsync_v2, to + to_offset, from + from_offset, bytes, STREAM);
}

/* The driver reads an ELF file in place, so it gets an aligned copy. */
static void *load_image(keel_gpu *gpu, keel_span binary, bool may_be_refused) {
    void *image = keel_allocate(gpu->memory, binary.length);
    CUmodule module = NULL;
    CUfunction function = NULL;
    if (image && keel_cuda_enter(gpu)) {
        CUresult code =
            SELF->calls.cuModuleLoadData(&module, memcpy(image, binary.text, binary.length));
        if ((code == CUDA_SUCCESS || !may_be_refused) &&
            keel_cuda_check(gpu, "cuModuleLoadData", code) &&
            !CALL(cuModuleGetFunction, &function, module, gpu->dispatch.name))
            CALL(cuModuleUnload, module);
    }
    keel_free(gpu->memory, image);
    return function;
}

static void *load(keel_gpu *gpu, keel_span binary) {
    return load_image(gpu, binary, true);
}

static void *compile(keel_gpu *gpu, const char *source, keel_text *binary) {
    int64_t start = binary->count;
    keel_text log = {0};
    nvrtcResult code;
    const char *failed = keel_nvrtc_compile(&SELF->nvrtc, gpu->memory, source, SELF->capability,
                                            NULL, binary, &log, &code);
    if (failed)
        keel_gpu_fail(gpu, failed, SELF->nvrtc.nvrtcGetErrorString(code),
                      log.count > 0 ? log.items : NULL);
    keel_free(gpu->memory, log.items);
    return failed || binary->count == start
               ? NULL
               : load_image(gpu,
                            (keel_span){binary->items + start, (size_t)(binary->count - start)},
                            false);
}

static void unload(keel_gpu *gpu, void *kernel) {
    CUmodule module;
    if (keel_cuda_enter(gpu) && CALL(cuFuncGetModule, &module, kernel))
        CALL(cuModuleUnload, module);
}

static bool launch(keel_gpu *gpu, void *kernel, int64_t groups, int count, void **values,
                   const size_t *sizes) {
    return keel_cuda_enter(gpu) &&
           CALL(cuLaunchKernel, kernel, (unsigned)keel_smaller(groups, UINT32_MAX), 1, 1,
                (unsigned)gpu->group_size, 1, 1, 0, STREAM, values, NULL);
}

static cudaDataType type_of(keel_dtype dtype) {
    return dtype == KEEL_F32   ? CUDA_R_32F
           : dtype == KEEL_F64 ? CUDA_R_64F
           : dtype == KEEL_F16 ? CUDA_R_16F
                               : CUDA_R_16BF;
}

#define OPERATION(matrix) ((matrix).transposed ? CUBLAS_OP_T : CUBLAS_OP_N)
#define MATRIX(matrix)                                                                             \
    keel_cuda_pointer((matrix).handle +                                                            \
                      (uint64_t)((matrix).offset * keel_element_bytes((matrix).dtype))),           \
        type_of((matrix).dtype), (int)(matrix).row_stride
#define BATCH(matrix) MATRIX(matrix), (matrix).batch_stride

/* What NVIDIA advises for cuBLAS, from Hopper on and before. */
static size_t workspace_bytes(const keel_gpu *gpu) {
    return ((const keel_cuda_device *)gpu)->capability >= 90 ? 32 << 20 : 4 << 20;
}

/* With a workspace of its own, cuBLAS allocates nothing while a graph is captured. Setting the
 * stream drops the workspace, so that comes first. */
static bool move_blas_to_branch(keel_gpu *gpu) {
    size_t bytes = workspace_bytes(gpu);
    SELF->blas_branch = gpu->branch;
    return BLAS(cublasSetStream_v2, SELF->handle, STREAM) &&
           BLAS(cublasSetWorkspace_v2, SELF->handle,
                keel_cuda_pointer(SELF->workspace + (size_t)gpu->branch * bytes), bytes);
}

/* cuBLAS reads by columns, so it sees each matrix transposed, and is asked for the transpose b a.
 * It takes the tensor cores for half precision by itself. */
static bool multiply(keel_gpu *gpu, const keel_gpu_product *product) {
    const float floats[] = {1, product->accumulates};
    const double doubles[] = {1, product->accumulates};
    bool is_double = product->c.dtype == KEEL_F64;
    const void *alpha = is_double ? (const void *)&doubles[0] : &floats[0],
               *beta = is_double ? (const void *)&doubles[1] : &floats[1];
    cublasComputeType_t sums = is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
    int m = (int)product->m, n = (int)product->n, k = (int)product->k;
    if (!keel_cuda_enter(gpu) || (SELF->blas_branch != gpu->branch && !move_blas_to_branch(gpu)))
        return false;
    if (product->batch == 1)
        return BLAS(cublasGemmEx, SELF->handle, OPERATION(product->b), OPERATION(product->a), n, m,
                    k, alpha, MATRIX(product->b), MATRIX(product->a), beta, MATRIX(product->c),
                    sums, CUBLAS_GEMM_DEFAULT);
    return BLAS(cublasGemmStridedBatchedEx, SELF->handle, OPERATION(product->b),
                OPERATION(product->a), n, m, k, alpha, BATCH(product->b), BATCH(product->a), beta,
                BATCH(product->c), (int)product->batch, sums, CUBLAS_GEMM_DEFAULT);
}

static void *mark(keel_gpu *gpu) {
    CUevent event = NULL;
    if (keel_cuda_enter(gpu) && CALL(cuEventCreate, &event, 0))
        CALL(cuEventRecord, event, STREAM);
    return event;
}

static double seconds_between(keel_gpu *gpu, void *earlier, void *later) {
    float ms = 0;
    CALL(cuEventElapsedTime, &ms, earlier, later);
    return ms / 1e3;
}

static void free_mark(keel_gpu *gpu, void *event) {
    CALL(cuEventDestroy_v2, event);
}

/* In this mode, other threads may go on allocating. */
static bool begin_graph(keel_gpu *gpu) {
    return keel_cuda_enter(gpu) &&
           CALL(cuStreamBeginCapture_v2, STREAM, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
}

static void *end_graph(keel_gpu *gpu) {
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    if (CALL(cuStreamEndCapture, STREAM, &graph) && keel_gpu_sound(gpu))
        CALL(cuGraphInstantiateWithFlags, &executable, graph, 0);
    if (graph)
        CALL(cuGraphDestroy, graph);
    return executable;
}

static void end_turn(keel_gpu *gpu, int number) {
    CALL(cuEventRecord, SELF->turns[number], STREAM);
}

static void await_turn(keel_gpu *gpu, int number) {
    CALL(cuStreamWaitEvent, STREAM, SELF->turns[number], 0);
}

static bool run_graph(keel_gpu *gpu, void *graph) {
    return keel_cuda_enter(gpu) && CALL(cuGraphLaunch, graph, STREAM);
}

static void free_graph(keel_gpu *gpu, void *graph) {
    if (keel_cuda_enter(gpu))
        CALL(cuGraphExecDestroy, graph);
}

static void close_cuda(keel_gpu *gpu) {
    if (!SELF->context)
        return;
    keel_cuda_enter(gpu);
    keel_nccl_close(gpu);
    if (SELF->handle)
        BLAS(cublasDestroy_v2, SELF->handle);
    if (SELF->workspace)
        CALL(cuMemFree_v2, SELF->workspace);
    if (gpu->staging)
        CALL(cuMemFreeHost, gpu->staging);
    for (int i = 0; i < KEEL_GPU_TURNS && SELF->turns[i]; i++)
        CALL(cuEventDestroy_v2, SELF->turns[i]);
    for (int i = 0; i < KEEL_GPU_BRANCHES && SELF->streams[i]; i++)
        CALL(cuStreamDestroy_v2, SELF->streams[i]);
    CALL(cuDevicePrimaryCtxRelease_v2, SELF->device);
}

static const keel_gpu_driver driver = {
    close_cuda, allocate,        release,   write_bytes, read_bytes,  copy,
    finish,     compile,         load,      unload,      launch,      multiply,
    mark,       seconds_between, free_mark, NULL,        begin_graph, end_graph,
    end_turn,   await_turn,      run_graph, free_graph};

int keel_cuda_list(keel_memory *memory, keel_text *list) {
    keel_cuda calls;
    int count = 0;
    if (!keel_load_cuda(&(keel_error){0}, LIBRARY, &calls) || calls.cuInit(0) != CUDA_SUCCESS ||
        calls.cuDeviceGetCount(&count) != CUDA_SUCCESS)
        return 0;
    char model[256];
    CUdevice device;
    for (int i = 0; list && i < count; i++)
        if (calls.cuDeviceGet(&device, i) == CUDA_SUCCESS &&
            calls.cuDeviceGetName(model, sizeof model, device) == CUDA_SUCCESS)
            keel_text_append(memory, list, ", cuda:%d (%s)", i, model);
    return count;
}

static bool lacks(keel_gpu *gpu, const char *what, const keel_error *cause) {
    return keel_error_set(&gpu->status, KEEL_ERROR_DEVICE, "%s: needs %s: %s", gpu->name, what,
                          cause->message);
}

/* What a driver of CUDA 12 can run is what NVRTC and cuBLAS 12 make, so those of 13 come last
 * there. */
static bool load_libraries(keel_gpu *gpu, int *version) {
    keel_error cause = {0};
    if (!keel_load_cuda(&cause, LIBRARY, &SELF->calls))
        return lacks(gpu, "NVIDIA's driver", &cause);
    if (!CALL(cuInit, 0) || !CALL(cuDriverGetVersion, version))
        return false;
    bool is_new = *version >= 13000;
    if (!keel_load_nvrtc(
            &cause, is_new ? KEEL_NVRTC_FILES : "libnvrtc.so.12 libnvrtc.so.11.2 libnvrtc.so.13",
            &SELF->nvrtc))
        return lacks(gpu, "NVRTC, from the CUDA toolkit", &cause);
    return keel_load_cublas(&cause,
                            is_new ? "libcublas.so.13 libcublas.so.12 libcublas.so.11"
                                   : "libcublas.so.12 libcublas.so.11 libcublas.so.13",
                            &SELF->blas) ||
           lacks(gpu, "cuBLAS, from the CUDA toolkit", &cause);
}

static bool describe_device(keel_gpu *gpu, int number, int version) {
    int major, minor, compiler[2] = {0};
    if (!CALL(cuDeviceGet, &SELF->device, number) ||
        !CALL(cuDeviceGetName, gpu->model, sizeof gpu->model, SELF->device) ||
        !CALL(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
              SELF->device) ||
        !CALL(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
              SELF->device))
        return false;
    nvrtcResult code = SELF->nvrtc.nvrtcVersion(&compiler[0], &compiler[1]);
    SELF->capability = 10 * major + minor;
    keel_format(gpu->identity, sizeof gpu->identity, "%s; sm_%d; driver %d; NVRTC %d.%d",
                gpu->model, SELF->capability, version, compiler[0], compiler[1]);
    gpu->group_size = 256;
    gpu->device.rounds_ahead = true;
    gpu->has_tensor_cores = major >= 8;
    gpu->vendor_products =
        1u << KEEL_F32 | 1u << KEEL_F64 | 1u << KEEL_F16 | (unsigned)(major >= 8) << KEEL_BF16;
    return code == NVRTC_SUCCESS ||
           keel_gpu_fail(gpu, "nvrtcVersion", SELF->nvrtc.nvrtcGetErrorString(code), NULL);
}

static bool make_branches(keel_gpu *gpu) {
    for (int i = 0; i < KEEL_GPU_BRANCHES && keel_gpu_sound(gpu); i++)
        CALL(cuStreamCreate, &SELF->streams[i], CU_STREAM_NON_BLOCKING);
    for (int i = 0; i < KEEL_GPU_TURNS && keel_gpu_sound(gpu); i++)
        CALL(cuEventCreate, &SELF->turns[i], CU_EVENT_DISABLE_TIMING);
    return keel_gpu_sound(gpu) &&
           CALL(cuMemAlloc_v2, &SELF->workspace, KEEL_GPU_BRANCHES * workspace_bytes(gpu));
}

static void start(keel_gpu *gpu, int number) {
    int version = 0;
    void *staging = NULL;
    if (load_libraries(gpu, &version) && describe_device(gpu, number, version) &&
        CALL(cuDevicePrimaryCtxRetain, &SELF->context, SELF->device) && keel_cuda_enter(gpu) &&
        make_branches(gpu) && CALL(cuMemAllocHost_v2, &staging, KEEL_GPU_STAGING_BYTES) &&
        BLAS(cublasCreate_v2, &SELF->handle) && move_blas_to_branch(gpu))
        BLAS(cublasSetMathMode, SELF->handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    gpu->staging = staging;
}

keel_device *keel_cuda_open(int number, keel_memory *memory) {
    keel_gpu *gpu = keel_gpu_new(memory, sizeof(keel_cuda_device), &driver);
    if (!gpu)
        return NULL;
    keel_format(gpu->name, sizeof gpu->name, "cuda:%d", number);
    const char *uses_nccl = getenv("KEEL_NCCL");
    if (!uses_nccl || strcmp(uses_nccl, "0") != 0)
        gpu->device.group = &keel_nccl_group;
    start(gpu, number);
    return keel_gpu_start(gpu);
}
