/* JSON as Python writes it, which may hold whole numbers of any size, NaN and Infinity. */
#ifndef KEEL_BASE_PYTHON_JSON_H
#define KEEL_BASE_PYTHON_JSON_H

#include "base/json.h"

/* As keel_json_parse, for a C string. A whole number past 64 bits becomes a real one, an infinity
 * 1e308, and NaN the string "NaN". */
json_t *keel_python_json_parse(keel_memory *memory, const char *source, const char *text);

#endif
