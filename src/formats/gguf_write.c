#include "base/half.h"
#include "base/notes.h"
#include "formats/gguf.h"
#include "ops/quantized.h"

#include <keel/keel.h>

#include <math.h>

enum {
    VALUES_AT_ONCE = 1 << 18
};

#define LARGEST_F16 65504.0f

typedef struct writing {
    keel_context *context;
    const keel_gguf_content *content;
    keel_writer writer;
    keel_text header;
    int64_t total_bytes;
    const char *task;
} writing;

static void put_number(writing *self, uint64_t value, size_t bytes) {
    keel_text_add(&self->context->memory, &self->header, (const char *)&value, bytes);
}

static void put_string(writing *self, const char *text, size_t length) {
    put_number(self, length, 8);
    keel_text_add(&self->context->memory, &self->header, text, length);
}

/* KEEL_GGUF_VALUE_TYPES if it has none. A null stands for NaN. */
static keel_gguf_value_type type_of_scalar(const json_t *value, bool is_item) {
    json_int_t number = json_integer_value(value);
    if (json_is_integer(value))
        return !is_item && number >= 0 && number <= UINT32_MAX ? KEEL_GGUF_U32
               : number >= INT32_MIN && number <= INT32_MAX    ? KEEL_GGUF_I32
                                                               : KEEL_GGUF_I64;
    return json_is_string(value)                        ? KEEL_GGUF_STRING
           : json_is_boolean(value)                     ? KEEL_GGUF_BOOL
           : json_is_real(value) || json_is_null(value) ? KEEL_GGUF_F32
                                                        : KEEL_GGUF_VALUE_TYPES;
}

static bool is_number(keel_gguf_value_type type) {
    return type == KEEL_GGUF_I32 || type == KEEL_GGUF_I64 || type == KEEL_GGUF_F32;
}

static keel_gguf_value_type type_of_items(const json_t *array) {
    keel_gguf_value_type type = KEEL_GGUF_STRING;
    for (size_t i = 0; i < json_array_size(array); i++) {
        keel_gguf_value_type own = type_of_scalar(json_array_get(array, i), true);
        if (i == 0 || own == type)
            type = own;
        else if (is_number(own) && is_number(type))
            type = own == KEEL_GGUF_F32 || type == KEEL_GGUF_F32 ? KEEL_GGUF_F32 : KEEL_GGUF_I64;
        else
            return KEEL_GGUF_VALUE_TYPES;
    }
    return type;
}

static void put_scalar(writing *self, const json_t *value, keel_gguf_value_type type) {
    if (type == KEEL_GGUF_STRING)
        put_string(self, json_string_value(value), json_string_length(value));
    else if (type == KEEL_GGUF_BOOL)
        put_number(self, json_is_true(value), 1);
    else if (type == KEEL_GGUF_F32)
        put_number(self,
                   keel_float_bits(json_is_null(value) ? NAN : (float)json_number_value(value)), 4);
    else
        put_number(self, (uint64_t)json_integer_value(value), type == KEEL_GGUF_I64 ? 8 : 4);
}

static void put_key(writing *self, const char *key, const json_t *value) {
    bool is_array = json_is_array(value);
    keel_gguf_value_type type = is_array ? type_of_items(value) : type_of_scalar(value, false);
    if (type == KEEL_GGUF_VALUE_TYPES) {
        keel_raise(
            self->context, KEEL_ERROR_ARGUMENT,
            "%s: \"%s\": GGUF holds only a number, a bool, a string, or a list of one of those",
            self->writer.path, key);
        return;
    }
    put_string(self, key, strlen(key));
    put_number(self, is_array ? KEEL_GGUF_ARRAY : type, 4);
    if (!is_array) {
        put_scalar(self, value, type);
        return;
    }
    put_number(self, type, 4);
    put_number(self, json_array_size(value), 8);
    for (size_t i = 0; i < json_array_size(value); i++)
        put_scalar(self, json_array_get(value, i), type);
}

static bool pad(writing *self) {
    static const char zeros[KEEL_GGUF_ALIGNMENT];
    return keel_writer_append(&self->writer, zeros, -self->writer.size % KEEL_GGUF_ALIGNMENT);
}

