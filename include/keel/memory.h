/* How much memory is held, and by what. */
#ifndef KEEL_MEMORY_H
#define KEEL_MEMORY_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

/* Bytes that the context has in use on a device, and the most that it ever had. NULL means the
 * default device, and one that the context has not opened holds 0. Neither counts the blocks that
 * are kept for reuse, which keel_trim_memory hands back. */
KEEL_API size_t keel_memory_used(const keel_context *context, const char *device);
KEEL_API size_t keel_memory_peak(const keel_context *context, const char *device);
KEEL_API void keel_trim_memory(keel_context *context);

/* The resident bytes of the whole process, now and at most; 0 where the system does not say. */
KEEL_API size_t keel_process_memory_used(void);
KEEL_API size_t keel_process_memory_peak(void);

/* Replaces `path` atomically with a pprof profile of the bytes that the context holds. Each sample
 * has the tags `device`, `module` and `kind`, which is parameter, gradient, optimizer, activation,
 * data, workspace or cache. */
KEEL_API bool keel_save_memory_profile(keel_context *context, const char *path);

/* Does that now, and again every `seconds` for as long as the context computes. Only this first
 * write can raise an error; after a later failure the file stays as it was. A NULL path ends it. */
KEEL_API bool keel_follow_memory(keel_context *context, const char *path, double seconds);

KEEL_END_DECLARATIONS

#endif
