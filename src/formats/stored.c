#include "formats/stored.h"

#include "base/half.h"
#include "os/memory_limit.h"

#include <keel/keel.h>

#include <math.h>
#include <string.h>
#include <zlib.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are read as they are");

enum {
    VALUES_AT_ONCE = 1 << 16,
    VALUES_TO_TURN = 1 << 20
};

static uint64_t from_unsigned(uint64_t bits) {
    return bits;
}

static uint64_t from_i8(uint64_t bits) {
    return (bits ^ 0x80) - 0x80;
}

static uint64_t from_i16(uint64_t bits) {
    return (bits ^ 0x8000) - 0x8000;
}

static uint64_t from_bool(uint64_t bits) {
    return bits != 0;
}

/* E5M2 is the upper half of an f16. */
static uint64_t from_e5m2(uint64_t bits) {
    return bits << 8;
}

/* E4M3 has a bias of 7, no infinity, and one NaN of each sign. */
static uint64_t from_e4m3(uint64_t bits) {
    int exponent = (int)(bits >> 3 & 15), fraction = (int)(bits & 7);
    float value = (bits & 0x7F) == 0x7F ? NAN
                  : exponent == 0       ? ldexpf((float)fraction, -9)
                                        : ldexpf((float)(8 + fraction), exponent - 10);
    return keel_to_f16(bits & 0x80 ? -value : value);
}

/* keel's own dtypes come first, in their order. */
static const keel_stored_type types[] = {
    {"f32", "F32", 'f', 32, KEEL_F32},
    {"bf16", "BF16", 0, 16, KEEL_BF16},
    {"f16", "F16", 'f', 16, KEEL_F16},
    {"f64", "F64", 'f', 64, KEEL_F64},
    {"i64", "I64", 'i', 64, KEEL_I64},
    {"i32", "I32", 'i', 32, KEEL_I32},
    {"u8", "U8", 'u', 8, KEEL_U8},
    {"bool", "BOOL", 'b', 8, KEEL_BOOL, from_bool},
    {"i8", "I8", 'i', 8, KEEL_I32, from_i8},
    {"i16", "I16", 'i', 16, KEEL_I32, from_i16},
    {"u16", "U16", 'u', 16, KEEL_I32, from_unsigned},
    {"u32", "U32", 'u', 32, KEEL_I64, from_unsigned},
    {"u64", "U64", 'u', 64, KEEL_I64, from_unsigned},
    {"f8_e5m2", "F8_E5M2", 0, 8, KEEL_F16, from_e5m2},
    {"f8_e4m3", "F8_E4M3", 0, 8, KEEL_F16, from_e4m3},
    {"f8_e8m0", "F8_E8M0", 0, 8, -1},
    {"f8_e4m3fnuz", "F8_E4M3FNUZ", 0, 8, -1},
    {"f8_e5m2fnuz", "F8_E5M2FNUZ", 0, 8, -1},
    {"f6_e2m3", "F6_E2M3", 0, 6, -1},
    {"f6_e3m2", "F6_E3M2", 0, 6, -1},
    {"f4", "F4", 0, 4, -1},
    {"c64", "C64", 'c', 64, -1},
    {"c128", "", 'c', 128, -1},
    {"f128", "", 'f', 128, -1},
};

const keel_stored_type *keel_type_in_safetensors(const char *name) {
    for (int i = 0; *name && i < KEEL_COUNT(types); i++)
        if (strcmp(types[i].safetensors, name) == 0)
            return &types[i];
    return NULL;
}

const keel_stored_type *keel_type_in_npy(char kind, int bits) {
    for (int i = 0; kind && i < KEEL_COUNT(types); i++)
        if (types[i].kind == kind && types[i].bits == bits)
            return &types[i];
    return NULL;
}

const keel_stored_type *keel_type_of(keel_dtype dtype) {
    return &types[dtype];
}

int64_t keel_stored_bytes(const keel_stored_type *type, const keel_shape *shape) {
    int64_t bits;
    return keel_shape_is_addressable(shape) &&
                   !__builtin_mul_overflow(keel_shape_count(shape), type->bits, &bits) &&
                   bits % 8 == 0
               ? bits / 8
               : -1;
}

/* In place, from the end, because a value may grow. */
static bool convert(keel_context *context, const keel_stored *stored, uint8_t *values,
                    int64_t count) {
    const keel_stored_type *type = stored->type;
    int64_t size = type->bits / 8, wide_size = keel_element_bytes((keel_dtype)type->dtype);
    for (int64_t i = count - 1; i >= 0 && (type->widen || stored->big_endian); i--) {
        uint64_t bits = keel_read_bytes(values + i * size, (int)size, stored->big_endian);
        if (type->kind == 'u' && bits > INT64_MAX)
            return KEEL_REFUSE(context, KEEL_ERROR_DTYPE,
                               "%s: the u64 value %" PRIu64 " is too large for i64", stored->source,
                               bits);
        bits = type->widen ? type->widen(bits) : bits;
        memcpy(values + i * wide_size, &bits, (size_t)wide_size);
    }
    return true;
}

