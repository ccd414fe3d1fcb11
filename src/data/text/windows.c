#include "data/text/windows.h"

#include "base/integer.h"

#include <inttypes.h>

enum {
    IGNORED = -100
};

typedef struct windows {
    keel_memory *memory;
    keel_packed_ids ids;
    keel_window_order order;
    int64_t length;
    int64_t streams, stream_length;
} windows;

keel_packed_ids keel_new_packed_ids(keel_context *context, int64_t count, int64_t vocabulary_size) {
    int64_t width = vocabulary_size <= 1 << 8 ? 1 : vocabulary_size <= 1 << 16 ? 2 : 4;
    keel_tensor *tensor = keel_zeros(context, KEEL_U8, KEEL_SHAPE(keel_larger(count, 1), width));
    uint8_t *bytes = (uint8_t *)keel_data(tensor);
    return bytes
               ? (keel_packed_ids){.tensor = tensor, .bytes = bytes, .width = width, .count = count}
               : (keel_packed_ids){0};
}

keel_packed_ids keel_split_off_ids(keel_packed_ids *ids, int64_t count) {
    keel_packed_ids last = *ids;
    if (!ids->bytes)
        return last;
    last.count = keel_smaller(count, ids->count);
    ids->count -= last.count;
    last.bytes += ids->count * ids->width;
    return last;
}

static int64_t id_at(const keel_packed_ids *ids, int64_t place) {
    int64_t id = 0;
    for (int64_t byte = 0; byte < ids->width; byte++)
        id |= (int64_t)ids->bytes[place * ids->width + byte] << 8 * byte;
    return id;
}

static void fill_window(const windows *self, int64_t start, int64_t *inputs, int64_t *targets) {
    int64_t count = self->ids.count, end = start + self->length;
    if (self->order == KEEL_WINDOWS_IN_ORDER)
        end = keel_smaller(end, count - 1);
    for (int64_t place = start; place < end; place++) {
        *inputs++ = id_at(&self->ids, place % count);
        *targets++ = id_at(&self->ids, (place + 1) % count);
    }
}

static void fill_from_stream(const windows *self, int64_t row, int64_t *inputs, int64_t *targets) {
    int64_t first = row % self->streams * self->stream_length,
            start = first + row / self->streams * self->length,
            end = keel_smaller(keel_smaller(start + self->length, first + self->stream_length),
                               self->ids.count);
    for (int64_t place = start; place < end; place++) {
        *inputs++ = place > 0 ? id_at(&self->ids, place - 1) : 0;
        *targets++ = id_at(&self->ids, place);
    }
}

static void fetch(keel_context *context, int64_t count, const int64_t *rows, int64_t epoch,
                  keel_tensor **batch, void *user) {
    const windows *self = user;
    int64_t length = self->length;
    batch[0] = keel_zeros(context, KEEL_I64, KEEL_SHAPE(count, length));
    batch[1] = keel_full(context, IGNORED, KEEL_I64, KEEL_SHAPE(count, length));
    int64_t *inputs = (int64_t *)keel_data(batch[0]), *targets = (int64_t *)keel_data(batch[1]);
    int64_t origin = self->order == KEEL_WINDOWS_AROUND_RING
                         ? (int64_t)(keel_mix_bits((uint64_t)epoch) % (uint64_t)self->ids.count)
                         : 0;
    for (int64_t i = 0; inputs && targets && i < count; i++) {
        if (self->order == KEEL_WINDOWS_IN_STREAMS)
            fill_from_stream(self, rows[i], inputs + i * length, targets + i * length);
        else
            fill_window(self, origin + rows[i] * length, inputs + i * length, targets + i * length);
    }
}

static void release(void *user) {
    windows *self = user;
    keel_drop(self->ids.tensor);
    keel_free(self->memory, self);
}

keel_loader *keel_window_loader(const keel_packed_ids *ids, keel_window_order order, int64_t length,
                                keel_loader_options options) {
    keel_context *context = keel_tensor_context(ids->tensor);
    if (options.batch_size < 1)
        keel_set_errorf(context, KEEL_ERROR_ARGUMENT,
                        "dataset_loader: `batch_size` cannot be %" PRId64, options.batch_size);
    keel_memory *memory = keel_ok(context) ? keel_context_memory(context) : NULL;
    windows *self = memory ? keel_allocate(memory, sizeof *self) : NULL;
    if (!self)
        return NULL;
    *self = (windows){.memory = memory, .ids = *ids, .order = order, .length = length};
    self->ids.tensor = keel_retain(ids->tensor);
    int64_t rows;
    if (order == KEEL_WINDOWS_IN_STREAMS) {
        options.shuffle = false;
        options.batch_size = self->streams = keel_smaller(options.batch_size, ids->count);
        self->stream_length = keel_divide_up(ids->count, self->streams);
        rows = ((self->stream_length - 1) / length + 1) * self->streams;
    } else {
        self->length = keel_smaller(length, ids->count - 1);
        rows = keel_divide_up(ids->count - 1, self->length);
    }
    if (order == KEEL_WINDOWS_AROUND_RING)
        rows = ((rows - 1) / options.batch_size + 1) * options.batch_size;
    return keel_loader_from(context, rows, 2, fetch, release, self, &options);
}
