#include "data/hub/transfer.h"

#include "app/progress.h"
#include "base/integer.h"
#include "base/number.h"
#include "os/clock.h"
#include "os/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    DOWNLOAD_ATTEMPTS = 5, /* in a row that bring nothing new */
    FIRST_PAUSE_MICROSECONDS = 200000,
    MOST_WAITS = 5,             /* at the server's wish, in a row */
    LONGEST_WAIT_SECONDS = 600, /* twice the window of the hub's rate limits */
    SMALLEST_SHOWN = 1 << 20
};

static size_t read_header(char *data, size_t size, size_t count, void *user) {
    return keel_read_hub_header(user, (keel_span){data, count}) ? count : 0;
}

static size_t note_header(char *data, size_t size, size_t count, void *user) {
    keel_read_hub_header(user, (keel_span){data, count});
    return count;
}

/* libcurl sends the token only to the host that was first asked. */
static CURL *begin(keel_connection *self, const char *url, keel_remote_file *file) {
    const keel_curl *curl = &self->curl;
    keel_curl_begin(curl, url, self->reason);
    if (*self->settings.token) {
        curl->easy_setopt(curl->handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl->easy_setopt(curl->handle, CURLOPT_XOAUTH2_BEARER, self->settings.token);
    }
    *file = (keel_remote_file){.size = -1};
    self->answer = (keel_hub_answer){file};
    curl->easy_setopt(curl->handle, CURLOPT_HEADERDATA, &self->answer);
    curl->easy_setopt(curl->handle, CURLOPT_FAILONERROR, 1L);
    return curl->handle;
}

static void limit_silence(const keel_connection *self, long seconds) {
    if (seconds == 0)
        return;
    self->curl.easy_setopt(self->curl.handle, CURLOPT_CONNECTTIMEOUT, seconds);
    self->curl.easy_setopt(self->curl.handle, CURLOPT_LOW_SPEED_TIME, seconds);
}

static CURLcode perform(keel_connection *self) {
    CURLcode code = self->curl.easy_perform(self->curl.handle);
    self->curl.easy_getinfo(self->curl.handle, CURLINFO_RESPONSE_CODE, &self->status);
    if (!*self->reason)
        keel_format(self->reason, sizeof self->reason, "%s", self->curl.easy_strerror(code));
    return code;
}

static bool may_pass(long status) {
    return status < 400 || status == 408 || status == 429 || status >= 500;
}

/* The tries that failed in a row, without those after which the server set a time; and those. */
typedef struct tries {
    int failures, waits;
} tries;

/* Waits for the next try, or returns false if there is to be none. */
static bool pause_after(keel_connection *self, tries *so_far, int attempts) {
    if (!may_pass(self->status) || attempts == 1)
        return false;
    int64_t seconds = self->status < 400 ? 0 : keel_curl_retry_after(&self->curl);
    if (self->status == 429)
        seconds = keel_larger(seconds, self->answer.reset_seconds);
    if (self->status == 429 && seconds == 0)
        seconds = keel_smaller((int64_t)1 << so_far->waits, 8);
    if (seconds == 0) {
        if (++so_far->failures < attempts)
            usleep((useconds_t)FIRST_PAUSE_MICROSECONDS << (so_far->failures - 1));
        return so_far->failures < attempts;
    }
    keel_format(self->reason, sizeof self->reason, "HTTP %ld, try again in %" PRId64 " s",
                self->status, seconds);
    if (seconds > LONGEST_WAIT_SECONDS || so_far->waits++ == MOST_WAITS)
        return false;
    fprintf(stderr, "the hub is busy (HTTP %ld); waiting %" PRId64 " s\n", self->status, seconds);
    /* The server has rounded the time, perhaps down. */
    sleep((unsigned)seconds + 1);
    return true;
}

bool keel_ask_about_file(keel_connection *connection, const char *url, int attempts,
                         keel_remote_file *file) {
    const keel_curl *curl = &connection->curl;
    connection->status = 0;
    for (tries so_far = {0}; keel_curl_open(&connection->curl, connection->error);) {
        CURL *handle = begin(connection, url, file);
        curl->easy_setopt(handle, CURLOPT_NOBODY, 1L);
        curl->easy_setopt(handle, CURLOPT_HEADERFUNCTION, read_header);
        limit_silence(connection, connection->settings.asking_seconds);
        CURLcode code = perform(connection);
        curl_off_t length = file->size;
        if (code == CURLE_OK)
            curl->easy_getinfo(handle, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
        file->size = length;
        if (code == CURLE_OK || (code == CURLE_WRITE_ERROR && connection->answer.is_linked))
            return true;
        if (!pause_after(connection, &so_far, attempts))
            break;
    }
    return false;
}

typedef struct download {
    keel_connection *connection;
    const char *name;
    const keel_remote_file *remote;
    keel_path partial;
    int file;
    int64_t held, first_held;
    bool has_begun; /* this request's body */
    keel_display display;
    double began;
} download;

static void show_progress(download *self) {
    double seconds = keel_seconds() - self->began, total = (double)self->remote->size;
    if (self->remote->size < SMALLEST_SHOWN || self->connection->settings.hides_progress ||
        !keel_display_is_due(&self->display, seconds))
        return;
    char text[NAME_MAX + 64];
    keel_format(text, sizeof text, "%s  %.0f of %.0f MB  %.1f MB/s", self->name,
                (double)self->held / 1e6, total / 1e6,
                (double)(self->held - self->first_held) / 1e6 / seconds);
    keel_display_show(&self->display, seconds, (double)self->held / total, text);
}

static size_t take_bytes(char *data, size_t size, size_t count, void *user) {
    download *self = user;
    long status = 0;
    self->connection->curl.easy_getinfo(self->connection->curl.handle, CURLINFO_RESPONSE_CODE,
                                        &status);
    /* A server that knows no ranges sends it all again. */
    if (!self->has_begun && status != 206)
        self->held = 0;
    self->has_begun = true;
    if (self->remote->size >= 0 && self->held + (int64_t)count > self->remote->size)
        return keel_error_set(self->connection->error, KEEL_ERROR_FILE,
                              "%s: the server sends more than the %" PRId64
                              " bytes that it announced",
                              self->name, self->remote->size);
    if (!keel_write_at(self->file, (uint64_t)self->held, data, count))
        return keel_error_set_system(self->connection->error, self->partial.text, "write", errno);
    self->held += (int64_t)count;
    show_progress(self);
    return count;
}

static bool fetch_rest(download *self, const char *url) {
    keel_connection *connection = self->connection;
    int64_t furthest = self->held;
    keel_remote_file again;
    for (tries so_far = {0};;) {
        if (self->held == self->remote->size)
            return true;
        char range[32];
        keel_format(range, sizeof range, "%" PRId64 "-", self->held);
        CURL *handle = begin(connection, url, &again);
        limit_silence(connection, connection->settings.stall_seconds);
        connection->curl.easy_setopt(handle, CURLOPT_HEADERFUNCTION, note_header);
        connection->curl.easy_setopt(handle, CURLOPT_RANGE, self->held > 0 ? range : NULL);
        connection->curl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_bytes);
        connection->curl.easy_setopt(handle, CURLOPT_WRITEDATA, self);
        self->has_begun = false;
        CURLcode code = perform(connection);
        keel_display_clear(&self->display);
        if (code == CURLE_OK && self->held >= self->remote->size)
            return true;
        so_far = self->held > furthest ? (tries){0} : so_far;
        furthest = keel_larger(self->held, furthest);
        if (connection->error->code != KEEL_OK ||
            !pause_after(connection, &so_far, DOWNLOAD_ATTEMPTS))
            break;
    }
    return keel_error_set(connection->error, KEEL_ERROR_FILE,
                          "%s: the download stopped after %" PRId64
                          " bytes: %s. Run the command again to go on from there.",
                          self->name, self->held, connection->reason);
}

/* A large file's tag is its SHA-256. A small one's is Git's: the SHA-1 of a header and the content.
 */
static bool has_right_hash(const download *self) {
    bool is_git = strlen(self->remote->tag) == (size_t)2 * SHA1_DIGEST_SIZE;
    const struct nettle_hash *hash = is_git ? &nettle_sha1 : &nettle_sha256;
    union {
        struct sha1_ctx sha1;
        struct sha256_ctx sha256;
    } state;
    uint8_t piece[1 << 16];
    hash->init(&state);
    if (is_git)
        hash->update(&state,
                     (size_t)keel_format((char *)piece, sizeof piece, "blob %" PRId64, self->held) +
                         1,
                     piece);
    for (size_t done = 0, length; done < (size_t)self->held; done += length) {
        length =
            (size_t)self->held - done < sizeof piece ? (size_t)self->held - done : sizeof piece;
        if (!keel_read_at(self->file, done, piece, length))
            return false;
        hash->update(&state, length, piece);
    }
    hash->digest(&state, hash->digest_size, piece);
    char digits[KEEL_HASH_ROOM];
    for (size_t i = 0; i < hash->digest_size; i++)
        keel_format(digits + 2 * i, 3, "%02x", piece[i]);
    return strcmp(digits, self->remote->tag) == 0;
}

/* What an earlier try left may be the damaged part, so a second round starts from nothing. */
static bool fetch_whole(download *self, const char *url) {
    for (int round = 0; round < 2; round++, self->held = self->first_held = 0) {
        if (!fetch_rest(self, url))
            return false;
        if (has_right_hash(self))
            return true;
    }
    unlink(self->partial.text);
    return keel_error_set(self->connection->error, KEEL_ERROR_FILE,
                          "%s: twice the download did not have the hash %s, so it is thrown away. "
                          "Try again later, or check any proxy.",
                          self->name, self->remote->tag);
}

bool keel_download_file(keel_connection *connection, const char *url, const char *name,
                        const keel_remote_file *file, const char *blob) {
    download self = {connection, name, file, .display = keel_display_open(&(keel_progress){0}),
                     .began = keel_seconds()};
    keel_format(self.partial.text, sizeof self.partial.text, "%s.incomplete", blob);
    self.file = open(self.partial.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (self.file < 0)
        return keel_error_set_system(connection->error, self.partial.text, "write", errno);
    struct stat facts;
    self.held = self.first_held =
        fstat(self.file, &facts) == 0 && facts.st_size <= file->size ? facts.st_size : 0;
    if (file->size >= SMALLEST_SHOWN && !connection->settings.hides_progress)
        fprintf(stderr, "downloading %s, %.0f MB\n", name, (double)file->size / 1e6);
    if (fetch_whole(&self, url) && (ftruncate(self.file, self.held) != 0 || fsync(self.file) != 0 ||
                                    rename(self.partial.text, blob) != 0))
        keel_error_set_system(connection->error, blob, "write", errno);
    close(self.file);
    return connection->error->code == KEEL_OK;
}
