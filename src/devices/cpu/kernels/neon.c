/* The kernels for NEON. */
#define KEEL_KERNEL_TABLE keel_kernels_neon
#include "devices/cpu/kernels/vector_neon.h"

#include "devices/cpu/kernels/approximations.h"
#include "devices/cpu/kernels/table.h"
