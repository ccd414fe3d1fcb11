/* What keel uses of NVML. The calls that older drivers lack are lists of their own. */
#ifndef KEEL_CLI_DEVICES_NVML_API_H
#define KEEL_CLI_DEVICES_NVML_API_H

#include "os/bindings.h"

#include <stddef.h>

struct keel_nvml_memory {
    unsigned long long total, free, used;
};

struct keel_nvml_memory_v2 {
    unsigned int version;
    unsigned long long total, reserved, free, used;
};

struct keel_nvml_utilization {
    unsigned int gpu, memory;
};

struct keel_nvml_process {
    unsigned int pid;
    unsigned long long usedGpuMemory;
    unsigned int gpuInstanceId, computeInstanceId;
};

/* clang-format off */
#define KEEL_NVML_API(TYPE, CONSTANT, CALL) \
    TYPE(nvmlReturn_t, int) TYPE(nvmlDevice_t, void *) TYPE(nvmlMemory_t, struct keel_nvml_memory) \
    TYPE(nvmlUtilization_t, struct keel_nvml_utilization) TYPE(nvmlProcessInfo_v2_t, struct keel_nvml_process) \
    CONSTANT(NVML_SUCCESS, 0) CONSTANT(NVML_ERROR_NOT_SUPPORTED, 3) CONSTANT(NVML_ERROR_NO_PERMISSION, 4) \
    CONSTANT(NVML_ERROR_INSUFFICIENT_SIZE, 7) CONSTANT(NVML_ERROR_DRIVER_NOT_LOADED, 9) \
    CONSTANT(NVML_ERROR_GPU_IS_LOST, 15) CONSTANT(NVML_ERROR_LIB_RM_VERSION_MISMATCH, 18) \
    CONSTANT(NVML_DEVICE_UUID_V2_BUFFER_SIZE, 96) \
    CALL(nvmlReturn_t, nvmlInit_v2, void) \
    CALL(nvmlReturn_t, nvmlShutdown, void) \
    CALL(nvmlReturn_t, nvmlDeviceGetCount_v2, unsigned int *) \
    CALL(nvmlReturn_t, nvmlDeviceGetHandleByIndex_v2, unsigned int, nvmlDevice_t *) \
    CALL(nvmlReturn_t, nvmlDeviceGetName, nvmlDevice_t, char *, unsigned int) \
    CALL(nvmlReturn_t, nvmlDeviceGetUUID, nvmlDevice_t, char *, unsigned int) \
    CALL(nvmlReturn_t, nvmlDeviceGetMemoryInfo, nvmlDevice_t, nvmlMemory_t *) \
    CALL(nvmlReturn_t, nvmlDeviceGetUtilizationRates, nvmlDevice_t, nvmlUtilization_t *) \
    CALL(nvmlReturn_t, nvmlDeviceGetPowerUsage, nvmlDevice_t, unsigned int *) \
    CALL(nvmlReturn_t, nvmlDeviceGetComputeRunningProcesses_v2, nvmlDevice_t, unsigned int *, nvmlProcessInfo_v2_t *)

#define KEEL_NVML_MIG_API(TYPE, CONSTANT, CALL) \
    CONSTANT(NVML_DEVICE_MIG_ENABLE, 1) \
    CALL(nvmlReturn_t, nvmlDeviceGetMigMode, nvmlDevice_t, unsigned int *, unsigned int *) \
    CALL(nvmlReturn_t, nvmlDeviceGetMaxMigDeviceCount, nvmlDevice_t, unsigned int *) \
    CALL(nvmlReturn_t, nvmlDeviceGetMigDeviceHandleByIndex, nvmlDevice_t, unsigned int, nvmlDevice_t *)

#define KEEL_NVML_RESERVE_API(TYPE, CONSTANT, CALL) \
    TYPE(nvmlMemory_v2_t, struct keel_nvml_memory_v2) CONSTANT(nvmlMemory_v2, 0x02000028) \
    CALL(nvmlReturn_t, nvmlDeviceGetMemoryInfo_v2, nvmlDevice_t, nvmlMemory_v2_t *)
/* clang-format on */

KEEL_BIND(nvml, KEEL_NVML_API)
KEEL_BIND(nvml_mig, KEEL_NVML_MIG_API)
KEEL_BIND(nvml_reserve, KEEL_NVML_RESERVE_API)

#ifdef KEEL_CHECKS_BINDINGS
#define KEEL_SAME_FIELD(type, own, field)                                                          \
    _Static_assert(offsetof(type, field) == offsetof(struct own, field), #type "." #field)
KEEL_SAME_FIELD(nvmlMemory_t, keel_nvml_memory, total);
KEEL_SAME_FIELD(nvmlMemory_t, keel_nvml_memory, used);
KEEL_SAME_FIELD(nvmlMemory_v2_t, keel_nvml_memory_v2, version);
KEEL_SAME_FIELD(nvmlMemory_v2_t, keel_nvml_memory_v2, total);
KEEL_SAME_FIELD(nvmlMemory_v2_t, keel_nvml_memory_v2, used);
KEEL_SAME_FIELD(nvmlUtilization_t, keel_nvml_utilization, gpu);
KEEL_SAME_FIELD(nvmlProcessInfo_v2_t, keel_nvml_process, pid);
KEEL_SAME_FIELD(nvmlProcessInfo_v2_t, keel_nvml_process, usedGpuMemory);
#endif

#endif
