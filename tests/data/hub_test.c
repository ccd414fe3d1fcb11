/* keel_fetch_model, against a hub on a thread of this test. peers/hub has the protocol's cases. */
#include "support/command.h"
#include "support/files.h"
#include "support/shortage.h"

#include <keel/hub.h>

#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>

#define COMMIT "c0ffee0000000000000000000000000000000000"
#define BIG_FILE "org/tiny/tokenizer.json"
#define BIG_ETAG "30e14955ebf1352266dc2ff8067e68104607e750abb9d3b36582b8af909fcb58"

static const char zeros[1 << 20]; /* the big file */
static int listener;

/* The model "org/tiny" has only the big file, and the hub is too busy for any other. */
static void respond(int peer, const char *request) {
    const char *range = strstr(request, "Range: bytes=");
    size_t start = range ? strtoul(range + strlen("Range: bytes="), NULL, 10) : 0;
    bool is_big = strstr(request, "/tokenizer.json ");
    const char *status = !strstr(request, "/org/tiny/") ? "429 Busy\r\nRetry-After: 500"
                         : !is_big ? "404 Absent\r\nX-Error-Code: EntryNotFound"
                         : range   ? "206 Part"
                                   : "200 OK";
    size_t size = is_big ? sizeof zeros - start : 0;
    dprintf(peer,
            "HTTP/1.1 %s\r\nX-Repo-Commit: " COMMIT "\r\nETag: \"" BIG_ETAG "\"\r\n"
            "Content-Length: %zu\r\nConnection: close\r\n\r\n",
            status, size);
    if (*request == 'G')
        send(peer, zeros, size, MSG_NOSIGNAL);
}

static void *serve(void *unused) {
    for (int peer; (peer = accept(listener, NULL, NULL)) >= 0; close(peer)) {
        char request[2048] = "";
        for (size_t size = 0; !strstr(request, "\r\n\r\n") && size + 1 < sizeof request &&
                              read(peer, request + size, 1) == 1;)
            size++;
        respond(peer, request);
    }
    return NULL;
}

static pthread_t start_hub(const char *home) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    assert_true(listener >= 0 && bind(listener, (struct sockaddr *)&address, size) == 0 &&
                getsockname(listener, (struct sockaddr *)&address, &size) == 0 &&
                listen(listener, 8) == 0);
    setenv("HF_ENDPOINT", line_of("http://127.0.0.1:%d", ntohs(address.sin_port)), 1);
    setenv("HF_HUB_CACHE", scratch_path(home), 1);
    setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
    setenv("HF_HUB_OFFLINE", "0", 1);
    setenv("no_proxy", "127.0.0.1", 1);
    pthread_t server;
    assert_int_equal(pthread_create(&server, NULL, serve, NULL), 0);
    return server;
}

static void stop_hub(pthread_t server) {
    shutdown(listener, SHUT_RDWR);
    pthread_join(server, NULL);
    close(listener);
}

typedef struct watcher {
    int64_t stop_at; /* bytes of the big file; or 0 */
    bool stops_at_note;
    char note[256];
    int64_t first_done, last_done;
    bool is_under_way;
} watcher;

static void keep_note(const char *text, void *user) {
    watcher *self = user;
    snprintf(self->note, sizeof self->note, "%s", text);
}

static bool follow(const char *task, int64_t done, int64_t total, bool is_over, void *user) {
    watcher *self = user;
    self->is_under_way = !is_over;
    if (total == sizeof zeros && strcmp(task, BIG_FILE) == 0) {
        self->first_done = self->first_done < 0 ? done : self->first_done;
        self->last_done = done;
    }
    return !(self->stop_at > 0 && done >= self->stop_at) && !(self->stops_at_note && *self->note);
}

static const char *fetch(const char *name, watcher *self) {
    self->first_done = -1;
    keel_on_note(context, keep_note, self);
    keel_on_progress(context, follow, self);
    keel_hub_options options;
    keel_hub_options_init(&options, sizeof options);
    options.weights = false;
    begin_capture();
    const char *folder = keel_fetch_model(context, name, &options);
    assert_string_equal(end_capture(), "");
    assert_false(self->is_under_way);
    return folder;
}

static void a_stopped_download_goes_on_from_there(void **state) {
    pthread_t server = start_hub("stopped");
    watcher first = {.stop_at = 1}, second = {0};
    assert_fails(fetch("org/tiny", &first), KEEL_ERROR_INTERRUPTED, BIG_FILE ": was stopped");
    assert_true(first.first_done == 0 && first.last_done > 0 &&
                first.last_done < (int64_t)sizeof zeros);
    assert_string_equal(fetch("org/tiny", &second),
                        scratch_path("stopped/models--org--tiny/snapshots/" COMMIT));
    assert_true(second.first_done == first.last_done && second.last_done == sizeof zeros);
    stop_hub(server);
}

static void a_wait_for_a_busy_hub_or_a_lockfile_can_be_stopped(void **state) {
    pthread_t server = start_hub("waits");
    watcher self = {.stops_at_note = true};
    assert_fails(fetch("org/busy", &self), KEEL_ERROR_INTERRUPTED, "was stopped");
    assert_string_equal(self.note, "the hub is busy (HTTP 429); waiting 500 s");

    assert_fails(fetch("org/tiny", &(watcher){.stop_at = 1}), KEEL_ERROR_INTERRUPTED, "stopped");
    int lock = open(scratch_path("waits/.locks/models--org--tiny/" BIG_ETAG ".lock"), O_RDWR);
    assert_true(lock >= 0 && flock(lock, LOCK_EX) == 0);
    self = (watcher){.stops_at_note = true};
    assert_fails(fetch("org/tiny", &self), KEEL_ERROR_INTERRUPTED, "was stopped");
    assert_holds(self.note, "waiting for another process");
    close(lock);
    stop_hub(server);
}

static const char *fetched;

static void fetch_tokenizer(void) {
    keel_hub_options options;
    keel_hub_options_init(&options, sizeof options);
    options.weights = false;
    fetched = keel_fetch_model(context, "org/tiny", &options);
}

static uint64_t digest_folder(void) {
    return digest_bytes(0, fetched, strlen(fetched));
}

static void it_survives_a_lack_of_memory(void **state) {
    pthread_t server = start_hub("lean");
    refuse_each_request(
        (shortage){.name = "fetch_model", .attempt = fetch_tokenizer, .result = digest_folder});
    stop_hub(server);
}

static void a_path_is_itself_and_bad_arguments_are_refused(void **state) {
    setenv("HF_HUB_OFFLINE", "1", 1);
    assert_string_equal(keel_fetch_model(context, "./absent", NULL), "./absent");
    keel_add_memory_file(context, "org/held/config.json", "{}", 2, NULL, NULL);
    assert_string_equal(keel_fetch_model(context, "org/held", NULL), "org/held");
    assert_null(keel_fetch_model(NULL, "org/tiny", NULL));
    assert_fails(keel_fetch_model(context, NULL, NULL), KEEL_ERROR_ARGUMENT, "the name is NULL");
    assert_fails(keel_fetch_model(context, "./absent", &(keel_hub_options){0}), KEEL_ERROR_ARGUMENT,
                 "keel_hub_options_init");
}

RUN_TESTS(TEST(a_stopped_download_goes_on_from_there),
          TEST(a_wait_for_a_busy_hub_or_a_lockfile_can_be_stopped),
          cmocka_unit_test(it_survives_a_lack_of_memory),
          TEST(a_path_is_itself_and_bad_arguments_are_refused))
