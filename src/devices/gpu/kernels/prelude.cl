/* What every kernel starts with. After this, one text is both CUDA and OpenCL 1.2. */
#ifdef __CUDACC_RTC__
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
/* Without the second bound, the compiler spills registers to fit more groups on a multiprocessor. */
#ifndef RESIDENT_GROUPS
#define RESIDENT_GROUPS 2
#endif
#define KERNEL extern "C" __global__ __launch_bounds__(GROUP, RESIDENT_GROUPS) void
#define run KERNEL_NAME
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define BARRIER __syncthreads()
#define LANE ((int)threadIdx.x)
#define GROUP_NUMBER ((place)blockIdx.x)
#define GROUPS ((place)gridDim.x)
#define INFINITY __int_as_float(0x7F800000)
#define HAS_F64
#define as_uint __float_as_uint
#define as_float __uint_as_float
#define as_ulong(x) ((ulong)__double_as_longlong(x))
#define mul_hi __umulhi
#define atomic_cmpxchg atomicCAS

FUNCTION float from_f16(ushort bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

FUNCTION ushort to_f16(float value) {
    ushort bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#else
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define HAS_F64
#endif
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
/* Where a function that takes local memory is not inlined, PoCL lets its threads share that memory
 * between work-groups. */
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define LANE ((int)get_local_id(0))
#define GROUP_NUMBER ((place)get_group_id(0))
#define GROUPS ((place)get_num_groups(0))

/* Loading and storing halves needs no cl_khr_fp16. */
FUNCTION float from_f16(ushort bits) {
    return vload_half(0, (const half *)&bits);
}

FUNCTION ushort to_f16(float value) {
    ushort bits;
    vstore_half_rte(value, 0, (half *)&bits);
    return bits;
}
#endif

/* An index: an int wherever that is enough, since a GPU divides those far faster. */
typedef PLACE place;

/* Each dtype as it is stored, and to and from the type that kernels compute it in. */
typedef float f32;
typedef ushort bf16, f16;
typedef long i64;
typedef int i32;
typedef uchar u8, b8;
#ifdef HAS_F64
typedef double f64;
#endif

#define from_f32(x) (x)
#define from_f64(x) (x)
#define from_bf16(x) as_float((uint)(x) << 16)
#define from_i64(x) (x)
#define from_i32(x) ((long)(x))
#define from_u8(x) ((long)(x))
#define from_b8(x) ((float)(x))
#define to_f32(x) ((float)(x))
#define to_f64(x) ((double)(x))
#define to_i64(x) ((long)(x))
#define to_i32(x) ((int)(long)(x))
#define to_u8(x) ((uchar)(long)(x))
#define to_b8(x) ((uchar)((x) != 0))

FUNCTION ushort to_bf16(float value) {
#if __CUDA_ARCH__ >= 800
    ushort bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    uint bits = as_uint(value);
    return (ushort)((bits & 0x7FFFFFFF) > 0x7F800000 ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
#endif
}

#define JOIN_TOKENS(a, b) a##b
#define JOIN(a, b) JOIN_TOKENS(a, b)
#define FROM(tensor, stored) JOIN(from_, tensor##_dtype)(stored)
#define TO(tensor, value) JOIN(to_, tensor##_dtype)(value)
#define LOAD(tensor, i) FROM(tensor, tensor[i])
#define STORE(tensor, i, value) (tensor[i] = TO(tensor, value))
#define ROUND(dtype, value) JOIN(from_, dtype)(JOIN(to_, dtype)(value))

#define UNROLL _Pragma("unroll")
#define EACH(i, count) for (place i = GROUP_NUMBER * GROUP + LANE; i < (count); i += GROUPS * GROUP)

/* While the device's status is set, no kernel changes anything. One with barriers must not return
 * before them, which PoCL compiles wrongly, so it leaves its threads without work instead. */
#define HALTED (*status != 0)
#define BEGIN \
    if (HALTED) \
        return; \
    SET_UP
