#include "watch/transcript.h"

#include "devices/printing.h"
#include "watch/request.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

/* Once told to end, keel does not wait for ever on a reader that has stalled. */
#define PATIENCE_SECONDS 2.0

enum {
    PIECE_BYTES = 1 << 16, /* also the length from which a line is broken in the file */
    FLUSHED_PIECES = 64    /* more than a pipe or a terminal holds */
};

typedef struct channel {
    int outlet, destination;
    keel_text line; /* unfinished, with its time */
} channel;

typedef struct copier {
    const keel_transcript *transcript;
    keel_memory *memory;
    const char *path;
    int file;
    bool has_warned;
    channel channels[2];
    keel_text lines;
} copier;

static bool write_all(int file, const char *data, size_t size) {
    while (size > 0) {
        ssize_t written = write(file, data, size);
        if (written < 0 && errno != EAGAIN && errno != EINTR)
            return false;
        if (written < 0) {
            poll(&(struct pollfd){file, POLLOUT}, 1, -1);
            continue;
        }
        data += written;
        size -= (size_t)written;
    }
    return true;
}

static void warn_once(copier *self, const char *path) {
    keel_error error = {0};
    keel_error_set_system(&error, path, "write", errno);
    keel_print_message(self->memory, KEEL_WATCH, error.message);
}

static void end_line(copier *self, keel_text *line) {
    if (line->count == 0)
        return;
    keel_text_add(self->memory, &self->lines, line->items, (size_t)line->count);
    if (line->items[line->count - 1] != '\n')
        keel_text_add(self->memory, &self->lines, "\n", 1);
    line->count = 0;
}

static void save_lines(copier *self) {
    if (!write_all(self->file, self->lines.items, (size_t)self->lines.count) && !self->has_warned) {
        warn_once(self, self->path);
        self->has_warned = true;
    }
    self->lines.count = 0;
}

static void add_lines(copier *self, keel_text *line, const char *data, size_t size) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char stamp[48];
    size_t digits = strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&now.tv_sec, &(struct tm){0}));
    digits += (size_t)snprintf(stamp + digits, sizeof stamp - digits, ".%03dZ ",
                               (int)(now.tv_nsec / 1000000));
    for (size_t length; size > 0; data += length, size -= length) {
        const char *end = memchr(data, '\n', size);
        length = end ? (size_t)(end + 1 - data) : size;
        if (line->count == 0)
            keel_text_add(self->memory, line, stamp, digits);
        keel_text_add(self->memory, line, data, length);
        if (end || line->count >= PIECE_BYTES)
            end_line(self, line);
    }
}

/* False if nothing was there. When the reader has gone the outlet closes, so that the command
 * learns of it as it would have without keel. */
static bool copy_piece(copier *self, channel *from) {
    char piece[PIECE_BYTES];
    ssize_t size = from->outlet < 0 ? 0 : read(from->outlet, piece, sizeof piece);
    if (from->outlet < 0 || (size < 0 && errno == EAGAIN))
        return false;
    if (size > 0)
        add_lines(self, &from->line, piece, (size_t)size);
    save_lines(self);
    if (size > 0 && write_all(from->destination, piece, (size_t)size))
        return true;
    if (size > 0 && errno != EPIPE)
        warn_once(self, from->destination == STDOUT_FILENO ? "standard output" : "standard error");
    end_line(self, &from->line);
    save_lines(self);
    close(from->outlet);
    from->outlet = -1;
    return false;
}

static void flush(copier *self) {
    for (int i = 0; i < KEEL_COUNT(self->channels); i++) {
        for (int pieces = 0; pieces < FLUSHED_PIECES; pieces++)
            if (!copy_piece(self, &self->channels[i]))
                break;
        end_line(self, &self->channels[i].line);
    }
    save_lines(self);
}

