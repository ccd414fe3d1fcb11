/* The reference loops for quantized weights. */
#define KEEL_QUANTIZED_TABLE keel_quantized_scalar
#include "devices/cpu/kernels/quantized/words_scalar.h"

#include "devices/cpu/kernels/quantized/products.h"
