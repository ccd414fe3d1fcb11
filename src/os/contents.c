#include "os/contents.h"

#include "base/array.h"
#include "os/lookup.h"
#include "os/memory_files.h"
#include "os/memory_limit.h"
#include "os/reader.h"
#include "os/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    READ_AT_ONCE = 1 << 16,
    LONGEST_READ_WHOLE = 1 << 20,
    LONGEST_TICK = 10000000 /* of the clock that stamps files, in nanoseconds */
};

keel_contents *keel_contents_adopt(keel_memory *memory, void *data, size_t size,
                                   void (*release)(void *user), void *user) {
    keel_contents *contents = keel_allocate(memory, sizeof *contents);
    if (contents)
        *contents = (keel_contents){memory, data, size, 1, release, user, true};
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

static void close_file(void *contents) {
    close(((keel_contents *)contents)->file);
}

static void free_data(void *contents) {
    keel_free(((keel_contents *)contents)->memory, ((keel_contents *)contents)->data);
}

keel_contents *keel_contents_hold(keel_memory *memory, const char *path, int file) {
    struct stat status;
    keel_contents *contents = NULL;
    if (fstat(file, &status) == 0)
        contents = keel_allocate(memory, sizeof *contents);
    else
        keel_error_set_system(memory->error, path, "read", errno);
    if (contents)
        *contents =
            (keel_contents){memory,   NULL,         (size_t)status.st_size,    1, close_file,
                            contents, .file = file, .modified = status.st_mtim};
    else
        close(file);
    return contents;
}

/* Not by the time of its status, which also moves when another file is renamed over it. */
bool keel_contents_check(const keel_contents *contents, const char *path) {
    struct stat status;
    if (contents->data)
        return true;
    if (fstat(contents->file, &status) != 0)
        return keel_error_set_system(contents->memory->error, path, "read", errno);
    return ((size_t)status.st_size == contents->size &&
            status.st_mtim.tv_sec == contents->modified.tv_sec &&
            status.st_mtim.tv_nsec == contents->modified.tv_nsec) ||
           keel_error_set(contents->memory->error, KEEL_ERROR_FILE,
                          "%s: the file has changed since it was opened", path);
}

bool keel_contents_read(const keel_contents *contents, const char *path, uint64_t offset,
                        void *destination, size_t bytes) {
    if (contents->data) {
        memcpy(destination, contents->data + offset, bytes);
    } else if (!keel_read_at(contents->file, offset, destination, bytes)) {
        int cause = errno;
        return keel_contents_check(contents, path) &&
               keel_error_set_system(contents->memory->error, path, "read", cause);
    }
    return true;
}

static bool refuse_size(keel_memory *memory, const char *path, size_t most) {
    return keel_error_set(memory->error, KEEL_ERROR_FORMAT,
                          "%s: holds more than %zu bytes, the limit", path, most);
}

/* Brings a held file into memory, and closes it; or releases it after an error. */
static keel_contents *take_in(keel_contents *held, const char *path, size_t most) {
    keel_memory *memory = held->memory;
    uint8_t *data = (held->size <= most || refuse_size(memory, path, most)) &&
                            keel_check_memory_limit(memory->error, path, "it", held->size)
                        ? keel_allocate(memory, held->size)
                        : NULL;
    if (data && keel_contents_read(held, path, 0, data, held->size) &&
        keel_contents_check(held, path)) {
        close(held->file);
        *held = (keel_contents){memory, data, held->size, 1, free_data, held};
        return held;
    }
    keel_error_blame_file(memory->error, path);
    keel_free(memory, data);
    keel_contents_release(held);
    return NULL;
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
        refuse_size(memory, path, most);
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
            memory, (uint8_t *)bytes.items, (size_t)bytes.count, 1, free_data, contents, true};
    else
        keel_free(memory, bytes.items);
    return contents;
}

/* -1 unless it is a plain file and not gzipped. A pipe must be opened only once, and the reader
 * reports what is wrong with anything else. */
static int open_plain(const keel_memory *memory, const char *path) {
    keel_file_status status = keel_look_up(memory, path);
    uint8_t start[KEEL_GZIP_SIGNS];
    int file =
        status.kind == KEEL_PLAIN_FILE && status.size > 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0 || (keel_read_at(file, 0, start, sizeof start) && !keel_starts_gzip(start)))
        return file;
    close(file);
    return -1;
}

static bool leaves_descriptors(int file) {
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) != 0 || (rlim_t)file < limit.rlim_cur / 2;
}

/* A write within the same tick as the last would leave the file's time as it is. */
static void wait_out_tick(struct timespec modified) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (modified.tv_sec <= now.tv_sec + 1 &&
        (modified.tv_sec > now.tv_sec ||
         (modified.tv_sec == now.tv_sec && modified.tv_nsec >= now.tv_nsec)))
        nanosleep(&(struct timespec){0, LONGEST_TICK}, NULL);
}

/* The bytes stay the caller's, so no tensor may lie in them. */
static keel_contents *open_in_memory(keel_memory *memory, const char *path, keel_memory_file *file,
                                     size_t most, keel_measure *measure) {
    if (file->size > most || (file->size >= KEEL_GZIP_SIGNS && keel_starts_gzip(file->bytes))) {
        keel_release_memory_file(file);
        return read_all(memory, path, most, measure);
    }
    keel_contents *contents = keel_contents_adopt(memory, (void *)file->bytes, file->size,
                                                  keel_release_memory_file, file);
    if (contents)
        contents->lends = false;
    return contents;
}

/* Only a file with a header to measure may be left where it is. */
static keel_contents *open_contents(keel_memory *memory, const char *path, size_t most,
                                    keel_measure *measure) {
    if (memory->error->code != KEEL_OK)
        return NULL;
    keel_memory_file *in_memory = keel_hold_memory_file(memory, path);
    if (in_memory)
        return open_in_memory(memory, path, in_memory, most, measure);
    int file = open_plain(memory, path);
    if (file < 0)
        return read_all(memory, path, most, measure);
    keel_contents *held = keel_contents_hold(memory, path, file);
    if (held && (!measure || held->size <= LONGEST_READ_WHOLE || !leaves_descriptors(file)))
        return take_in(held, path, most);
    if (held)
        wait_out_tick(held->modified);
    return held;
}

keel_contents *keel_contents_open(keel_memory *memory, const char *path, size_t most) {
    return open_contents(memory, path, most, NULL);
}

keel_contents *keel_contents_open_measured(keel_memory *memory, const char *path,
                                           keel_measure *measure) {
    return open_contents(memory, path, SIZE_MAX, measure);
}
