#include "tensor/dtype.h"

#include "base/half.h"
#include "base/integer.h"

#include <math.h>

enum {
    STAGE = 64
};

/* Floats pass as reals, and the rest as integers. */
typedef union stage {
    double reals[STAGE];
    int64_t integers[STAGE];
} stage;

const char *keel_dtype_name(keel_dtype dtype) {
    return keel_is_dtype(dtype) ? keel_dtypes[dtype].name : NULL;
}

size_t keel_dtype_size(keel_dtype dtype) {
    return keel_is_dtype(dtype) ? (size_t)keel_element_bytes(dtype) : 0;
}

keel_dtype keel_promote(keel_dtype a, keel_dtype b) {
    if (keel_dtype_kind(a) != keel_dtype_kind(b))
        return keel_dtype_kind(a) > keel_dtype_kind(b) ? a : b;
    if (a != b && keel_is_half(a) && keel_is_half(b))
        return KEEL_F32;
    return keel_element_bytes(a) >= keel_element_bytes(b) ? a : b;
}

static int64_t whole_part(double value) {
    if (isnan(value))
        return 0;
    return value >= 0x1p63 ? INT64_MAX : value <= -0x1p63 ? INT64_MIN : (int64_t)value;
}

#define READ_EACH(member, type, convert)                                                           \
    for (int64_t i = 0; i < count; i++)                                                            \
    values->member[i] = convert(((const type *)source)[i * stride])

#define WRITE_EACH(type, expression)                                                               \
    for (int64_t i = 0; i < count; i++)                                                            \
    ((type *)destination)[i * stride] = (type)(expression)

/* The switches have no default, so a dtype that one lacks is a warning. */
static void read_values(stage *values, const void *source, keel_dtype dtype, int64_t stride,
                        int64_t count) {
    switch (dtype) {
    case KEEL_F32:
        READ_EACH(reals, float, (double));
        break;
    case KEEL_BF16:
        READ_EACH(reals, uint16_t, keel_from_bf16);
        break;
    case KEEL_F16:
        READ_EACH(reals, uint16_t, keel_from_f16);
        break;
    case KEEL_F64:
        READ_EACH(reals, double, (double));
        break;
    case KEEL_I64:
        READ_EACH(integers, int64_t, (int64_t));
        break;
    case KEEL_I32:
        READ_EACH(integers, int32_t, (int64_t));
        break;
    case KEEL_U8:
    case KEEL_BOOL:
        READ_EACH(integers, uint8_t, (int64_t));
        break;
    }
}

#define WRITE_AS_DTYPE(whole)                                                                      \
    switch (dtype) {                                                                               \
    case KEEL_F32:                                                                                 \
        WRITE_EACH(float, values[i]);                                                              \
        break;                                                                                     \
    case KEEL_BF16:                                                                                \
        WRITE_EACH(uint16_t, keel_to_bf16((float)values[i]));                                      \
        break;                                                                                     \
    case KEEL_F16:                                                                                 \
        WRITE_EACH(uint16_t, keel_to_f16((float)values[i]));                                       \
        break;                                                                                     \
    case KEEL_F64:                                                                                 \
        WRITE_EACH(double, values[i]);                                                             \
        break;                                                                                     \
    case KEEL_I64:                                                                                 \
        WRITE_EACH(int64_t, whole(values[i]));                                                     \
        break;                                                                                     \
    case KEEL_I32:                                                                                 \
        WRITE_EACH(uint32_t, whole(values[i]));                                                    \
        break;                                                                                     \
    case KEEL_U8:                                                                                  \
        WRITE_EACH(uint8_t, whole(values[i]));                                                     \
        break;                                                                                     \
    case KEEL_BOOL:                                                                                \
        WRITE_EACH(uint8_t, values[i] != 0);                                                       \
        break;                                                                                     \
    }

static void write_reals(void *destination, keel_dtype dtype, int64_t stride, const double *values,
                        int64_t count) {
    WRITE_AS_DTYPE(whole_part)
}

static void write_integers(void *destination, keel_dtype dtype, int64_t stride,
                           const int64_t *values, int64_t count) {
    WRITE_AS_DTYPE((int64_t))
}

static inline void copy_each(char *destination, int64_t destination_stride, const char *source,
                             int64_t source_stride, int64_t count, int64_t bytes) {
    for (int64_t i = 0; i < count; i++)
        memcpy(destination + i * destination_stride * bytes, source + i * source_stride * bytes,
               (size_t)bytes);
}

/* Each call passes a constant size, which turns memcpy into one move. */
static void copy(void *destination, int64_t destination_stride, const void *source,
                 int64_t source_stride, int64_t count, int64_t bytes) {
    if (destination_stride == 1 && source_stride == 1)
        memmove(destination, source, (size_t)(count * bytes));
    else if (bytes == 4)
        copy_each(destination, destination_stride, source, source_stride, count, 4);
    else if (bytes == 8)
        copy_each(destination, destination_stride, source, source_stride, count, 8);
    else if (bytes == 2)
        copy_each(destination, destination_stride, source, source_stride, count, 2);
    else
        copy_each(destination, destination_stride, source, source_stride, count, 1);
}

void keel_convert(void *destination, keel_dtype destination_dtype, int64_t destination_stride,
                  const void *source, keel_dtype source_dtype, int64_t source_stride,
                  int64_t count) {
    if (destination_dtype == source_dtype) {
        copy(destination, destination_stride, source, source_stride, count,
             keel_element_bytes(source_dtype));
        return;
    }
    for (int64_t done = 0; done < count; done += STAGE) {
        int64_t length = keel_smaller(STAGE, count - done);
        const char *from =
            (const char *)source + done * source_stride * keel_element_bytes(source_dtype);
        char *to =
            (char *)destination + done * destination_stride * keel_element_bytes(destination_dtype);
        stage values;
        read_values(&values, from, source_dtype, source_stride, length);
        if (keel_is_float(source_dtype))
            write_reals(to, destination_dtype, destination_stride, values.reals, length);
        else
            write_integers(to, destination_dtype, destination_stride, values.integers, length);
    }
}
