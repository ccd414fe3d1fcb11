/* The kernels for AVX-512 with BF16, which the compiler's flags turn on. */
#define KEEL_KERNEL_TABLE keel_kernels_avx512bf16
#include "devices/cpu/kernels/vector_avx512.h"

#include "devices/cpu/kernels/approximations.h"
#include "devices/cpu/kernels/table.h"
