#include "os/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define STRETCH_BYTES ((uint64_t)4 << 20)

static bool transfer(int file, uint64_t offset, char *data, size_t bytes, bool writes) {
    for (size_t done = 0; done < bytes;) {
        off_t at = (off_t)(offset + done);
        ssize_t moved = writes ? pwrite(file, data + done, bytes - done, at)
                               : pread(file, data + done, bytes - done, at);
        if (moved == 0)
            errno = EIO;
        if (moved > 0)
            done += (size_t)moved;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

bool keel_write_at(int file, uint64_t offset, const void *data, size_t bytes) {
    return transfer(file, offset, (char *)data, bytes, true);
}

bool keel_read_at(int file, uint64_t offset, void *data, size_t bytes) {
    return transfer(file, offset, data, bytes, false);
}

static bool fail(const keel_writer *writer) {
    return keel_error_set_system(writer->error, writer->path, "write", errno);
}

bool keel_writer_open(keel_writer *writer, keel_error *error, const char *path) {
    *writer = (keel_writer){.error = error, .path = path, .file = -1};
    if (error->code != KEEL_OK)
        return false;
    struct stat old;
    bool replaces = stat(path, &old) == 0;
    if (replaces && !S_ISREG(old.st_mode))
        return keel_error_set(error, KEEL_ERROR_FILE, "%s: cannot write: it is not a plain file",
                              path);
    for (unsigned attempt = 0; writer->file < 0; attempt++) {
        char name[NAME_MAX];
        snprintf(name, sizeof name, ".%.200s.%u" KEEL_PARTIAL_ENDING, keel_name_of(path), attempt);
        writer->partial = keel_join_path(keel_folder_of(path).text, name);
        writer->file = open(writer->partial.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                            replaces ? old.st_mode & 0777 : 0666);
        if (writer->file < 0 && errno != EEXIST)
            return fail(writer);
    }
    return true;
}

bool keel_writer_patch(keel_writer *writer, uint64_t offset, const void *data, size_t bytes) {
    return writer->error->code == KEEL_OK &&
           (keel_write_at(writer->file, offset, data, bytes) || fail(writer));
}

/* The disk gets each whole stretch at once, and so works while the next is made. That is only a
 * head start for the sync at the end, which reports any failure. */
bool keel_writer_append(keel_writer *writer, const void *data, size_t bytes) {
    uint64_t start = writer->size, first = start - start % STRETCH_BYTES;
    writer->size += bytes;
    uint64_t whole = writer->size - writer->size % STRETCH_BYTES - first;
    if (!keel_writer_patch(writer, start, data, bytes))
        return false;
    if (whole > 0 && !writer->skips_sync)
        (void)sync_file_range(writer->file, (off_t)first, (off_t)whole, SYNC_FILE_RANGE_WRITE);
    return true;
}

/* Some file systems cannot do that. */
bool keel_sync_folder(int folder) {
    return fsync(folder) == 0 || errno == EINVAL;
}

/* The rename lasts only once the folder is synced too. */
static bool sync_folder(const keel_writer *writer) {
    int folder = open(keel_folder_of(writer->path).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return true;
    bool synced = keel_sync_folder(folder) || fail(writer);
    close(folder);
    return synced;
}

bool keel_writer_close(keel_writer *writer) {
    if (writer->file < 0)
        return false;
    bool whole = writer->error->code == KEEL_OK &&
                 (writer->skips_sync || fsync(writer->file) == 0 || fail(writer));
    whole &= close(writer->file) == 0 || fail(writer);
    writer->file = -1;
    writer->has_replaced =
        whole && (rename(writer->partial.text, writer->path) == 0 || fail(writer));
    if (writer->has_replaced)
        return writer->skips_sync || sync_folder(writer);
    unlink(writer->partial.text);
    return false;
}

bool keel_write_file(keel_error *error, const char *path, const void *data, size_t bytes) {
    keel_writer writer;
    keel_writer_open(&writer, error, path);
    keel_writer_append(&writer, data, bytes);
    return keel_writer_close(&writer);
}
