/* What keel uses of OpenCL 1.2, and how its devices are numbered. */
#ifndef KEEL_DEVICES_OPENCL_PLATFORMS_H
#define KEEL_DEVICES_OPENCL_PLATFORMS_H

#include "os/bindings.h"

#define KEEL_OPENCL_LIBRARY "libOpenCL.so.1"

/* clang-format off */
#define KEEL_OPENCL_API(TYPE, CONSTANT, CALL) \
    TYPE(cl_int, int32_t) TYPE(cl_uint, uint32_t) TYPE(cl_ulong, uint64_t) TYPE(cl_context_properties, intptr_t) \
    TYPE(cl_platform_id, void *) TYPE(cl_device_id, void *) TYPE(cl_context, void *) TYPE(cl_command_queue, void *) \
    TYPE(cl_mem, void *) TYPE(cl_program, void *) TYPE(cl_kernel, void *) TYPE(cl_event, void *) \
    CONSTANT(CL_SUCCESS, 0) CONSTANT(CL_MEM_OBJECT_ALLOCATION_FAILURE, -4) CONSTANT(CL_OUT_OF_RESOURCES, -5) \
    CONSTANT(CL_OUT_OF_HOST_MEMORY, -6) CONSTANT(CL_INVALID_BUFFER_SIZE, -61) \
    CONSTANT(CL_DEVICE_TYPE_CPU, 2) CONSTANT(CL_DEVICE_TYPE_GPU, 4) CONSTANT(CL_DEVICE_TYPE_ACCELERATOR, 8) \
    CONSTANT(CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004) CONSTANT(CL_DEVICE_SINGLE_FP_CONFIG, 0x101B) \
    CONSTANT(CL_DEVICE_GLOBAL_MEM_SIZE, 0x101F) CONSTANT(CL_DEVICE_NAME, 0x102B) CONSTANT(CL_DRIVER_VERSION, 0x102D) \
    CONSTANT(CL_DEVICE_VERSION, 0x102F) CONSTANT(CL_DEVICE_DOUBLE_FP_CONFIG, 0x1032) \
    CONSTANT(CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 128) CONSTANT(CL_MEM_READ_WRITE, 1) \
    CONSTANT(CL_PROGRAM_BINARY_SIZES, 0x1165) CONSTANT(CL_PROGRAM_BINARIES, 0x1166) CONSTANT(CL_PROGRAM_BUILD_LOG, 0x1183) \
    CONSTANT(CL_QUEUE_PROFILING_ENABLE, 2) CONSTANT(CL_PROFILING_COMMAND_END, 0x1283) \
    CALL(cl_int, clGetPlatformIDs, cl_uint, cl_platform_id *, cl_uint *) \
    CALL(cl_int, clGetDeviceIDs, cl_platform_id, cl_ulong, cl_uint, cl_device_id *, cl_uint *) \
    CALL(cl_int, clGetDeviceInfo, cl_device_id, cl_uint, size_t, void *, size_t *) \
    CALL(cl_context, clCreateContext, const cl_context_properties *, cl_uint, const cl_device_id *, \
         void (*)(const char *, const void *, size_t, void *), void *, cl_int *) \
    CALL(cl_int, clReleaseContext, cl_context) \
    CALL(cl_command_queue, clCreateCommandQueue, cl_context, cl_device_id, cl_ulong, cl_int *) \
    CALL(cl_int, clReleaseCommandQueue, cl_command_queue) \
    CALL(cl_int, clFinish, cl_command_queue) \
    CALL(cl_mem, clCreateBuffer, cl_context, cl_ulong, size_t, void *, cl_int *) \
    CALL(cl_int, clReleaseMemObject, cl_mem) \
    CALL(cl_int, clEnqueueWriteBuffer, cl_command_queue, cl_mem, cl_uint, size_t, size_t, const void *, cl_uint, \
         const cl_event *, cl_event *) \
    CALL(cl_int, clEnqueueReadBuffer, cl_command_queue, cl_mem, cl_uint, size_t, size_t, void *, cl_uint, \
         const cl_event *, cl_event *) \
    CALL(cl_int, clEnqueueCopyBuffer, cl_command_queue, cl_mem, cl_mem, size_t, size_t, size_t, cl_uint, \
         const cl_event *, cl_event *) \
    CALL(cl_program, clCreateProgramWithSource, cl_context, cl_uint, const char **, const size_t *, cl_int *) \
    CALL(cl_program, clCreateProgramWithBinary, cl_context, cl_uint, const cl_device_id *, const size_t *, \
         const unsigned char **, cl_int *, cl_int *) \
    CALL(cl_int, clBuildProgram, cl_program, cl_uint, const cl_device_id *, const char *, void (*)(cl_program, void *), void *) \
    CALL(cl_int, clGetProgramInfo, cl_program, cl_uint, size_t, void *, size_t *) \
    CALL(cl_int, clGetProgramBuildInfo, cl_program, cl_device_id, cl_uint, size_t, void *, size_t *) \
    CALL(cl_int, clReleaseProgram, cl_program) \
    CALL(cl_kernel, clCreateKernel, cl_program, const char *, cl_int *) \
    CALL(cl_int, clReleaseKernel, cl_kernel) \
    CALL(cl_int, clSetKernelArg, cl_kernel, cl_uint, size_t, const void *) \
    CALL(cl_int, clEnqueueNDRangeKernel, cl_command_queue, cl_kernel, cl_uint, const size_t *, const size_t *, \
         const size_t *, cl_uint, const cl_event *, cl_event *) \
    CALL(cl_int, clEnqueueMarkerWithWaitList, cl_command_queue, cl_uint, const cl_event *, cl_event *) \
    CALL(cl_int, clGetEventProfilingInfo, cl_event, cl_uint, size_t, void *, size_t *) \
    CALL(cl_int, clReleaseEvent, cl_event)
/* clang-format on */

KEEL_BIND(opencl, KEEL_OPENCL_API)

#ifndef KEEL_CHECKS_BINDINGS
enum {
    KEEL_MOST_OPENCL_DEVICES = 64
};

/* Returns how many there are. opencl:N is devices[N], and GPUs come first. */
int keel_find_opencl_devices(const keel_opencl *calls,
                             cl_device_id devices[KEEL_MOST_OPENCL_DEVICES]);
#endif

#endif
