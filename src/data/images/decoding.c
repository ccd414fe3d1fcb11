/* Decoding pictures on every thread into a spool, and reading batches back from it. */
#include "data/images/album.h"
#include "data/messages.h"
#include "data/spool.h"
#include "os/pages.h"
#include "os/pool.h"
#include "os/writer.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

typedef struct spooled {
    keel_memory *memory;
    int file;
    keel_picture_shape shape;
    keel_tensor *classes;
} spooled;

typedef struct failure {
    int64_t index;
    keel_error error;
} failure;

typedef struct work {
    const keel_album *album;
    keel_picture_shape *shapes; /* to measure into */
    const spooled *spool;       /* or else to decode into */
    atomic_llong next;
    atomic_bool failed;
    failure *failures; /* one for each thread */
} work;

static bool measure_one(const work *self, keel_memory *memory, int64_t index) {
    return (self->album->format_version == 1 ? keel_measure_picture_of_format_1
                                             : keel_measure_picture)(
        memory, keel_album_path(self->album, index), &self->shapes[index]);
}

static bool decode_one(const work *self, keel_memory *memory, int64_t index) {
    const char *path = keel_album_path(self->album, index);
    size_t bytes = keel_picture_bytes(self->spool->shape);
    void *pixels = keel_allocate(memory, bytes);
    if (pixels &&
        (self->album->format_version == 1 ? keel_load_picture_of_format_1 : keel_load_picture)(
            memory, path, self->spool->shape, pixels) &&
        !keel_write_at(self->spool->file, (uint64_t)index * bytes, pixels, bytes))
        keel_error_set_system(memory->error, path, "unpack into TMPDIR", errno);
    keel_free(memory, pixels);
    return keel_sound(memory);
}

static void work_through(void *argument, int part, int parts) {
    work *self = argument;
    failure *own = &self->failures[part];
    keel_memory memory = {keel_system_allocate, keel_system_release, .error = &own->error,
                          .files = keel_context_memory(self->album->context)->files};
    while (!self->failed &&
           (own->index = self->next++) < keel_vocabulary_count(&self->album->paths)) {
        if (!(self->shapes ? measure_one : decode_one)(self, &memory, own->index))
            self->failed = true;
    }
    keel_memory_trim(&memory);
}

/* Files are taken in order, so the first bad one is always among the failures. */
static bool run(work *self) {
    keel_memory *memory = keel_context_memory(self->album->context);
    int threads = keel_context_threads(self->album->context);
    self->failures = keel_allocate_zeroed(memory, (size_t)threads, sizeof *self->failures);
    keel_pool *pool = self->failures ? keel_pool_new(memory, threads) : NULL;
    const failure *first = NULL;
    if (pool) {
        keel_pool_run(pool, threads, work_through, self);
        keel_pool_free(pool);
        for (const failure *each = self->failures; each < self->failures + threads; each++)
            if (each->error.code != KEEL_OK && (!first || each->index < first->index))
                first = each;
    }
    if (first)
        keel_error_set(memory->error, first->error.code, "%s", first->error.message);
    keel_free(memory, self->failures);
    return keel_sound(memory);
}

keel_picture_shape *keel_measure_album(const keel_album *album) {
    keel_memory *memory = keel_context_memory(album->context);
    work self = {album, keel_allocate_zeroed(memory, (size_t)keel_vocabulary_count(&album->paths),
                                             sizeof *self.shapes)};
    if (self.shapes && run(&self))
        return self.shapes;
    keel_free(memory, self.shapes);
    return NULL;
}

/* In place, from the end, since no tensor holds u16. */
static void widen(void *values, int64_t count) {
    for (int64_t i = count - 1; i >= 0; i--) {
        uint16_t value;
        memcpy(&value, (const char *)values + i * (int64_t)sizeof value, sizeof value);
        ((int32_t *)values)[i] = value;
    }
}

/* Reading, where mapping would count the whole set as this process's memory. */
static void fetch(keel_context *context, int64_t count, const int64_t *rows, int64_t epoch,
                  keel_tensor **batch, void *user) {
    const spooled *spool = user;
    size_t bytes = keel_picture_bytes(spool->shape);
    batch[0] = keel_zeros(
        context, spool->shape.white ? KEEL_I32 : KEEL_U8,
        KEEL_SHAPE(count, spool->shape.height, spool->shape.width, spool->shape.channels));
    uint8_t *pixels = (uint8_t *)keel_data(batch[0]);
    for (int64_t i = 0; pixels && i < count; i++)
        if (!keel_read_at(spool->file, (uint64_t)rows[i] * bytes, pixels + (size_t)i * bytes,
                          bytes))
            keel_error_set_system(spool->memory->error, "the decoded pictures in TMPDIR", "read",
                                  errno);
    if (pixels && spool->shape.white)
        widen(pixels, keel_numel(batch[0]));
    if (spool->classes)
        batch[1] = keel_index_select(spool->classes, 0,
                                     keel_from_data(context, rows, KEEL_I64, 1, &count));
}

static void release(void *user) {
    spooled *spool = user;
    if (spool->file >= 0)
        close(spool->file);
    keel_drop(spool->classes);
    keel_free(spool->memory, spool);
}

keel_loader *keel_decode_album(const keel_album *album, const char *source,
                               keel_picture_shape shape, keel_tensor *classes) {
    keel_memory *memory = keel_context_memory(album->context);
    int64_t count = keel_vocabulary_count(&album->paths);
    spooled *spool = keel_sound(memory) ? keel_allocate(memory, sizeof *spool) : NULL;
    if (!spool)
        return NULL;
    *spool = (spooled){memory,
                       keel_open_spool(memory, (uint64_t)count * keel_picture_bytes(shape), source),
                       shape, keel_retain(classes)};
    if (spool->file >= 0)
        run(&(work){album, .spool = spool});
    return keel_loader_from(album->context, count, classes ? 2 : 1, fetch, release, spool, NULL);
}
