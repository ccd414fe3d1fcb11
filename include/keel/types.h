/* The types and macros that every other keel header shares.
 *
 * These rules hold for the whole API:
 *
 *  - The first error sticks to the context until keel_clear_error. While it stands, calls do
 *    nothing. A call that fails returns NULL, 0, NaN or false, and every call accepts NULL, so
 *    calls nest and one keel_ok covers them all. Scopes, freeing, clearing gradients and setting
 *    modes still work. A call that is given no object at all has no context to leave an error in.
 *  - A tensor that a call returns belongs to the innermost open scope, unless the call says that
 *    it is borrowed. Every other object belongs to its context, and its _free only ends it sooner.
 *  - keel copies what it needs of your options, lists and strings before the call returns. It keeps
 *    the `user` pointer of a callback, and memory that it is given to wrap or to checkpoint.
 *  - An options pointer may be NULL for the defaults. Otherwise the struct must first go through
 *    its init function, as in keel_adamw_options_init(&options, sizeof options).
 *  - One thread uses a context at a time. Separate contexts run side by side.
 */
#ifndef KEEL_TYPES_H
#define KEEL_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KEEL_VERSION_MAJOR 1
#define KEEL_VERSION_MINOR 1
#define KEEL_VERSION_PATCH 0

/* The most axes that a tensor can have. */
#define KEEL_MAX_RANK 8

#if defined(__GNUC__)
#define KEEL_API __attribute__((visibility("default")))
#define KEEL_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#else
#define KEEL_API
#define KEEL_PRINTF(format_index)
#endif

/* KEEL_SHAPE(2, 3) and KEEL_AXES(0, -1) each stand for two arguments: a count and an array. They
 * evaluate each of their own arguments once. */
#ifdef __cplusplus
#include <initializer_list>
#include <tuple>
#define KEEL_BEGIN_DECLARATIONS extern "C" {
#define KEEL_END_DECLARATIONS }
#define KEEL_SHAPE(...)                                                                            \
    static_cast<int>(std::tuple_size<decltype(std::make_tuple(__VA_ARGS__))>::value),              \
        std::initializer_list<int64_t>{__VA_ARGS__}.begin()
#else
#define KEEL_BEGIN_DECLARATIONS
#define KEEL_END_DECLARATIONS
#define KEEL_SHAPE(...)                                                                            \
    (int)(sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t)),                               \
        ((const int64_t[]){__VA_ARGS__})
#endif
#define KEEL_AXES(...) KEEL_SHAPE(__VA_ARGS__)

/* The shape [] of a single value, and the axis list that means every axis. */
#define KEEL_SCALAR_SHAPE 0, NULL
#define KEEL_ALL_AXES 0, NULL

KEEL_BEGIN_DECLARATIONS

typedef struct keel_context keel_context;
typedef struct keel_tensor keel_tensor;
typedef struct keel_module keel_module;
typedef struct keel_optimizer keel_optimizer;
typedef struct keel_loader keel_loader;
typedef struct keel_step keel_step;
typedef struct keel_communicator keel_communicator;

/* Element types. KEEL_BOOL takes a byte that holds 0 or 1. */
typedef enum keel_dtype {
    KEEL_F32 = 0,
    KEEL_BF16 = 1,
    KEEL_F16 = 2,
    KEEL_F64 = 3,
    KEEL_I64 = 4,
    KEEL_I32 = 5,
    KEEL_U8 = 6,
    KEEL_BOOL = 7
} keel_dtype;

/* Later versions may add values, here and to every other enum. */
typedef enum keel_status {
    KEEL_OK = 0,
    KEEL_ERROR_ARGUMENT = 1, /* a NULL, a value out of range, options that skipped their init */
    KEEL_ERROR_SHAPE = 2,    /* shapes or axes that do not fit */
    KEEL_ERROR_DTYPE = 3,
    KEEL_ERROR_INDEX = 4, /* an index or a class in a tensor's data is out of range */
    KEEL_ERROR_MEMORY = 5,
    KEEL_ERROR_FILE = 6,   /* a file cannot be opened, read or written */
    KEEL_ERROR_FORMAT = 7, /* a file's content is wrong */
    KEEL_ERROR_STATE = 8,  /* the call is not possible now */
    KEEL_ERROR_DEVICE = 9,
    KEEL_ERROR_USER = 10,       /* raised by the caller's own code */
    KEEL_ERROR_CAPTURE = 11,    /* a step cannot be captured */
    KEEL_ERROR_DIVERGED = 12,   /* see divergence.h */
    KEEL_ERROR_RANKS = 13,      /* the ranks are out of step, or have lost each other */
    KEEL_ERROR_INTERRUPTED = 14 /* see keel_interrupt */
} keel_status;

/* Tells the caller that keel has finished with memory or a `user` pointer of theirs. */
typedef void (*keel_release_function)(void *user);

/* The library's version as "MAJOR.MINOR.PATCH". */
KEEL_API const char *keel_version(void);

/* "f32", "bf16", "f16", "f64", "i64", "i32", "u8" or "bool"; NULL for any other value. */
KEEL_API const char *keel_dtype_name(keel_dtype dtype);

/* Bytes an element; 0 for a value that is no dtype. */
KEEL_API size_t keel_dtype_size(keel_dtype dtype);

KEEL_END_DECLARATIONS

#endif
