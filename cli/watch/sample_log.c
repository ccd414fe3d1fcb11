#include "watch/sample_log.h"

#include "base/integer.h"
#include "base/number.h"
#include "devices/printing.h"
#include "os/writer.h"
#include "watch/request.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define APPENDING (O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY)

enum {
    HEADER_BYTES = sizeof KEEL_SAMPLE_HEADER - 1,
    LINE_CAPACITY = 512
};

/* The part of a line that fitted on a full disk is taken back. */
static bool append(keel_sample_log *self, keel_error *error, const char *line, int64_t length) {
    ssize_t written = write(self->file, line, (size_t)length);
    if (written == length) {
        self->size += length;
        return true;
    }
    int cause = written < 0 ? errno : ENOSPC;
    if (written > 0 && ftruncate(self->file, self->size) != 0)
        cause = errno;
    return keel_error_set_system(error, self->path.text, "write", cause);
}

bool keel_sample_log_open(keel_sample_log *self, keel_memory *memory, const char *path,
                          int64_t most_bytes) {
    struct stat status;
    if (most_bytes > 0 && stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return keel_error_set(memory->error, KEEL_ERROR_FILE,
                              "%s: --max-size needs the log to be a plain file", path);
    int file = open(path, APPENDING | O_CREAT | O_TRUNC, 0666);
    if (file < 0)
        return keel_error_set_system(memory->error, path, "write", errno);
    /* A pipe that nobody reads must not hold up the watch. */
    fcntl(file, F_SETFL, O_APPEND | O_NONBLOCK);
    *self = (keel_sample_log){memory, .file = file, .most_bytes = most_bytes};
    /* A shorter log is renamed into place, which must not replace a link. */
    if (most_bytes == 0 || !realpath(path, self->path.text))
        self->path = keel_join_path(path, "");
    return append(self, memory->error, KEEL_SAMPLE_HEADER, HEADER_BYTES);
}

/* Copies the lines that lie wholly within the last `bytes` of the file. */
static void copy_newest(const keel_sample_log *self, keel_writer *writer, int64_t bytes) {
    int file = open(self->path.text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    char piece[1 << 16];
    bool has_begun = false;
    off_t place = keel_larger(lseek(file, 0, SEEK_END) - bytes, HEADER_BYTES) - 1;
    for (ssize_t size; (size = pread(file, piece, sizeof piece, place)) > 0; place += size) {
        const char *line_end = has_begun ? NULL : memchr(piece, '\n', (size_t)size);
        ssize_t skipped = line_end ? line_end + 1 - piece : has_begun ? 0 : size;
        has_begun |= line_end != NULL;
        keel_writer_append(writer, piece + skipped, (size_t)(size - skipped));
    }
    close(file);
}

/* It frees a quarter of the capacity, so that the copying costs three lines for each one added. */
static void shorten(keel_sample_log *self, keel_error *error, const char *line, int64_t length) {
    int64_t capacity = self->most_bytes - HEADER_BYTES;
    if (length > capacity)
        keel_error_set(error, KEEL_ERROR_FILE, "%s: --max-size has no room for a line of %d bytes",
                       self->path.text, (int)length);
    keel_writer writer;
    if (!keel_writer_open(&writer, error, self->path.text))
        return;
    keel_writer_append(&writer, KEEL_SAMPLE_HEADER, HEADER_BYTES);
    copy_newest(self, &writer, keel_larger(capacity - capacity / 4 - length, 0));
    keel_writer_append(&writer, line, (size_t)length);
    keel_writer_close(&writer);
    int file = open(self->path.text, APPENDING);
    if (file < 0)
        return;
    close(self->file);
    self->file = file;
    self->size = lseek(file, 0, SEEK_END);
}

static keel_number_text cell(double value, int decimals) {
    keel_number_text number = {""};
    if (!isnan(value))
        keel_format(number.text, sizeof number.text, "%.*f", decimals, value);
    return number;
}

static int format_row(char line[LINE_CAPACITY], const keel_sample_row *row) {
    int length = keel_format(line, LINE_CAPACITY, "%.3f,%.1f,%.1f,%d,", row->seconds,
                             row->cpu_percent, row->resident_bytes / KEEL_MIB, row->processes);
    size_t capacity = (size_t)(LINE_CAPACITY - length);
    const keel_unit *gpu = row->gpu;
    if (!gpu)
        return length + keel_format(line + length, capacity, ",,,,,\n");
    /* Whatever the driver says, the cell needs no quotes and is no formula. */
    char uuid[KEEL_UUID_ROOM] = "";
    for (int i = 0; gpu->uuid[i]; i++) {
        char character = gpu->uuid[i];
        bool is_plain = isalnum((unsigned char)character) || (i > 0 && strchr("-/", character));
        uuid[i] = (char)(is_plain ? character : '?');
    }
    return length + keel_format(line + length, capacity, "%d,%s,%s,%s,%s,%s\n", gpu->index, uuid,
                                cell(gpu->utilization, 0).text,
                                cell(gpu->memory_used / KEEL_MIB, 1).text, cell(gpu->watts, 1).text,
                                cell(row->command_gpu_bytes / KEEL_MIB, 1).text);
}

void keel_sample_log_add(keel_sample_log *self, const keel_sample_row *row) {
    if (!self->memory)
        return;
    char line[LINE_CAPACITY];
    int length = format_row(line, row);
    keel_error error = {0};
    if (self->most_bytes > 0 && self->size + length > self->most_bytes)
        shorten(self, &error, line, length);
    else
        append(self, &error, line, length);
    if (error.code != KEEL_OK && !self->has_warned)
        keel_print_message(self->memory, KEEL_WATCH, error.message);
    self->has_warned |= error.code != KEEL_OK;
}

void keel_sample_log_close(keel_sample_log *self) {
    if (self->memory)
        close(self->file);
    self->memory = NULL;
}
