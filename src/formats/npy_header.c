#include "formats/npy_header.h"

#include "base/integer.h"
#include "base/number.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAGIC_BYTES = sizeof KEEL_NPY_MAGIC - 1,
    DATA_ALIGNMENT = 64,
    LONGEST_HEADER = 10000 /* NumPy's own limit */
};

/* What follows a key and its colon in the header, or "". */
static const char *value_of(const char *header, const char *key) {
    for (const char *at = strstr(header, key); at; at = strstr(at + 1, key)) {
        const char *after = at + strlen(key);
        if (at == header || (*after != '\'' && *after != '"') || at[-1] != *after)
            continue;
        after += 1 + strspn(after + 1, " ");
        if (*after == ':')
            return after + 1 + strspn(after + 1, " ");
    }
    return "";
}

/* As in (), (3,) and Python 2's (3L, 4L). */
static bool read_shape(const char *text, keel_npy_header *header) {
    if (*text++ != '(')
        return false;
    for (header->rank = 0;; header->rank++) {
        text += strspn(text, " ");
        if (*text == ')')
            return true;
        char digits[24] = "";
        size_t length = strspn(text, "0123456789");
        if (header->rank == KEEL_MAX_RANK || length >= sizeof digits ||
            !keel_parse_integer(memcpy(digits, text, length), &header->sizes[header->rank]))
            return false;
        text += length + strspn(text + length, "L ");
        if (*text != ',' && *text != ')')
            return false;
        text += *text == ',';
    }
}

static bool read_type(keel_error *error, const char *source, const char *text,
                      keel_npy_header *header) {
    int length = (int)strcspn(text + 1, *text == '[' ? "]" : "'\"") + 2;
    if (*text != '[' && length > 4 && length < 7 && strchr("<>|=", text[1]) &&
        strchr("biufc", text[2]) && (int)strspn(text + 3, "0123456789") == length - 4) {
        keel_format(header->descr, sizeof header->descr, "%.*s", length, text);
        header->kind = text[2];
        header->bytes = length == 5 ? text[3] - '0' : 10 * (text[3] - '0') + text[4] - '0';
        header->big_endian = text[1] == '>';
        return true;
    }
    const char *kind = *text == '['                       ? ", a structured dtype,"
                       : length < 4                       ? ""
                       : text[2] == 'O'                   ? ", pickled Python objects,"
                       : text[2] == 'U' || text[2] == 'S' ? ", strings,"
                                                          : "";
    return keel_error_set(error, KEEL_ERROR_DTYPE, "%s: the dtype %.*s%s is not supported", source,
                          length, text, kind);
}

/* Copies the dictionary's text, and sets where the data starts. */
static bool cut_text(keel_error *error, const char *source, keel_span file, keel_npy_header *header,
                     char text[LONGEST_HEADER + 1]) {
    const uint8_t *bytes = (const uint8_t *)file.text;
    size_t size = file.length;
    if (size == 0 || memcmp(bytes, KEEL_NPY_MAGIC, size < MAGIC_BYTES ? size : MAGIC_BYTES) != 0)
        return keel_error_set(error, KEEL_ERROR_FORMAT, "%s: %s", source,
                              size == 0 ? "the file is empty"
                                        : "not an npy file: it does not start with \\x93NUMPY");
    int version = size > MAGIC_BYTES ? bytes[MAGIC_BYTES] : 1;
    if (version < 1 || version > 3)
        return keel_error_set(error, KEEL_ERROR_FORMAT, "%s: version %d of npy is not known",
                              source, version);
    size_t start = MAGIC_BYTES + (version == 1 ? 4 : 6), length = 0;
    for (size_t at = start - 1; size >= start && at >= MAGIC_BYTES + 2; at--)
        length = length << 8 | bytes[at];
    if (length > LONGEST_HEADER)
        return keel_error_set(error, KEEL_ERROR_FORMAT,
                              "%s: a header of %zu bytes is more than the limit of %d", source,
                              length, LONGEST_HEADER);
    if (size < start + length)
        return keel_error_set(error, KEEL_ERROR_FORMAT, "%s: the file is cut off inside its header",
                              source);
    memcpy(text, bytes + start, length);
    text[length] = '\0';
    header->data_start = start + length;
    return true;
}

static bool read_header(keel_error *error, const char *source, keel_span start,
                        keel_npy_header *header) {
    *header = (keel_npy_header){0};
    char text[LONGEST_HEADER + 1] = "";
    if (!cut_text(error, source, start, header, text))
        return false;
    const char *type = value_of(text, "descr"), *order = value_of(text, "fortran_order");
    header->column_major = strncmp(order, "True", 4) == 0;
    if (!*type || (!header->column_major && strncmp(order, "False", 5) != 0))
        return keel_error_set(error, KEEL_ERROR_FORMAT,
                              "%s: the header lacks 'descr' or 'fortran_order'", source);
    return read_type(error, source, type, header) &&
           (read_shape(value_of(text, "shape"), header) ||
            keel_error_set(error, KEEL_ERROR_FORMAT,
                           "%s: the header has no 'shape' of up to %d sizes", source,
                           KEEL_MAX_RANK));
}

bool keel_read_npy_start(const keel_contents *contents, const char *source,
                         keel_npy_header *header) {
    char start[MAGIC_BYTES + 6 + LONGEST_HEADER];
    size_t size = contents->size < sizeof start ? contents->size : sizeof start;
    return keel_contents_read(contents, source, 0, start, size) &&
           keel_contents_check(contents, source) &&
           read_header(contents->memory->error, source, (keel_span){start, size}, header);
}

uint64_t keel_measure_npy(keel_error *error, const char *path, keel_span start) {
    keel_npy_header header;
    if (!read_header(error, path, start, &header))
        return 0;
    int64_t bytes = header.bytes;
    for (int axis = 0; axis < header.rank; axis++)
        if (__builtin_mul_overflow(bytes, header.sizes[axis], &bytes))
            return UINT64_MAX;
    return header.data_start + (uint64_t)bytes;
}

keel_npy_start keel_make_npy_start(keel_dtype dtype, int rank, const int64_t *sizes) {
    static const char *const types[] = {
        [KEEL_F32] = "<f4", [KEEL_F16] = "<f2", [KEEL_F64] = "<f8", [KEEL_I64] = "<i8",
        [KEEL_I32] = "<i4", [KEEL_U8] = "|u1",  [KEEL_BOOL] = "|b1"};
    keel_npy_start start = {KEEL_NPY_MAGIC "\1"};
    int lead = MAGIC_BYTES + 4, length = lead;
    length += keel_format(start.bytes + length, sizeof start.bytes - (size_t)length,
                          "{'descr': '%s', 'fortran_order': False, 'shape': (", types[dtype]);
    for (int axis = 0; axis < rank; axis++)
        length += keel_format(start.bytes + length, sizeof start.bytes - (size_t)length,
                              "%s%" PRId64, axis > 0 ? ", " : "", sizes[axis]);
    length += keel_format(start.bytes + length, sizeof start.bytes - (size_t)length, "%s), }",
                          rank == 1 ? "," : "");
    start.size = (size_t)keel_round_up(length + 1, DATA_ALIGNMENT);
    memset(start.bytes + length, ' ', start.size - (size_t)length);
    start.bytes[start.size - 1] = '\n';
    memcpy(start.bytes + lead - 2, &(uint16_t){(uint16_t)(start.size - (size_t)lead)}, 2);
    return start;
}
