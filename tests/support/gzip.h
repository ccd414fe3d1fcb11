/* Gzipped bytes for tests of readers. */
#ifndef KEEL_TESTS_SUPPORT_GZIP_H
#define KEEL_TESTS_SUPPORT_GZIP_H

#include <stddef.h>

/* Writes one gzip member, and returns its size. */
size_t gzip_into(void *destination, size_t room, const void *data, size_t size);

#endif
