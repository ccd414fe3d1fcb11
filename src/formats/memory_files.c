#include "tensor/context.h"

#include <keel/files.h>

bool keel_add_memory_file(keel_context *context, const char *path, const void *bytes, size_t size,
                          keel_release_function release, void *user) {
    if (keel_usable(context) && path && (bytes || size == 0))
        return keel_put_memory_file(&context->memory, path, bytes, size, release, user);
    if (release)
        release(user);
    return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "add_memory_file: needs a path and bytes");
}

void keel_remove_memory_files(keel_context *context, const char *path) {
    if (context && path && *path)
        keel_remove_memory_tree(&context->memory, path);
}
