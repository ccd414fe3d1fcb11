/* keel: a deep-learning training library. types.h states the rules that every call follows. */
#ifndef KEEL_KEEL_H
#define KEEL_KEEL_H

#include <keel/activation.h>
#include <keel/attention.h>
#include <keel/autograd.h>
#include <keel/capture.h>
#include <keel/categorical.h>
#include <keel/checkpoint.h>
#include <keel/constraint.h>
#include <keel/context.h>
#include <keel/convolution.h>
#include <keel/create.h>
#include <keel/crf.h>
#include <keel/data.h>
#include <keel/device.h>
#include <keel/dictionary.h>
#include <keel/divergence.h>
#include <keel/dlpack.h>
#include <keel/elementwise.h>
#include <keel/events.h>
#include <keel/files.h>
#include <keel/generate.h>
#include <keel/index.h>
#include <keel/language.h>
#include <keel/layers.h>
#include <keel/loss.h>
#include <keel/matmul.h>
#include <keel/memory.h>
#include <keel/models.h>
#include <keel/module.h>
#include <keel/notes.h>
#include <keel/optimizer.h>
#include <keel/precision.h>
#include <keel/predict.h>
#include <keel/profile.h>
#include <keel/ranks.h>
#include <keel/recurrent.h>
#include <keel/reduce.h>
#include <keel/search.h>
#include <keel/shape.h>
#include <keel/tensor.h>
#include <keel/tokenizer.h>
#include <keel/train.h>
#include <keel/types.h>

#endif
