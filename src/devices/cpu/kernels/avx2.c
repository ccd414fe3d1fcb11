/* The kernels for AVX2. */
#define KEEL_KERNEL_TABLE keel_kernels_avx2
#include "devices/cpu/kernels/vector_avx2.h"

#include "devices/cpu/kernels/approximations.h"
#include "devices/cpu/kernels/table.h"
