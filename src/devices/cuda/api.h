/* What keel uses of the CUDA driver, NVRTC, cuBLAS and NCCL. Where a function has versions, the
 * name is that of the one whose signature stands here. */
#ifndef KEEL_DEVICES_CUDA_API_H
#define KEEL_DEVICES_CUDA_API_H

#include "os/bindings.h"

/* clang-format off */
#define KEEL_CUDA_API(TYPE, CONSTANT, CALL) \
    TYPE(CUresult, int) TYPE(CUdevice, int) TYPE(CUdevice_attribute, int) TYPE(CUstreamCaptureMode, int) \
    TYPE(CUdeviceptr, unsigned long long) TYPE(CUcontext, void *) TYPE(CUstream, void *) TYPE(CUmodule, void *) \
    TYPE(CUfunction, void *) TYPE(CUgraph, void *) TYPE(CUgraphExec, void *) TYPE(CUevent, void *) \
    CONSTANT(CUDA_SUCCESS, 0) CONSTANT(CUDA_ERROR_OUT_OF_MEMORY, 2) CONSTANT(CU_STREAM_NON_BLOCKING, 1) \
    CONSTANT(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) CONSTANT(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
    CONSTANT(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1) CONSTANT(CU_EVENT_DISABLE_TIMING, 2) \
    CALL(CUresult, cuInit, unsigned int) \
    CALL(CUresult, cuGetErrorString, CUresult, const char **) \
    CALL(CUresult, cuDriverGetVersion, int *) \
    CALL(CUresult, cuDeviceGetCount, int *) \
    CALL(CUresult, cuDeviceGet, CUdevice *, int) \
    CALL(CUresult, cuDeviceGetName, char *, int, CUdevice) \
    CALL(CUresult, cuDeviceGetAttribute, int *, CUdevice_attribute, CUdevice) \
    CALL(CUresult, cuDevicePrimaryCtxRetain, CUcontext *, CUdevice) \
    CALL(CUresult, cuDevicePrimaryCtxRelease_v2, CUdevice) \
    CALL(CUresult, cuCtxSetCurrent, CUcontext) \
    CALL(CUresult, cuStreamCreate, CUstream *, unsigned int) \
    CALL(CUresult, cuStreamDestroy_v2, CUstream) \
    CALL(CUresult, cuStreamSynchronize, CUstream) \
    CALL(CUresult, cuStreamWaitEvent, CUstream, CUevent, unsigned int) \
    CALL(CUresult, cuEventCreate, CUevent *, unsigned int) \
    CALL(CUresult, cuEventRecord, CUevent, CUstream) \
    CALL(CUresult, cuEventElapsedTime, float *, CUevent, CUevent) \
    CALL(CUresult, cuEventDestroy_v2, CUevent) \
    CALL(CUresult, cuMemAlloc_v2, CUdeviceptr *, size_t) \
    CALL(CUresult, cuMemFree_v2, CUdeviceptr) \
    CALL(CUresult, cuMemAllocHost_v2, void **, size_t) \
    CALL(CUresult, cuMemFreeHost, void *) \
    CALL(CUresult, cuMemcpyHtoDAsync_v2, CUdeviceptr, const void *, size_t, CUstream) \
    CALL(CUresult, cuMemcpyDtoHAsync_v2, void *, CUdeviceptr, size_t, CUstream) \
    CALL(CUresult, cuMemcpyDtoDAsync_v2, CUdeviceptr, CUdeviceptr, size_t, CUstream) \
    CALL(CUresult, cuModuleLoadData, CUmodule *, const void *) \
    CALL(CUresult, cuModuleUnload, CUmodule) \
    CALL(CUresult, cuModuleGetFunction, CUfunction *, CUmodule, const char *) \
    CALL(CUresult, cuFuncGetModule, CUmodule *, CUfunction) \
    CALL(CUresult, cuLaunchKernel, CUfunction, unsigned int, unsigned int, unsigned int, unsigned int, unsigned int, \
         unsigned int, unsigned int, CUstream, void **, void **) \
    CALL(CUresult, cuStreamBeginCapture_v2, CUstream, CUstreamCaptureMode) \
    CALL(CUresult, cuStreamEndCapture, CUstream, CUgraph *) \
    CALL(CUresult, cuGraphInstantiateWithFlags, CUgraphExec *, CUgraph, unsigned long long) \
    CALL(CUresult, cuGraphLaunch, CUgraphExec, CUstream) \
    CALL(CUresult, cuGraphDestroy, CUgraph) \
    CALL(CUresult, cuGraphExecDestroy, CUgraphExec)

#define KEEL_NVRTC_API(TYPE, CONSTANT, CALL) \
    TYPE(nvrtcResult, int) TYPE(nvrtcProgram, void *) CONSTANT(NVRTC_SUCCESS, 0) \
    CALL(const char *, nvrtcGetErrorString, nvrtcResult) \
    CALL(nvrtcResult, nvrtcVersion, int *, int *) \
    CALL(nvrtcResult, nvrtcCreateProgram, nvrtcProgram *, const char *, const char *, int, const char *const *, \
         const char *const *) \
    CALL(nvrtcResult, nvrtcDestroyProgram, nvrtcProgram *) \
    CALL(nvrtcResult, nvrtcCompileProgram, nvrtcProgram, int, const char *const *) \
    CALL(nvrtcResult, nvrtcGetProgramLogSize, nvrtcProgram, size_t *) \
    CALL(nvrtcResult, nvrtcGetProgramLog, nvrtcProgram, char *) \
    CALL(nvrtcResult, nvrtcGetCUBINSize, nvrtcProgram, size_t *) \
    CALL(nvrtcResult, nvrtcGetCUBIN, nvrtcProgram, char *)

#define KEEL_CUBLAS_API(TYPE, CONSTANT, CALL) \
    TYPE(cublasStatus_t, int) TYPE(cublasHandle_t, void *) TYPE(cudaStream_t, void *) TYPE(cublasOperation_t, int) \
    TYPE(cudaDataType, int) TYPE(cublasComputeType_t, int) TYPE(cublasGemmAlgo_t, int) TYPE(cublasMath_t, int) \
    CONSTANT(CUBLAS_STATUS_SUCCESS, 0) CONSTANT(CUBLAS_OP_N, 0) CONSTANT(CUBLAS_OP_T, 1) CONSTANT(CUBLAS_GEMM_DEFAULT, -1) \
    CONSTANT(CUDA_R_32F, 0) CONSTANT(CUDA_R_64F, 1) CONSTANT(CUDA_R_16F, 2) CONSTANT(CUDA_R_16BF, 14) \
    CONSTANT(CUBLAS_COMPUTE_32F, 68) CONSTANT(CUBLAS_COMPUTE_64F, 70) \
    CONSTANT(CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, 16) \
    CALL(const char *, cublasGetStatusString, cublasStatus_t) \
    CALL(cublasStatus_t, cublasCreate_v2, cublasHandle_t *) \
    CALL(cublasStatus_t, cublasDestroy_v2, cublasHandle_t) \
    CALL(cublasStatus_t, cublasSetStream_v2, cublasHandle_t, cudaStream_t) \
    CALL(cublasStatus_t, cublasSetWorkspace_v2, cublasHandle_t, void *, size_t) \
    CALL(cublasStatus_t, cublasSetMathMode, cublasHandle_t, cublasMath_t) \
    CALL(cublasStatus_t, cublasGemmEx, cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void *, \
         const void *, cudaDataType, int, const void *, cudaDataType, int, const void *, void *, cudaDataType, int, \
         cublasComputeType_t, cublasGemmAlgo_t) \
    CALL(cublasStatus_t, cublasGemmStridedBatchedEx, cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, \
         const void *, const void *, cudaDataType, int, long long, const void *, cudaDataType, int, long long, const void *, \
         void *, cudaDataType, int, long long, int, cublasComputeType_t, cublasGemmAlgo_t)

#define KEEL_NCCL_API(TYPE, CONSTANT, CALL) \
    TYPE(ncclResult_t, int) TYPE(ncclComm_t, void *) TYPE(ncclDataType_t, int) TYPE(ncclRedOp_t, int) \
    TYPE(ncclUniqueId, struct { char bytes[128]; }) \
    CONSTANT(ncclSuccess, 0) CONSTANT(ncclSum, 0) CONSTANT(ncclFloat32, 7) CONSTANT(ncclFloat64, 8) CONSTANT(ncclBfloat16, 9) \
    CALL(const char *, ncclGetErrorString, ncclResult_t) \
    CALL(ncclResult_t, ncclGetUniqueId, ncclUniqueId *) \
    CALL(ncclResult_t, ncclCommInitRank, ncclComm_t *, int, ncclUniqueId, int) \
    CALL(ncclResult_t, ncclCommAbort, ncclComm_t) \
    CALL(ncclResult_t, ncclAllReduce, const void *, void *, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t, cudaStream_t)
/* clang-format on */

KEEL_BIND(cuda, KEEL_CUDA_API)
KEEL_BIND(nvrtc, KEEL_NVRTC_API)
KEEL_BIND(cublas, KEEL_CUBLAS_API)
KEEL_BIND(nccl, KEEL_NCCL_API)

#define KEEL_NVRTC_FILES "libnvrtc.so.13 libnvrtc.so.12 libnvrtc.so.11.2"

#endif
