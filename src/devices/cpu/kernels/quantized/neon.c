/* The loops for quantized weights on any 64-bit Arm. */
#define KEEL_QUANTIZED_TABLE keel_quantized_neon
#include "devices/cpu/kernels/quantized/words_neon.h"

#include "devices/cpu/kernels/quantized/products.h"
