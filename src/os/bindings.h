/* Bindings to vendors' libraries, which are loaded when they are needed.
 *
 * A library is one list, API(TYPE, CONSTANT, CALL), under the vendor's own names:
 *
 *     TYPE(CUstream, void *)                      with a type of the same size
 *     CONSTANT(CUDA_SUCCESS, 0)
 *     CALL(CUresult, cuInit, unsigned int)        the result, the name and the parameters
 *
 * The macros here make the types, the table of pointers and the names to load from it. With
 * KEEL_CHECKS_BINDINGS, and the vendor's header before it, they assert that it is right instead. */
#ifndef KEEL_OS_BINDINGS_H
#define KEEL_OS_BINDINGS_H

#include "base/error.h"

#define KEEL_BIND_NOTHING(...)

#ifdef KEEL_CHECKS_BINDINGS
#define KEEL_BIND_TYPE(name, own) _Static_assert(sizeof(name) == sizeof(own), #name);
#define KEEL_BIND_CONSTANT(name, value) _Static_assert((name) == (value), #name);
#define KEEL_BIND_SIGNATURE(result, name, ...)                                                     \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), result(__VA_ARGS__)), #name);
#define KEEL_BIND(library, API) API(KEEL_BIND_TYPE, KEEL_BIND_CONSTANT, KEEL_BIND_SIGNATURE)
#else
#define KEEL_BIND_TYPE(name, own) typedef own name;
#define KEEL_BIND_CONSTANT(name, value)                                                            \
    enum {                                                                                         \
        name = (value)                                                                             \
    };
#define KEEL_BIND_POINTER(result, name, ...) result (*name)(__VA_ARGS__);
#define KEEL_BIND_NAME(result, name, ...) #name "\0"

/* Declares the table keel_LIBRARY, and keel_load_LIBRARY(error, files, &table). */
#define KEEL_BIND(library, API)                                                                    \
    API(KEEL_BIND_TYPE, KEEL_BIND_CONSTANT, KEEL_BIND_NOTHING)                                     \
    typedef struct keel_##library {                                                                \
        API(KEEL_BIND_NOTHING, KEEL_BIND_NOTHING, KEEL_BIND_POINTER)                               \
    } keel_##library;                                                                              \
    static inline bool keel_load_##library(keel_error *error, const char *files,                   \
                                           keel_##library *table) {                                \
        return keel_load_library(                                                                  \
            error, files, API(KEEL_BIND_NOTHING, KEEL_BIND_NOTHING, KEEL_BIND_NAME), table);       \
    }
#endif

/* Calls a function of a table, and gives check(owner, its name, its result). */
#define KEEL_CHECKED(check, owner, table, name, ...) check(owner, #name, (table).name(__VA_ARGS__))

/* Loads the first of `files`, which have spaces between them, that is there; and fills the table
 * with the functions of `names`, each of which ends in a zero. It stays loaded, since drivers keep
 * threads. */
bool keel_load_library(keel_error *error, const char *files, const char *names, void *table);

#endif
