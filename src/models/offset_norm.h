/* Gemma's RMS norm, which multiplies by 1 + weight. Its weight starts at 0. */
#ifndef KEEL_MODELS_OFFSET_NORM_H
#define KEEL_MODELS_OFFSET_NORM_H

#include <keel/module.h>

keel_module *keel_offset_rms_norm(keel_context *context, int64_t width, double epsilon);

#endif
