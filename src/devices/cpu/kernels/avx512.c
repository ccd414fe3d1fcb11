/* The kernels for AVX-512. */
#define KEEL_KERNEL_TABLE keel_kernels_avx512
#include "devices/cpu/kernels/vector_avx512.h"

#include "devices/cpu/kernels/approximations.h"
#include "devices/cpu/kernels/table.h"
