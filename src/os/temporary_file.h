/* Room for decoded data that need not fit in memory. */
#ifndef KEEL_OS_TEMPORARY_FILE_H
#define KEEL_OS_TEMPORARY_FILE_H

#include "base/memory.h"

/* A file with no name and that size, or -1 after an error that names `source`. A small one lies in
 * memory. A large one lies in TMPDIR or else /var/tmp, where the system caches what it has room
 * for.
 */
int keel_open_temporary_file(keel_memory *memory, uint64_t bytes, const char *source);

#endif