/* A byte from the socket asks for a flush, and is sent back after it. */
static void copy(int socket, void *user) {
    copier *self = user;
    channel *channels = self->channels;
    for (int i = 0; i < self->transcript->count; i++)
        close(self->transcript->write_ends[i]);
    if (channels[0].destination != STDOUT_FILENO)
        dup2(STDIN_FILENO, STDOUT_FILENO);
    while (channels[0].outlet >= 0 || channels[1].outlet >= 0) {
        struct pollfd files[] = {
            {channels[0].outlet, POLLIN}, {channels[1].outlet, POLLIN}, {socket, POLLIN}};
        poll(files, KEEL_COUNT(files), -1);
        for (int i = 0; i < KEEL_COUNT(self->channels); i++)
            if (files[i].revents)
                copy_piece(self, &channels[i]);
        if (!files[2].revents)
            continue;
        char byte;
        bool is_asked = read(socket, &byte, 1) == 1;
        flush(self);
        if (!is_asked || write(socket, &byte, 1) != 1)
            socket = -1;
    }
}

/* The real terminal turns line ends into what it needs, so this one must not. */
static bool open_terminal(int model, int ends[2]) {
    struct termios modes;
    if (tcgetattr(model, &modes) != 0 ||
        (ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0)
        return false;
    if (unlockpt(ends[0]) != 0 ||
        (ends[1] = open(ptsname(ends[0]), O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0) {
        close(ends[0]);
        return false;
    }
    modes.c_oflag &= ~(tcflag_t)OPOST;
    tcsetattr(ends[1], TCSANOW, &modes);
    struct winsize size;
    if (ioctl(model, TIOCGWINSZ, &size) == 0)
        ioctl(ends[1], TIOCSWINSZ, &size);
    return true;
}

static bool is_one_place(int file, int other) {
    struct stat first, second;
    return fstat(file, &first) == 0 && fstat(other, &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool keel_transcript_open(keel_transcript *self, keel_memory *memory, const char *path,
                          int streams[2]) {
    *self = (keel_transcript){0};
    copier work = {self, memory, path, .channels = {{-1}, {-1}}};
    work.file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666);
    if (work.file < 0)
        return keel_error_set_system(memory->error, path, "write", errno);
    for (int wanted = is_one_place(streams[0], streams[1]) ? 1 : 2; self->count < wanted;) {
        int ends[2], destination = streams[self->count];
        if (!open_terminal(destination, ends) && pipe2(ends, O_CLOEXEC) != 0) {
            keel_error_set_system(memory->error, path, "make a pipe for it", errno);
            break;
        }
        fcntl(ends[0], F_SETFL, O_NONBLOCK);
        work.channels[self->count] = (channel){ends[0], destination};
        self->destinations[self->count] = destination;
        self->write_ends[self->count++] = ends[1];
    }
    if (memory->error->code == KEEL_OK &&
        keel_start_worker(&self->copier, memory->error, "keel-output", copy, &work)) {
        streams[0] = self->write_ends[0];
        streams[1] = self->write_ends[self->count - 1];
    }
    for (int i = 0; i < KEEL_COUNT(work.channels); i++)
        if (work.channels[i].outlet >= 0)
            close(work.channels[i].outlet);
    close(work.file);
    return memory->error->code == KEEL_OK;
}

void keel_transcript_flush(keel_transcript *self, keel_signals *signals) {
    char byte = 0;
    int socket = self->copier.socket;
    if (self->copier.pid && send(socket, &byte, 1, MSG_DONTWAIT) == 1 &&
        keel_await_input(signals, socket, signals->ending ? PATIENCE_SECONDS : INFINITY))
        recv(socket, &byte, 1, MSG_DONTWAIT);
}

/* The command may have asked for the size before it was set here, so it is told again. */
void keel_transcript_resize(const keel_transcript *self) {
    for (int i = 0; i < self->count; i++) {
        struct winsize size, earlier;
        if (ioctl(self->destinations[i], TIOCGWINSZ, &size) == 0 &&
            ioctl(self->write_ends[i], TIOCGWINSZ, &earlier) == 0 &&
            memcmp(&size, &earlier, sizeof size) != 0 &&
            ioctl(self->write_ends[i], TIOCSWINSZ, &size) == 0)
            kill(0, SIGWINCH);
    }
}

void keel_transcript_close(keel_transcript *self, keel_signals *signals) {
    for (int i = 0; i < self->count; i++)
        close(self->write_ends[i]);
    if (!signals->ending)
        keel_transcript_flush(self, signals);
    if (self->copier.pid)
        close(self->copier.socket);
    *self = (keel_transcript){0};
}
