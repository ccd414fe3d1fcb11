#include "os/bindings.h"

#include "base/number.h"

#include <dlfcn.h>
#include <string.h>

bool keel_load_library(keel_error *error, const char *files, const char *names, void *table) {
    void *library = NULL;
    char file[64] = "";
    for (const char *rest = files; *rest && !library;
         rest += strlen(file) + (rest[strlen(file)] == ' ')) {
        keel_format(file, sizeof file, "%.*s", (int)strcspn(rest, " "), rest);
        library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    }
    if (!library)
        return keel_error_set(error, KEEL_ERROR_DEVICE, "cannot load %s%s (%s)",
                              strchr(files, ' ') ? "any of " : "", files, dlerror());
    for (char *slot = table; *names; names += strlen(names) + 1, slot += sizeof(void *)) {
        void *function = dlsym(library, names);
        if (!function)
            return keel_error_set(error, KEEL_ERROR_DEVICE, "%s is too old: it has no %s", file,
                                  names);
        memcpy(slot, &function, sizeof function);
    }
    return true;
}
