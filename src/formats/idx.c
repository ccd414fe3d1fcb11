/* IDX files: two zero bytes, a type, a rank, the sizes as u32, and the values, all big-endian. */
#include "formats/stored.h"
#include "os/reader.h"

#include <keel/data.h>

typedef struct idx_type {
    uint8_t code;
    keel_dtype dtype;
    int64_t bytes; /* in the file */
} idx_type;

static const idx_type types[] = {{0x08, KEEL_U8, 1},  {0x09, KEEL_I32, 1}, {0x0B, KEEL_I32, 2},
                                 {0x0C, KEEL_I32, 4}, {0x0D, KEEL_F32, 4}, {0x0E, KEEL_F64, 8}};

typedef struct idx_file {
    keel_context *context;
    const char *path;
    keel_reader *reader;
    const idx_type *type;
    keel_shape shape;
} idx_file;

static bool read_header(idx_file *file) {
    keel_context *context = file->context;
    uint8_t magic[4], sizes[KEEL_MAX_RANK][4];
    size_t got = keel_reader_read(file->reader, magic, sizeof magic);
    if (got < sizeof magic)
        return KEEL_REFUSE(context, KEEL_ERROR_FORMAT, "%s: the file is %s", file->path,
                           got == 0 ? "empty" : "cut off inside its header");
    for (int i = 0; i < KEEL_COUNT(types); i++)
        if (magic[0] == 0 && magic[1] == 0 && magic[2] == types[i].code)
            file->type = &types[i];
    if (!file->type)
        return KEEL_REFUSE(context, KEEL_ERROR_FORMAT,
                           "%s: not an IDX file: it starts with the bytes %02x %02x %02x, not 00 "
                           "00 and a type such as 08",
                           file->path, magic[0], magic[1], magic[2]);
    if (magic[3] > KEEL_MAX_RANK)
        return KEEL_REFUSE(context, KEEL_ERROR_FORMAT, "%s: byte 3 gives %d axes; %d is the most",
                           file->path, magic[3], KEEL_MAX_RANK);
    file->shape.rank = magic[3];
    size_t wanted = magic[3] * sizeof sizes[0];
    if (keel_reader_read(file->reader, sizes, wanted) < wanted)
        return KEEL_REFUSE(context, KEEL_ERROR_FORMAT, "%s: the file is cut off inside its header",
                           file->path);
    for (int axis = 0; axis < file->shape.rank; axis++)
        file->shape.sizes[axis] = (int64_t)keel_read_bytes(sizes[axis], 4, true);
    return keel_shape_is_addressable(&file->shape) ||
           KEEL_REFUSE(context, KEEL_ERROR_FORMAT,
                       "%s: the header's shape %s has too many elements", file->path,
                       KEEL_SHOW(&file->shape));
}

/* In place, from the end, because a value may grow. */
static void decode(const idx_type *type, uint8_t *data, int64_t count) {
    for (int64_t i = count - 1; i >= 0 && type->dtype != KEEL_U8; i--) {
        uint64_t bits = keel_read_bytes(data + i * type->bytes, (int)type->bytes, true);
        uint64_t sign = (uint64_t)1 << (8 * type->bytes - 1);
        if (type->dtype == KEEL_F64)
            ((uint64_t *)data)[i] = bits;
        else
            ((uint32_t *)data)[i] = (uint32_t)((bits ^ sign) - sign);
    }
}

static keel_tensor *read_values(const idx_file *file) {
    keel_context *context = file->context;
    uint64_t bytes = (uint64_t)(keel_shape_count(&file->shape) * file->type->bytes);
    if (bytes > keel_reader_limit(file->reader))
        return KEEL_FAIL(context, KEEL_ERROR_FORMAT,
                         "%s: the file is cut off: the shape %s in its header needs %" PRIu64
                         " bytes, more than it can hold",
                         file->path, KEEL_SHOW(&file->shape), bytes);
    if (!keel_reader_check_claim(file->reader, bytes))
        return NULL;
    keel_tensor *tensor = keel_tensor_new(context, context->cpu, file->type->dtype, &file->shape);
    uint8_t *data = (uint8_t *)keel_data(tensor), extra;
    if (!data)
        return NULL;
    size_t got = keel_reader_read(file->reader, data, bytes);
    if (got < bytes)
        return KEEL_FAIL(context, KEEL_ERROR_FORMAT,
                         "%s: the file is cut off: the shape %s needs %" PRIu64
                         " bytes of data, but there are %zu",
                         file->path, KEEL_SHOW(&file->shape), bytes, got);
    if (keel_reader_read(file->reader, &extra, 1) > 0)
        return KEEL_FAIL(context, KEEL_ERROR_FORMAT,
                         "%s: the data goes on past the %" PRIu64 " bytes that the shape %s needs",
                         file->path, bytes, KEEL_SHOW(&file->shape));
    decode(file->type, data, keel_numel(tensor));
    return tensor;
}

keel_tensor *keel_load_idx(keel_context *context, const char *path) {
    if (!keel_usable(context) || !path)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "load_idx: the path is NULL");
    keel_scope scope = keel_scope_begin(context);
    idx_file file = {
        .context = context, .path = path, .reader = keel_reader_open(&context->memory, path)};
    keel_tensor *tensor = file.reader && read_header(&file) ? read_values(&file) : NULL;
    keel_reader_close(file.reader);
    return keel_scope_escape(scope, tensor);
}
