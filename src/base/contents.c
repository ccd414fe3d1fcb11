#include "base/contents.h"

#include "base/array.h"
#include "base/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    READ_AT_ONCE = 1 << 16
};

keel_contents *keel_contents_adopt(keel_memory *memory, void *data, size_t size,
                                   void (*release)(void *user), void *user) {
    keel_contents *contents = keel_allocate(memory, sizeof *contents);
    if (contents)
        *contents = (keel_contents){memory, data, size, 1, release, user};
    else if (release)
        release(user);
    return contents;
}

void keel_contents_release(void *contents) {
    keel_contents *self = contents;
    if (!self || --self->references > 0)
        return;
    if (self->release)
        self->release(self->user);
    keel_free(self->memory, self);
}

static void unmap(void *contents) {
    munmap(((keel_contents *)contents)->data, ((keel_contents *)contents)->size);
}

static void free_data(void *contents) {
    keel_free(((keel_contents *)contents)->memory, ((keel_contents *)contents)->data);
}

keel_contents *keel_contents_map(keel_memory *memory, const char *path, int file, size_t size) {
    keel_contents *contents = keel_contents_adopt(memory, "", 0, NULL, NULL);
    if (!contents || size == 0)
        return contents;
    /* With no reserve, a file larger than memory can be mapped for writing. */
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file, 0);
    if (data == MAP_FAILED) {
        keel_error_set_system(memory->error, path, "map", errno);
        keel_contents_release(contents);
        return NULL;
    }
    *contents = (keel_contents){memory, data, size, 1, unmap, contents};
    return contents;
}

/* Whether all that was asked for came. */
static bool read_more(keel_memory *memory, keel_reader *reader, keel_text *bytes, size_t count) {
    if (!KEEL_RESERVE(memory, bytes, bytes->count + (int64_t)count))
        return false;
    size_t got = keel_reader_read(reader, bytes->items + bytes->count, count);
    bytes->count += (int64_t)got;
    return got == count;
}

static void read_up_to(keel_memory *memory, keel_reader *reader, const char *path, size_t most,
                       keel_text *bytes) {
    keel_reader_set_cost(reader, 1);
    while ((size_t)bytes->count <= most && read_more(memory, reader, bytes, READ_AT_ONCE))
        continue;
    if ((size_t)bytes->count > most)
        keel_error_set(memory->error, KEEL_ERROR_FORMAT, "%s: holds more than %zu bytes, the limit",
                       path, most);
}

/* It reads on past the claim, since only the end of gzip data shows whether it is sound. */
static void read_as_claimed(keel_memory *memory, keel_reader *reader, const char *path,
                            keel_measure *measure, keel_text *bytes) {
    for (size_t count = KEEL_MEASURED_START; read_more(memory, reader, bytes, count);) {
        size_t held = (size_t)bytes->count;
        uint64_t claim = measure(memory->error, path, (keel_span){bytes->items, held});
        if (memory->error->code != KEEL_OK || !keel_reader_check_claim(reader, claim))
            return;
        if (held > claim + KEEL_MOST_UNCLAIMED) {
            keel_error_set(memory->error, KEEL_ERROR_FORMAT,
                           "%s: goes on past the %" PRIu64
                           " bytes that its header needs, by more than the limit of %d",
                           path, claim, KEEL_MOST_UNCLAIMED);
            return;
        }
        count = claim + KEEL_MOST_UNCLAIMED + 1 - held;
    }
}

static keel_contents *read_all(keel_memory *memory, const char *path, size_t most,
                               keel_measure *measure) {
    keel_reader *reader = keel_reader_open(memory, path);
    keel_text bytes = {0};
    if (reader && measure)
        read_as_claimed(memory, reader, path, measure, &bytes);
    else if (reader)
        read_up_to(memory, reader, path, most, &bytes);
    keel_reader_close(reader);
    keel_contents *contents =
        memory->error->code == KEEL_OK ? keel_allocate(memory, sizeof *contents) : NULL;
    if (contents)
        *contents = (keel_contents){
            memory, (uint8_t *)bytes.items, (size_t)bytes.count, 1, free_data, contents};
    else
        keel_free(memory, bytes.items);
    return contents;
}

static keel_contents *map_or_read(keel_memory *memory, const char *path, size_t most_read,
                                  keel_measure *measure) {
    struct stat status;
    if (memory->error->code != KEEL_OK)
        return NULL;
    /* A pipe must be opened only once. The reader reports what is wrong with anything else. */
    int file =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    uint8_t start[KEEL_GZIP_SIGNS];
    bool maps = file >= 0 && fstat(file, &status) == 0 &&
                pread(file, start, sizeof start, 0) == sizeof start && !keel_starts_gzip(start);
    keel_contents *contents = maps ? keel_contents_map(memory, path, file, (size_t)status.st_size)
                                   : read_all(memory, path, most_read, measure);
    if (file >= 0)
        close(file);
    return contents;
}

keel_contents *keel_contents_open(keel_memory *memory, const char *path, size_t most_read) {
    return map_or_read(memory, path, most_read, NULL);
}

keel_contents *keel_contents_open_measured(keel_memory *memory, const char *path,
                                           keel_measure *measure) {
    return map_or_read(memory, path, SIZE_MAX, measure);
}