static void write_header(writing *self) {
    const keel_gguf_content *content = self->content;
    keel_text_append(&self->context->memory, &self->header, KEEL_GGUF_MAGIC);
    put_number(self, KEEL_GGUF_VERSION, 4);
    put_number(self, (uint64_t)content->count, 8);
    put_number(self, json_object_size(content->metadata), 8);
    const char *key;
    json_t *value;
    json_object_foreach(content->metadata, key, value) {
        put_key(self, key, value);
    }
    int64_t offset = 0;
    for (int64_t i = 0; i < content->count; i++) {
        const keel_gguf_tensor *tensor = &content->tensors[i];
        put_string(self, tensor->name, strlen(tensor->name));
        put_number(self, (uint64_t)tensor->shape.rank, 4);
        for (int axis = tensor->shape.rank - 1; axis >= 0; axis--)
            put_number(self, (uint64_t)tensor->shape.sizes[axis], 8);
        put_number(self, tensor->type.id, 4);
        put_number(self, (uint64_t)offset, 8);
        offset += keel_round_up(keel_shape_count(&tensor->shape) / tensor->type.values *
                                    tensor->type.bytes,
                                KEEL_GGUF_ALIGNMENT);
    }
    self->total_bytes = keel_round_up(self->header.count, KEEL_GGUF_ALIGNMENT) + offset;
    keel_writer_append(&self->writer, self->header.items, (size_t)self->header.count);
    pad(self);
}

/* What becomes those rows of the file, contiguous on the CPU. */
static keel_tensor *gather_rows(keel_tensor *matrix, keel_range rows, int64_t head_rows) {
    keel_context *context = keel_tensor_context(matrix);
    keel_tensor *part = keel_slice(matrix, 0, rows.begin, rows.end, 1);
    int64_t count = rows.end - rows.begin, width = keel_size(matrix, 1);
    if (head_rows > 0 && context)
        part = keel_reshape(
            keel_transpose(
                keel_reshape(part, KEEL_SHAPE(count / head_rows, 2, head_rows / 2, width)), 1, 2),
            KEEL_SHAPE(count, width));
    return keel_contiguous(keel_to_device(part, "cpu"));
}

static bool fits_f16(const writing *self, const char *name, keel_tensor *rows) {
    const float *values = keel_data(rows);
    for (int64_t i = 0, count = keel_numel(rows); values && i < count; i++)
        if (fabsf(values[i]) > LARGEST_F16)
            return KEEL_REFUSE(self->context, KEEL_ERROR_DTYPE,
                               "%s: \"%s\" has the value %g, which is too large for f16",
                               self->writer.path, name, (double)values[i]);
    return values;
}

static keel_tensor *convert_rows(const writing *self, const keel_gguf_tensor *tensor,
                                 keel_tensor *rows, const keel_block_format *format) {
    const keel_block_format *wanted = tensor->type.format;
    keel_dtype dtype = (keel_dtype)tensor->type.type->dtype;
    if (format == wanted && (format || keel_tensor_dtype(rows) == dtype))
        return rows;
    if (format)
        rows = keel_dequantize(rows, format->id);
    if (wanted)
        return keel_quantize_as(tensor->name, rows, wanted->id);
    return dtype != KEEL_F16 || fits_f16(self, tensor->name, keel_cast(rows, KEEL_F32))
               ? keel_cast(rows, dtype)
               : NULL;
}

static void write_tensor(writing *self, int64_t index) {
    keel_context *context = self->context;
    const keel_gguf_tensor *tensor = &self->content->tensors[index];
    const keel_shape *shape = &tensor->shape;
    int64_t count = keel_shape_count(shape);
    if (count == 0)
        return;
    int64_t width = shape->rank > 1 || tensor->type.format ? shape->sizes[shape->rank - 1] : 1,
            height = count / width,
            each = keel_round_up(keel_divide_up(VALUES_AT_ONCE, width),
                                 keel_larger(tensor->head_rows, 1));
    keel_gguf_values values = self->content->fetch(self->content->user, index);
    keel_tensor *matrix = keel_reshape(keel_detach(values.tensor), KEEL_SHAPE(height, -1));
    for (int64_t first = 0; first < height && keel_usable(context); first += each) {
        keel_scope scope = keel_scope_begin(context);
        keel_range range = {first, keel_smaller(first + each, height)};
        keel_tensor *rows = convert_rows(
            self, tensor, gather_rows(matrix, range, tensor->head_rows), values.format);
        const void *data = keel_data(rows);
        if (data &&
            keel_writer_append(&self->writer, data,
                               (size_t)keel_numel(rows) * keel_dtype_size(rows->view.dtype)))
            keel_tell_progress(&context->memory, self->task, (int64_t)self->writer.size,
                               self->total_bytes, false);
        keel_scope_end(scope);
    }
    pad(self);
}

bool keel_write_gguf(keel_context *context, const char *path, const keel_gguf_content *content) {
    if (!keel_usable(context))
        return false;
    writing self = {.context = context, .content = content, .task = "writing the GGUF"};
    keel_writer_open(&self.writer, &context->error, path);
    write_header(&self);
    keel_free(&context->memory, self.header.items);
    for (int64_t i = 0; i < content->count && keel_usable(context); i++) {
        keel_scope scope = keel_scope_begin(context);
        write_tensor(&self, i);
        keel_scope_end(scope);
    }
    keel_tell_progress(&context->memory, self.task, (int64_t)self.writer.size, self.total_bytes,
                       true);
    return keel_writer_close(&self.writer);
}
