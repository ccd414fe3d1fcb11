/* The driver for OpenCL 1.2. */
#include "base/number.h"
#include "devices/gpu/gpu.h"
#include "devices/opencl/api.h"
#include "devices/registry.h"

#include <stdlib.h>

typedef struct opencl {
    keel_gpu gpu;
    keel_opencl calls;
    keel_clblast blast;
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    cl_ulong memory_bytes;
    const char *options;
} opencl;

static const char *describe(cl_int code) {
    static const char *const names[] = {[1] = "CL_DEVICE_NOT_FOUND",
                                        "CL_DEVICE_NOT_AVAILABLE",
                                        "CL_COMPILER_NOT_AVAILABLE",
                                        "CL_MEM_OBJECT_ALLOCATION_FAILURE",
                                        "CL_OUT_OF_RESOURCES",
                                        "CL_OUT_OF_HOST_MEMORY",
                                        [11] = "CL_BUILD_PROGRAM_FAILURE",
                                        [14] = "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST",
                                        [30] = "CL_INVALID_VALUE",
                                        [36] = "CL_INVALID_COMMAND_QUEUE",
                                        [38] = "CL_INVALID_MEM_OBJECT",
                                        [43] = "CL_INVALID_BUILD_OPTIONS",
                                        [50] = "CL_INVALID_ARG_VALUE",
                                        "CL_INVALID_ARG_SIZE",
                                        "CL_INVALID_KERNEL_ARGS",
                                        [54] = "CL_INVALID_WORK_GROUP_SIZE",
                                        [63] = "CL_INVALID_GLOBAL_WORK_SIZE"};
    return code < 0 && code > -KEEL_COUNT(names) && names[-code] ? names[-code] : "error";
}

static bool check_with_log(keel_gpu *gpu, const char *call, cl_int code, const char *log) {
    if (code == CL_SUCCESS)
        return true;
    char message[80];
    keel_format(message, sizeof message, "%s (%d)", describe(code), code);
    return keel_gpu_fail(gpu, call, message, log);
}

static bool check(keel_gpu *gpu, const char *call, cl_int code) {
    return check_with_log(gpu, call, code, NULL);
}

#define SELF ((opencl *)gpu)
#define CALL(name, ...) KEEL_CHECKED(check, gpu, SELF->calls, name, __VA_ARGS__)
/* For a call that gives an object, and its code through a last pointer. It needs a cl_int `code`.
 */
