/* The kernels for f64, on every processor. */
#define KEEL_KERNEL_TABLE keel_kernels_f64
#define KEEL_VECTOR_F64
#include "devices/cpu/kernels/vector_scalar.h"

#include "devices/cpu/kernels/table.h"
