/* The loops for quantized weights on AVX2, and on AVX-512 that lacks VNNI. */
#define KEEL_QUANTIZED_TABLE keel_quantized_avx2
#include "devices/cpu/kernels/quantized/words_avx2.h"

#include "devices/cpu/kernels/quantized/products.h"
