/* Tensors that PyTorch computed, from the file that tests/fixtures/make_pytorch.py writes. */
#ifndef KEEL_TESTS_SUPPORT_FIXTURE_H
#define KEEL_TESTS_SUPPORT_FIXTURE_H

#include "support/harness.h"

/* The tensor PREFIX.NAME, with floats in `dtype`; NULL if there is none. */
keel_tensor *fixture(keel_context *where, const char *prefix, const char *name, keel_dtype dtype);

#endif
