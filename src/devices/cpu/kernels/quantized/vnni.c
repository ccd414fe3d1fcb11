/* The loops for quantized weights on AVX-512 with VNNI, which the compiler's flags turn on. */
#define KEEL_QUANTIZED_TABLE keel_quantized_vnni
#include "devices/cpu/kernels/quantized/words_vnni.h"

#include "devices/cpu/kernels/quantized/products.h"
