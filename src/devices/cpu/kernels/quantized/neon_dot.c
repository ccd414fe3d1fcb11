/* The loops for quantized weights on Arm with its dot product, which the compiler's flags turn on.
 */
#define KEEL_QUANTIZED_TABLE keel_quantized_neon_dot
#include "devices/cpu/kernels/quantized/words_neon.h"

#include "devices/cpu/kernels/quantized/products.h"
