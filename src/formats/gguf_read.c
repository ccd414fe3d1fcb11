#include "base/escape.h"
#include "base/half.h"
#include "base/number.h"
#include "formats/gguf.h"
#include "os/lookup.h"
#include "os/reader.h"

#include <math.h>

enum {
    READ_AT_ONCE = 1 << 16,
    MOST_HEADER_BYTES = 100000000,
    MOST_KEYS = 1 << 16,
    MOST_TENSORS = 1 << 16,
    MOST_ITEMS = 1 << 22, /* of all arrays together */
    LONGEST_NAME = 255,
    LARGEST_ALIGNMENT = 1 << 20
};

typedef struct reading {
    keel_context *context;
    const char *path;
    keel_contents *contents;
    uint64_t at, field_at; /* of the next byte, and of the last thing that was taken */
    keel_text window;      /* the bytes from `window_at` on */
    uint64_t window_at;
    char part[LONGEST_NAME + 64]; /* what is being read, for errors */
    uint64_t items;
} reading;

KEEL_PRINTF(2) static bool refuse(const reading *self, const char *format, ...) {
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    keel_format_list(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return KEEL_REFUSE(self->context, KEEL_ERROR_FORMAT, "%s: byte %" PRIu64 ", in %s: %s",
                       self->path, self->field_at, self->part, cause);
}

/* The next bytes, which last until the next call; or NULL after an error. */
static const char *take(reading *self, uint64_t count) {
    uint64_t left = self->contents->size - self->at;
    self->field_at = self->at;
    if (count > left)
        refuse(self,
               "the file is cut off: %" PRIu64 " bytes should follow, but it ends at byte %zu",
               count, self->contents->size);
    else if (self->at + count > MOST_HEADER_BYTES)
        refuse(self, "the header passes the limit of %d bytes", MOST_HEADER_BYTES);
    if (!keel_usable(self->context))
        return NULL;
    if (self->at + count > self->window_at + (uint64_t)self->window.count) {
        int64_t size = keel_smaller((int64_t)left, keel_larger((int64_t)count, READ_AT_ONCE));
        if (!KEEL_RESERVE(&self->context->memory, &self->window, size) ||
            !keel_contents_read(self->contents, self->path, self->at, self->window.items,
                                (size_t)size))
            return NULL;
        self->window_at = self->at;
        self->window.count = size;
    }
    self->at += count;
    return self->window.items + (self->field_at - self->window_at);
}

/* 0 after an error. */
static uint64_t take_number(reading *self, int bytes) {
    const char *at = take(self, (uint64_t)bytes);
    return at ? keel_read_bytes((const uint8_t *)at, bytes, false) : 0;
}

static uint64_t take_count(reading *self, const char *things, uint64_t most) {
    uint64_t count = take_number(self, 8);
    return count <= most || refuse(self, "it claims %" PRIu64 " %s, but the limit is %" PRIu64,
                                   count, things, most)
               ? count
               : 0;
}

static bool is_utf8(keel_span text) {
    bool whole = true;
    for (size_t at = 0; whole && at < text.length;)
        at += (size_t)keel_character_start(text.text + at, text.length - at, &whole);
    return whole;
}

/* Of a key or a tensor, which errors name from then on. */
static bool take_name(reading *self, const char *kind, uint64_t number,
                      char name[LONGEST_NAME + 1]) {
    keel_format(self->part, sizeof self->part, "the name of %s %" PRIu64, kind, number + 1);
    size_t length = take_count(self, "bytes", LONGEST_NAME);
    const char *text = take(self, length);
    if (!text || memchr(text, 0, length) || !is_utf8((keel_span){text, length}))
        return refuse(self, "it is not UTF-8 text");
    memcpy(name, text, length);
    name[length] = '\0';
    keel_format(self->part, sizeof self->part, "the %s \"%s\"", kind, name);
    return true;
}

static json_t *take_string(reading *self) {
    uint64_t length = take_number(self, 8);
    const char *text = take(self, length);
    return text && (is_utf8((keel_span){text, length}) || refuse(self, "a string is not UTF-8"))
               ? json_stringn_nocheck(text, length)
               : NULL;
}

/* An f32 alone gets the digits that it was most likely written with, as 1e-05. */
static json_t *take_real(reading *self, uint64_t type, bool is_item) {
    uint64_t bits = take_number(self, type == KEEL_GGUF_F32 ? 4 : 8);
    double value = keel_float_from_bits((uint32_t)bits);
    if (type == KEEL_GGUF_F64)
        memcpy(&value, &bits, sizeof value);
    else if (!is_item && isfinite(value))
        keel_parse_real(keel_shortest((float)value).text, &value);
    return keel_json_number(value);
}

static json_t *take_scalar(reading *self, uint64_t type, bool is_item) {
    static const struct {
        int bytes;
        bool is_signed;
    } integers[KEEL_GGUF_VALUE_TYPES] = {
        [KEEL_GGUF_U8] = {1},  [KEEL_GGUF_I8] = {1, true},  [KEEL_GGUF_BOOL] = {1},
        [KEEL_GGUF_U16] = {2}, [KEEL_GGUF_I16] = {2, true}, [KEEL_GGUF_U32] = {4},
        [KEEL_GGUF_U64] = {8}, [KEEL_GGUF_I32] = {4, true}, [KEEL_GGUF_I64] = {8, true}};
    if (type == KEEL_GGUF_STRING)
        return take_string(self);
    if (type == KEEL_GGUF_F32 || type == KEEL_GGUF_F64)
        return take_real(self, type, is_item);
    uint64_t bits = take_number(self, integers[type].bytes),
             sign = integers[type].is_signed ? (uint64_t)1 << (8 * integers[type].bytes - 1) : 0;
    if (type == KEEL_GGUF_BOOL)
        return json_boolean(bits != 0);
    return !sign && bits > INT64_MAX ? json_real((double)bits)
                                     : json_integer((json_int_t)((bits ^ sign) - sign));
}

/* KEEL_GGUF_U8 after an error. */
static uint64_t take_value_type(reading *self, bool is_item) {
    uint64_t type = take_number(self, 4);
    if (type >= KEEL_GGUF_VALUE_TYPES)
        refuse(self, "%" PRIu64 " is no type of value", type);
    else if (is_item && type == KEEL_GGUF_ARRAY)
        refuse(self, "an array of arrays is not supported");
    return keel_usable(self->context) ? type : KEEL_GGUF_U8;
}

static json_t *take_value(reading *self) {
    uint64_t type = take_value_type(self, false);
    if (type != KEEL_GGUF_ARRAY)
        return take_scalar(self, type, false);
    type = take_value_type(self, true);
    uint64_t count = take_count(self, "items", MOST_ITEMS - self->items);
    self->items += count;
    json_t *array = json_array();
    for (uint64_t i = 0; i < count && keel_usable(self->context); i++)
        keel_json_push(&self->context->error, array, take_scalar(self, type, true));
    return array;
}

static bool take_start(reading *self) {
    size_t length = (size_t)keel_smaller((int64_t)self->contents->size, 4);
    const char *magic = length > 0 ? take(self, length) : NULL;
    if (!magic || memcmp(magic, KEEL_GGUF_MAGIC, length) != 0)
        return KEEL_REFUSE(self->context, KEEL_ERROR_FORMAT, "%s: %s", self->path,
                           magic ? "not a GGUF file: it does not start with \"GGUF\""
                                 : "the file is empty");
    uint64_t version = take_number(self, 4);
    if (version > 0 && version % (1 << 16) == 0)
        return refuse(self, "a big-endian GGUF is not supported");
    return version == 2 || version == KEEL_GGUF_VERSION ||
           refuse(self, "version %" PRIu64 " of GGUF is not supported, only 2 and 3", version);
}

static json_t *take_metadata(reading *self, uint64_t count) {
    json_t *metadata = json_object();
    char key[LONGEST_NAME + 1];
    for (uint64_t i = 0; i < count && take_name(self, "key", i, key); i++) {
        if (json_object_get(metadata, key))
            refuse(self, "it is there twice");
        keel_json_set(&self->context->error, metadata, key, take_value(self));
    }
    json_int_t parts = json_integer_value(json_object_get(metadata, "split.count"));
    if (parts > 1)
        keel_raise(self->context, KEEL_ERROR_FORMAT,
                   "%s: a split GGUF is not supported, and this is one of %lld parts. Join them "
                   "with llama-gguf-split --merge.",
                   self->path, parts);
    return metadata;
}

/* 1 after an error. */
static int64_t find_alignment(const reading *self, const json_t *metadata) {
    const json_t *stated = json_object_get(metadata, KEEL_GGUF_ALIGNMENT_KEY);
    int64_t alignment = stated ? json_integer_value(stated) : KEEL_GGUF_ALIGNMENT;
    if (alignment >= 1 && alignment <= LARGEST_ALIGNMENT && (alignment & (alignment - 1)) == 0)
        return alignment;
    keel_raise(self->context, KEEL_ERROR_FORMAT,
               "%s: \"" KEEL_GGUF_ALIGNMENT_KEY "\" must be a power of two up to %d", self->path,
               LARGEST_ALIGNMENT);
    return 1;
}

/* Gives the bytes of its data, or -1 after an error. */
static int64_t take_layout(reading *self, keel_stored *stored) {
    uint64_t rank = take_number(self, 4);
    if (rank > KEEL_GGUF_MAX_RANK) {
        refuse(self, "it claims %" PRIu64 " axes, but the limit is %d", rank, KEEL_GGUF_MAX_RANK);
        return -1;
    }
    keel_shape *shape = &stored->shape;
    shape->rank = (int)rank;
    for (int axis = shape->rank - 1; axis >= 0; axis--)
        shape->sizes[axis] = (int64_t)take_count(self, "values along an axis", INT64_MAX);
    if (!keel_shape_is_addressable(shape))
        refuse(self, "its shape %s is too large", KEEL_SHOW(shape));
    keel_gguf_type type = keel_gguf_type_by_id((uint32_t)take_number(self, 4));
    if (!type.type)
        refuse(self, "its type, number %" PRIu32 ", is not supported", type.id);
    else if ((rank > 0 ? shape->sizes[rank - 1] : 1) % type.values != 0)
        refuse(self, "the rows of %s are not whole blocks of %" PRId64 " values", KEEL_SHOW(shape),
               type.values);
    stored->type = type.type;
    stored->format = type.format;
    return type.type && keel_usable(self->context)
               ? keel_shape_count(shape) / type.values * type.bytes
               : -1;
}

/* The data of each follows that of the last, so a damaged size or type shows in the next offset. */
static void take_tensors(reading *self, keel_dictionary *dictionary, uint64_t count,
                         int64_t alignment) {
    KEEL_ARRAY(uint64_t) ends = {0};
    uint64_t next = 0, mask = (uint64_t)alignment - 1;
    char name[LONGEST_NAME + 1];
    for (uint64_t i = 0; i < count && take_name(self, "tensor", i, name); i++) {
        if (keel_dictionary_has(dictionary, name))
            refuse(self, "it is there twice");
        keel_stored stored = {.contents = self->contents, .source = self->path};
        int64_t bytes = take_layout(self, &stored);
        stored.offset = take_number(self, 8);
        if (stored.offset != next)
            refuse(self,
                   "it starts at byte %" PRIu64
                   " of the data, but what precedes it ends at %" PRIu64,
                   stored.offset, next);
        else if (bytes >= 0 && next + (uint64_t)bytes > INT64_MAX / 2)
            refuse(self, "its data is too large");
        if (!keel_usable(self->context) ||
            !KEEL_PUSH(&self->context->memory, &ends, next + (uint64_t)bytes) ||
            !keel_dictionary_add_stored(dictionary, name, &stored))
            break;
        next = (next + (uint64_t)bytes + mask) & ~mask;
    }
    uint64_t start = (self->at + mask) & ~mask;
    for (int64_t i = 0; i < ends.count && keel_usable(self->context); i++) {
        dictionary->records.items[i].stored.offset += start;
        if (start + ends.items[i] > self->contents->size)
            keel_raise(self->context, KEEL_ERROR_FORMAT,
                       "%s: the file is cut off: the tensor \"%s\" ends at byte %" PRIu64
                       ", but the file at %zu",
                       self->path, keel_vocabulary_text(&dictionary->names, i),
                       start + ends.items[i], self->contents->size);
    }
    keel_free(&self->context->memory, ends.items);
}

/* Its weights are to be read straight into place, and a stream would have to be held beside them.
 */
static uint64_t refuse_stream(keel_error *error, const char *path, keel_span start) {
    keel_error_set(error, KEEL_ERROR_FORMAT,
                   "%s: is gzipped or a pipe, but a GGUF must be a plain file", path);
    return 0;
}

keel_dictionary *keel_read_gguf(keel_context *context, const char *path, json_t **metadata) {
    keel_memory *memory = &context->memory;
    reading self = {.context = context,
                    .path = keel_intern(memory, &context->names, path),
                    .contents = keel_contents_open_measured(memory, path, refuse_stream),
                    .part = "the header"};
    keel_dictionary *dictionary = keel_dictionary_new(context);
    *metadata = NULL;
    if (dictionary && take_start(&self)) {
        dictionary->source = self.path;
        uint64_t tensors = take_count(&self, "tensors", MOST_TENSORS);
        *metadata = take_metadata(&self, take_count(&self, "keys", MOST_KEYS));
        take_tensors(&self, dictionary, tensors, find_alignment(&self, *metadata));
        keel_contents_check(self.contents, path);
    }
    keel_free(memory, self.window.items);
    keel_contents_release(self.contents);
    if (!*metadata)
        keel_raise(context, KEEL_ERROR_MEMORY, "out of memory for JSON");
    if (!keel_usable(context)) {
        json_decref(*metadata);
        *metadata = NULL;
    }
    return keel_dictionary_finish(dictionary);
}

bool keel_is_gguf(keel_memory *memory, const char *path) {
    keel_file_kind kind = keel_look_up(memory, path).kind;
    if (keel_has_ending(path, ".gguf"))
        return kind != KEEL_FOLDER;
    char start[sizeof KEEL_GGUF_MAGIC] = "";
    keel_reader *reader = kind == KEEL_PLAIN_FILE ? keel_reader_open(memory, path) : NULL;
    if (reader)
        keel_reader_read(reader, start, sizeof start - 1);
    keel_reader_close(reader);
    return strcmp(start, KEEL_GGUF_MAGIC) == 0;
}
