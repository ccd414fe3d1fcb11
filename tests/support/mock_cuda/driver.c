/* Contexts and memory. */
#include "mock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEVICES = 2
};

static _Thread_local CUcontext current;

bool mock_may_call(bool outside_capture) {
    return current && !(outside_capture && mock_is_capturing());
}

CUdevice mock_current_device(void) {
    return *(const CUdevice *)current;
}

CUresult cuInit(unsigned flags) {
    return mock_start_device() ? CUDA_SUCCESS : MOCK_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult code, const char **words) {
    *words = "the mock refuses";
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    *version = 13000;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    *count = DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int number) {
    *device = number;
    return number < DEVICES ? CUDA_SUCCESS : MOCK_INVALID_VALUE;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    snprintf(name, (size_t)size, "mock");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    static CUdevice primaries[DEVICES] = {0, 1};
    *context = &primaries[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    current = NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    current = context;
    return CUDA_SUCCESS;
}

static void *pointer_to(CUdeviceptr address) {
    void *pointer;
    memcpy(&pointer, &address, sizeof pointer);
    return pointer;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
    REQUIRE(true);
    *address = (uintptr_t)mock_allocate(bytes);
    return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    REQUIRE(true);
    mock_release(pointer_to(address));
    return CUDA_SUCCESS;
}

CUresult cuMemAllocHost_v2(void **block, size_t bytes) {
    REQUIRE(true);
    *block = malloc(bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *block) {
    free(block);
    return CUDA_SUCCESS;
}

/* No copy belongs in a graph of keel's. */
static CUresult copy(void *to, const void *from, size_t bytes) {
    REQUIRE(true);
    memcpy(to, from, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream handle) {
    return copy(pointer_to(to), from, bytes);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream handle) {
    return copy(to, pointer_to(from), bytes);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream handle) {
    return copy(pointer_to(to), pointer_to(from), bytes);
}