/* The values of a file as a grid: `layers` blocks of `height` lines of `width` values. From each
 * block come `count` lines: those that `lines` lists, or if that is NULL those from `first`. */
typedef struct selection {
    int64_t layers, height, width;
    int64_t first, count;
    const int64_t *lines;
} selection;

static int64_t interleaved_row(int64_t row, int64_t head_rows) {
    int64_t within = row % head_rows, half = head_rows / 2;
    return row - within + 2 * (within % half) + within / half;
}

/* Lines that follow each other take one read. */
static bool read_lines(const keel_stored *stored, const selection *part, uint8_t *values) {
    int64_t line_bytes = part->width * (stored->type->bits / 8);
    for (int64_t layer = 0; layer < part->layers; layer++) {
        for (int64_t i = 0, run; i < part->count; i += run, values += run * line_bytes) {
            int64_t line = part->lines ? part->lines[i] : part->first + i;
            run = part->lines || stored->head_rows ? 1 : part->count;
            if (stored->head_rows)
                line = interleaved_row(line, stored->head_rows);
            while (!stored->head_rows && i + run < part->count &&
                   part->lines[i + run] == line + run)
                run++;
            if (!keel_contents_read(stored->contents, stored->source,
                                    stored->offset +
                                        (uint64_t)((layer * part->height + line) * line_bytes),
                                    values, (size_t)(run * line_bytes)))
                return false;
        }
    }
    return true;
}

static keel_tensor *new_tensor(keel_context *context, const keel_stored *stored,
                               const keel_shape *shape) {
    keel_dtype dtype = (keel_dtype)stored->type->dtype;
    keel_tensor *tensor =
        keel_check_memory_limit(&context->error, stored->source, "a tensor",
                                (uint64_t)(keel_shape_count(shape) * keel_element_bytes(dtype)))
            ? keel_tensor_new(context, context->cpu, dtype, shape)
            : NULL;
    keel_error_blame_file(&context->error, stored->source);
    return tensor;
}

/* It has that shape, and the file's order of values. */
static keel_tensor *read_part(keel_context *context, const keel_stored *stored, keel_shape shape,
                              selection part) {
    keel_shape in_file = shape;
    int64_t axes[KEEL_MAX_RANK], count = keel_shape_count(&shape);
    for (int axis = 0; axis < shape.rank; axis++) {
        axes[axis] = stored->column_major ? shape.rank - 1 - axis : axis;
        in_file.sizes[axis] = shape.sizes[axes[axis]];
    }
    keel_tensor *tensor = new_tensor(context, stored, &in_file);
    uint8_t *values = (uint8_t *)keel_data(tensor);
    if (!values || (count > 0 && !read_lines(stored, &part, values)) ||
        !keel_contents_check(stored->contents, stored->source) ||
        !convert(context, stored, values, count))
        return NULL;
    return stored->column_major ? keel_permute(tensor, shape.rank, axes) : tensor;
}

/* A few columns at a time, so that no second copy of the whole is held. */
static keel_tensor *read_column_major(keel_context *context, const keel_stored *stored) {
    keel_tensor *whole = new_tensor(context, stored, &stored->shape);
    int last = stored->shape.rank - 1;
    int64_t columns = stored->shape.sizes[last], width = keel_shape_count(&stored->shape) / columns,
            each = keel_divide_up(VALUES_TO_TURN, width);
    for (int64_t first = 0; first < columns && keel_usable(context); first += each) {
        keel_shape shape = stored->shape;
        shape.sizes[last] = keel_smaller(each, columns - first);
        keel_scope scope = keel_scope_begin(context);
        keel_assign(keel_slice(whole, last, first, first + each, 1),
                    read_part(context, stored, shape,
                              (selection){1, columns, width, first, shape.sizes[last]}));
        keel_scope_end(scope);
    }
    return keel_usable(context) ? whole : NULL;
}

static bool check_readable(keel_context *context, const keel_stored *stored, const char *name) {
    return stored->type->dtype >= 0 ||
           KEEL_REFUSE(context, KEEL_ERROR_DTYPE, "%s: %s%s%sthe dtype %s is not supported",
                       stored->source, name ? "\"" : "", name ? name : "", name ? "\": " : "",
                       stored->type->name);
}

/* Only a matrix in blocks can be column-major. */
static keel_stored as_bytes(const keel_stored *stored) {
    keel_stored bytes = *stored;
    int64_t *sizes = bytes.shape.sizes, last = bytes.shape.rank - 1;
    if (stored->column_major) {
        sizes[0] = stored->shape.sizes[1];
        sizes[1] = stored->shape.sizes[0];
    }
    sizes[last] = sizes[last] / stored->format->values * stored->format->bytes;
    bytes.type = keel_type_of(KEEL_U8);
    bytes.format = NULL;
    bytes.column_major = false;
    return bytes;
}

