/* The calls of the CUDA driver that say which card has which number. */
#ifndef KEEL_CLI_DEVICES_ORDER_API_H
#define KEEL_CLI_DEVICES_ORDER_API_H

#include "os/bindings.h"

struct keel_cuda_uuid {
    unsigned char bytes[16];
};

/* clang-format off */
#define KEEL_CUDA_ORDER_API(TYPE, CONSTANT, CALL) \
    TYPE(CUresult, int) TYPE(CUdevice, int) TYPE(CUuuid, struct keel_cuda_uuid) CONSTANT(CUDA_SUCCESS, 0) \
    CALL(CUresult, cuInit, unsigned int) \
    CALL(CUresult, cuDeviceGet, CUdevice *, int) \
    CALL(CUresult, cuDeviceGetUuid_v2, CUuuid *, CUdevice)
/* clang-format on */

KEEL_BIND(cuda_order, KEEL_CUDA_ORDER_API)

#endif
