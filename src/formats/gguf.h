/* GGUF: the letters "GGUF", a version, typed metadata by key, a list of the tensors, and then their
 * data. The file lists a tensor's sizes from the last axis to the first. */
#ifndef KEEL_FORMATS_GGUF_H
#define KEEL_FORMATS_GGUF_H

#include "formats/dictionary.h"

#define KEEL_GGUF_MAGIC "GGUF"
#define KEEL_GGUF_ALIGNMENT_KEY "general.alignment"

enum {
    KEEL_GGUF_VERSION = 3,
    KEEL_GGUF_ALIGNMENT = 32,
    KEEL_GGUF_MAX_RANK = 4,
    KEEL_GGUF_NAME_SIZE = 64 /* of a tensor's name, with its terminator */
};

typedef enum keel_gguf_value_type {
    KEEL_GGUF_U8,
    KEEL_GGUF_I8,
    KEEL_GGUF_U16,
    KEEL_GGUF_I16,
    KEEL_GGUF_U32,
    KEEL_GGUF_I32,
    KEEL_GGUF_F32,
    KEEL_GGUF_BOOL,
    KEEL_GGUF_STRING,
    KEEL_GGUF_ARRAY,
    KEEL_GGUF_U64,
    KEEL_GGUF_I64,
    KEEL_GGUF_F64,
    KEEL_GGUF_VALUE_TYPES
} keel_gguf_value_type;

/* Whether it is a file that starts as a GGUF does, or anything but a folder that is named as one.
 */
bool keel_is_gguf(keel_memory *memory, const char *path);

/* The tensors, with no notes. `*metadata` gets an object of all the keys, which is the caller's, or
 * NULL after an error. A number that is not finite is null there. */
keel_dictionary *keel_read_gguf(keel_context *context, const char *path, json_t **metadata);

/* How a type of tensor is stored: each `values` values of a row take `bytes`. */
typedef struct keel_gguf_type {
    uint32_t id;
    int64_t values, bytes;
    const keel_stored_type *type;    /* NULL if GGUF has no such type */
    const keel_block_format *format; /* NULL unless keel has it as one */
} keel_gguf_type;

keel_gguf_type keel_gguf_type_by_id(uint32_t id);

/* That of the block format, or if that is NULL, of the dtype. */
keel_gguf_type keel_gguf_type_of(keel_dtype dtype, const keel_block_format *format);

/* A tensor that is to be written. */
typedef struct keel_gguf_tensor {
    char name[KEEL_GGUF_NAME_SIZE];
    keel_shape shape;
    keel_gguf_type type;
    int64_t head_rows; /* as in keel_stored */
} keel_gguf_tensor;

/* A tensor of that shape in any dtype, layout and device; or with a format, its blocks as u8. */
typedef struct keel_gguf_values {
    keel_tensor *tensor;
    const keel_block_format *format;
} keel_gguf_values;

typedef struct keel_gguf_content {
    /* An integer is written as a u32, in an array as an i32, or as an i64 if it must be; a real as
     * an f32. */
    json_t *metadata;
    int64_t count;
    const keel_gguf_tensor *tensors;
    keel_gguf_values (*fetch)(void *user, int64_t index); /* in a scope of its own */
    void *user;
} keel_gguf_content;

/* Replaces the file atomically, as a task of notes.h. It converts some rows at a time. */
bool keel_write_gguf(keel_context *context, const char *path, const keel_gguf_content *content);

#endif
