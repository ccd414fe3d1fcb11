/* A library that keel does not use yet takes a line for each function: here cuSPARSE's SpMM, and
 * cuSOLVER's Cholesky and LU. */
#ifndef KEEL_TESTS_GPU_MORE_BINDINGS_H
#define KEEL_TESTS_GPU_MORE_BINDINGS_H

#include "os/bindings.h"

/* clang-format off */
#define CUSPARSE_API(TYPE, CONSTANT, CALL) \
    TYPE(cusparseStatus_t, int) TYPE(cusparseHandle_t, void *) TYPE(cusparseOperation_t, int) TYPE(cudaDataType, int) \
    TYPE(cusparseSpMMAlg_t, int) TYPE(cusparseConstSpMatDescr_t, void *) TYPE(cusparseConstDnMatDescr_t, void *) \
    TYPE(cusparseDnMatDescr_t, void *) CONSTANT(CUSPARSE_STATUS_SUCCESS, 0) CONSTANT(CUSPARSE_SPMM_ALG_DEFAULT, 0) \
    CALL(cusparseStatus_t, cusparseSpMM, cusparseHandle_t, cusparseOperation_t, cusparseOperation_t, const void *, \
         cusparseConstSpMatDescr_t, cusparseConstDnMatDescr_t, const void *, cusparseDnMatDescr_t, cudaDataType, \
         cusparseSpMMAlg_t, void *)

#define CUSOLVER_API(TYPE, CONSTANT, CALL) \
    TYPE(cusolverStatus_t, int) TYPE(cusolverDnHandle_t, void *) TYPE(cublasFillMode_t, int) \
    CONSTANT(CUSOLVER_STATUS_SUCCESS, 0) CONSTANT(CUBLAS_FILL_MODE_UPPER, 1) \
    CALL(cusolverStatus_t, cusolverDnSpotrf, cusolverDnHandle_t, cublasFillMode_t, int, float *, int, float *, int, int *) \
    CALL(cusolverStatus_t, cusolverDnSgetrf, cusolverDnHandle_t, int, int, float *, int, float *, int *, int *)
/* clang-format on */

KEEL_BIND(cusparse, CUSPARSE_API)
KEEL_BIND(cusolver, CUSOLVER_API)

#endif