keel_tensor *keel_stored_blocks(keel_context *context, const keel_stored *stored) {
    keel_stored bytes = as_bytes(stored);
    return keel_stored_tensor(context, &bytes, NULL);
}

static keel_tensor *unpack_all(keel_context *context, const keel_stored *stored) {
    if (!keel_check_memory_limit(&context->error, stored->source, "a tensor",
                                 (uint64_t)keel_shape_count(&stored->shape) * sizeof(float)))
        return NULL;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *values = keel_dequantize(keel_stored_blocks(context, stored), stored->format->id);
    return keel_scope_escape(
        scope, stored->column_major ? keel_contiguous(keel_transpose(values, 0, 1)) : values);
}

static keel_tensor *unpack_rows(keel_context *context, const keel_stored *stored, int64_t count,
                                const int64_t *rows) {
    keel_stored bytes = as_bytes(stored);
    keel_scope scope = keel_scope_begin(context);
    if (stored->shape.rank > 1 && !stored->column_major)
        return keel_scope_escape(
            scope, keel_dequantize(keel_stored_rows(context, &bytes, NULL, count, rows),
                                   stored->format->id));
    keel_tensor *numbers =
        keel_to_device(keel_from_data(context, rows, KEEL_I64, 1, &count), "cpu");
    return keel_scope_escape(scope, keel_index_select(unpack_all(context, stored), 0, numbers));
}

keel_tensor *keel_stored_tensor(keel_context *context, const keel_stored *stored,
                                const char *name) {
    if (!check_readable(context, stored, name))
        return NULL;
    if (stored->format)
        return unpack_all(context, stored);
    if (stored->head_rows)
        return keel_stored_rows(context, stored, name, stored->shape.sizes[0], NULL);
    keel_contents *contents = stored->contents;
    const keel_stored_type *type = stored->type;
    int64_t count = keel_shape_count(&stored->shape);
    bool turns = stored->column_major && stored->shape.rank > 1 && count > 0;
    if (contents->lends && !turns && !type->widen && !stored->big_endian &&
        (uintptr_t)(contents->data + stored->offset) % (size_t)(type->bits / 8) == 0) {
        contents->references++;
        return keel_wrap(context, contents->data + stored->offset, (keel_dtype)type->dtype,
                         stored->shape.rank, stored->shape.sizes, NULL, keel_contents_release,
                         contents);
    }
    keel_scope scope = keel_scope_begin(context);
    return keel_scope_escape(
        scope, turns ? read_column_major(context, stored)
                     : read_part(context, stored, stored->shape, (selection){1, 1, count, 0, 1}));
}

keel_tensor *keel_stored_rows(keel_context *context, const keel_stored *stored, const char *name,
                              int64_t count, const int64_t *rows) {
    keel_shape shape = stored->shape;
    shape.sizes[0] = count;
    if (!check_readable(context, stored, name) ||
        !keel_check_shape(context, "dictionary_get_rows", &shape))
        return NULL;
    if (stored->format)
        return unpack_rows(context, stored, count, rows);
    int64_t height = stored->shape.sizes[0],
            row_size = keel_shape_count(&stored->shape) / keel_larger(height, 1);
    selection part = {stored->column_major ? row_size : 1, height,
                      stored->column_major ? 1 : row_size, .count = count, .lines = rows};
    keel_scope scope = keel_scope_begin(context);
    return keel_scope_escape(scope, keel_contiguous(read_part(context, stored, shape, part)));
}

bool keel_write_values(keel_writer *writer, keel_tensor *tensor, keel_dtype dtype, uint32_t *crc) {
    keel_context *context = keel_tensor_context(tensor);
    if (!keel_usable(context))
        return false;
    keel_scope scope = keel_scope_begin(context);
    int64_t total = keel_numel(tensor), size = keel_element_bytes(dtype);
    keel_tensor *flat = keel_reshape(keel_detach(tensor), 1, &total);
    uint8_t *piece = keel_allocate(&context->memory, (size_t)(VALUES_AT_ONCE * size));
    for (int64_t first = 0; first < total && keel_usable(context); first += VALUES_AT_ONCE) {
        int64_t count = keel_smaller(VALUES_AT_ONCE, total - first);
        keel_scope inner = keel_scope_begin(context);
        if (keel_read(keel_slice(flat, 0, first, first + count, 1), piece, dtype, count) &&
            keel_writer_append(writer, piece, (size_t)(count * size)) && crc)
            *crc = (uint32_t)crc32_z(*crc, piece, (size_t)(count * size));
        keel_scope_end(inner);
    }
    keel_free(&context->memory, piece);
    keel_scope_end(scope);
    return keel_usable(context);
}