#define MAKE(result, name, ...)                                                                    \
    ((result) = SELF->calls.name(__VA_ARGS__, &code), check(gpu, #name, code))

static cl_mem memory_of(keel_gpu_handle handle) {
    cl_mem memory;
    memcpy(&memory, &handle, sizeof memory);
    return memory;
}

/* Many drivers find that they have no room only at first use, so the device's size is checked here.
 */
static keel_gpu_handle allocate(keel_gpu *gpu, size_t bytes) {
    cl_int code = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    cl_mem memory =
        keel_gpu_held(gpu) + bytes <= SELF->memory_bytes
            ? SELF->calls.clCreateBuffer(SELF->context, CL_MEM_READ_WRITE, bytes, NULL, &code)
            : NULL;
    if (code != CL_MEM_OBJECT_ALLOCATION_FAILURE && code != CL_OUT_OF_RESOURCES &&
        code != CL_OUT_OF_HOST_MEMORY && code != CL_INVALID_BUFFER_SIZE)
        check(gpu, "clCreateBuffer", code);
    return (uintptr_t)memory;
}

static void release(keel_gpu *gpu, keel_gpu_handle handle) {
    CALL(clReleaseMemObject, memory_of(handle));
}

static bool write_bytes(keel_gpu *gpu, keel_gpu_handle handle, size_t offset, const void *source,
                        size_t bytes) {
    return CALL(clEnqueueWriteBuffer, SELF->queue, memory_of(handle), false, offset, bytes, source,
                0, NULL, NULL);
}

static bool read_bytes(keel_gpu *gpu, keel_gpu_handle handle, size_t offset, void *destination,
                       size_t bytes) {
    return CALL(clEnqueueReadBuffer, SELF->queue, memory_of(handle), true, offset, bytes,
                destination, 0, NULL, NULL);
}

static bool copy(keel_gpu *gpu, keel_gpu_handle to, size_t to_offset, keel_gpu_handle from,
                 size_t from_offset, size_t bytes) {
    return CALL(clEnqueueCopyBuffer, SELF->queue, memory_of(from), memory_of(to), from_offset,
                to_offset, bytes, 0, NULL, NULL);
}

static bool finish(keel_gpu *gpu) {
    return CALL(clFinish, SELF->queue);
}

static bool build(keel_gpu *gpu, cl_program program) {
    cl_int code = SELF->calls.clBuildProgram(program, 1, &SELF->device, SELF->options, NULL, NULL);
    size_t size = 0;
    if (code == CL_SUCCESS ||
        !CALL(clGetProgramBuildInfo, program, SELF->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size))
        return code == CL_SUCCESS;
    char *log = keel_allocate_zeroed(gpu->memory, size + 1, 1);
    if (log && size > 0)
        CALL(clGetProgramBuildInfo, program, SELF->device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    check_with_log(gpu, "clBuildProgram", code, log);
    keel_free(gpu->memory, log);
    return false;
}

static void add_binary(keel_gpu *gpu, cl_program program, keel_text *binary) {
    size_t size = 0;
    if (!CALL(clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL) ||
        size == 0 || !KEEL_RESERVE(gpu->memory, binary, binary->count + (int64_t)size))
        return;
    char *end = binary->items + binary->count;
    if (CALL(clGetProgramInfo, program, CL_PROGRAM_BINARIES, sizeof end, &end, NULL))
        binary->count += (int64_t)size;
}

static void *compile(keel_gpu *gpu, const char *source, keel_text *binary) {
    cl_int code;
    cl_program program;
    cl_kernel kernel = NULL;
    if (!MAKE(program, clCreateProgramWithSource, SELF->context, 1, &source, NULL))
        return NULL;
    if (build(gpu, program) && MAKE(kernel, clCreateKernel, program, "run"))
        add_binary(gpu, program, binary);
    CALL(clReleaseProgram, program);
    return kernel;
}

static void *load(keel_gpu *gpu, keel_span binary) {
    const keel_opencl *calls = &SELF->calls;
    const unsigned char *bytes = (const unsigned char *)binary.text;
    cl_program program = calls->clCreateProgramWithBinary(SELF->context, 1, &SELF->device,
                                                          &binary.length, &bytes, NULL, NULL);
    if (!program)
        return NULL;
    cl_kernel kernel =
        calls->clBuildProgram(program, 1, &SELF->device, SELF->options, NULL, NULL) == CL_SUCCESS
            ? calls->clCreateKernel(program, "run", NULL)
            : NULL;
    CALL(clReleaseProgram, program);
    return kernel;
}

static void unload(keel_gpu *gpu, void *kernel) {
    CALL(clReleaseKernel, kernel);
}

static bool launch(keel_gpu *gpu, void *kernel, int64_t groups, int count, void **values,
                   const size_t *sizes) {
    for (int i = 0; i < count; i++)
        if (!CALL(clSetKernelArg, kernel, (cl_uint)i, sizes[i], values[i]))
            return false;
    size_t group = (size_t)gpu->group_size, all = group * (size_t)groups;
    return CALL(clEnqueueNDRangeKernel, SELF->queue, kernel, 1, NULL, &all, &group, 0, NULL, NULL);
}

#define OPERATION(matrix) ((matrix).transposed ? CLBlastTransposeYes : CLBlastTransposeNo)
#define MATRIX(matrix)                                                                             \
    memory_of((matrix).handle), (size_t)(matrix).offset, (size_t)(matrix).row_stride
#define BATCH(matrix) MATRIX(matrix), (size_t)(matrix).batch_stride

static bool multiply(keel_gpu *gpu, const keel_gpu_product *product) {
    size_t m = (size_t)product->m, n = (size_t)product->n, k = (size_t)product->k;
    float beta = product->accumulates;
    if (product->batch == 1)
        return KEEL_CHECKED(check, gpu, SELF->blast, CLBlastSgemm, CLBlastLayoutRowMajor,
                            OPERATION(product->a), OPERATION(product->b), m, n, k, 1,
                            MATRIX(product->a), MATRIX(product->b), beta, MATRIX(product->c),
                            &SELF->queue, NULL);
    return KEEL_CHECKED(check, gpu, SELF->blast, CLBlastSgemmStridedBatched, CLBlastLayoutRowMajor,
                        OPERATION(product->a), OPERATION(product->b), m, n, k, 1, BATCH(product->a),
                        BATCH(product->b), beta, BATCH(product->c), (size_t)product->batch,
                        &SELF->queue, NULL);
}

static void *mark(keel_gpu *gpu) {
    cl_event event = NULL;
    CALL(clEnqueueMarkerWithWaitList, SELF->queue, 0, NULL, &event);
    return event;
}

static double seconds_between(keel_gpu *gpu, void *earlier, void *later) {
    cl_ulong first = 0, second = 0;
    CALL(clGetEventProfilingInfo, earlier, CL_PROFILING_COMMAND_END, sizeof first, &first, NULL);
    CALL(clGetEventProfilingInfo, later, CL_PROFILING_COMMAND_END, sizeof second, &second, NULL);
    return second > first ? (double)(second - first) / 1e9 : 0;
}

static void free_mark(keel_gpu *gpu, void *event) {
    CALL(clReleaseEvent, event);
}

/* A queue that keeps times is slower, and cannot be switched, so it is replaced. */
static bool allow_marks(keel_gpu *gpu, bool allowed) {
    cl_int code;
    cl_command_queue queue, earlier = SELF->queue;
    if (!MAKE(queue, clCreateCommandQueue, SELF->context, SELF->device,
              allowed ? CL_QUEUE_PROFILING_ENABLE : 0))
        return false;
    SELF->queue = queue;
    return CALL(clReleaseCommandQueue, earlier);
}

static void close_opencl(keel_gpu *gpu) {
    if (SELF->queue)
        CALL(clReleaseCommandQueue, SELF->queue);
    if (SELF->context)
        CALL(clReleaseContext, SELF->context);
    keel_free(gpu->memory, gpu->staging);
}

static const keel_gpu_driver driver = {
    close_opencl, allocate,        release,   write_bytes, read_bytes, copy,
    finish,       compile,         load,      unload,      launch,     multiply,
    mark,         seconds_between, free_mark, allow_marks};

int keel_opencl_list(keel_memory *memory, keel_text *list) {
    keel_opencl calls;
    cl_device_id devices[KEEL_MOST_OPENCL_DEVICES];
    int count = keel_load_opencl(&(keel_error){0}, KEEL_OPENCL_LIBRARY, &calls)
                    ? keel_find_opencl_devices(&calls, devices)
                    : 0;
    char model[256];
    for (int i = 0; list && i < count; i++)
        if (calls.clGetDeviceInfo(devices[i], CL_DEVICE_NAME, sizeof model, model, NULL) ==
            CL_SUCCESS)
            keel_text_append(memory, list, ", opencl:%d (%s)", i, model);
    return count;
}

#define ASK(what, value) CALL(clGetDeviceInfo, SELF->device, what, sizeof(value), &(value), NULL)

static bool describe_device(keel_gpu *gpu) {
    char version[256], driver_version[256];
    size_t group;
    cl_ulong single, doubles;
    if (!ASK(CL_DEVICE_NAME, gpu->model) || !ASK(CL_DEVICE_VERSION, version) ||
        !ASK(CL_DRIVER_VERSION, driver_version) || !ASK(CL_DEVICE_MAX_WORK_GROUP_SIZE, group) ||
        !ASK(CL_DEVICE_GLOBAL_MEM_SIZE, SELF->memory_bytes) ||
        !ASK(CL_DEVICE_SINGLE_FP_CONFIG, single) || !ASK(CL_DEVICE_DOUBLE_FP_CONFIG, doubles))
        return false;
    SELF->options = single & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
                        ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                        : "-cl-std=CL1.2 -w";
    keel_format(gpu->identity, sizeof gpu->identity, "%s; %s; %s; %s", gpu->model, version,
                driver_version, SELF->options);
    gpu->device.lacks_f64 = doubles == 0;
    for (gpu->group_size = 256; gpu->group_size > 32 && (size_t)gpu->group_size > group;)
        gpu->group_size /= 2;
    return true;
}

static void start(keel_gpu *gpu, int number) {
    keel_error missing = {0};
    cl_device_id devices[KEEL_MOST_OPENCL_DEVICES];
    if (!keel_load_opencl(&missing, KEEL_OPENCL_LIBRARY, &SELF->calls) ||
        number >= keel_find_opencl_devices(&SELF->calls, devices)) {
        keel_error_set(&gpu->status, KEEL_ERROR_DEVICE, "%s: %s", gpu->name,
                       missing.code != KEEL_OK ? missing.message
                                               : "no OpenCL driver has such a device");
        return;
    }
    SELF->device = devices[number];
    cl_int code;
    if (!describe_device(gpu) ||
        !MAKE(SELF->context, clCreateContext, NULL, 1, &SELF->device, NULL, NULL) ||
        !MAKE(SELF->queue, clCreateCommandQueue, SELF->context, SELF->device, 0))
        return;
    const char *uses_clblast = getenv("KEEL_CLBLAST");
    if (!(uses_clblast && strcmp(uses_clblast, "0") == 0) &&
        keel_load_clblast(&missing, "libclblast.so.1", &SELF->blast))
        gpu->vendor_products = 1u << KEEL_F32;
    gpu->staging = keel_allocate(gpu->memory, KEEL_GPU_STAGING_BYTES);
    if (!gpu->staging)
        keel_gpu_lacked_memory(gpu);
}

keel_device *keel_opencl_open(int number, keel_memory *memory) {
    keel_gpu *gpu = keel_gpu_new(memory, sizeof(opencl), &driver);
    if (!gpu)
        return NULL;
    keel_format(gpu->name, sizeof gpu->name, "opencl:%d", number);
    start(gpu, number);
    return keel_gpu_start(gpu);
}
