/* The reference kernels for f32. */
#define KEEL_KERNEL_TABLE keel_kernels_scalar
#include "devices/cpu/kernels/vector_scalar.h"

#include "devices/cpu/kernels/table.h"
