#include "watch/notifier.h"

#include "app/secrets.h"
#include "base/escape.h"
#include "data/hub/curl.h"
#include "os/clock.h"

#include <math.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define POST_SECONDS 30L
#define YIELDING_SECONDS 1.0 /* after which a notice that is sent stops holding up the next */
#define PARTING_SECONDS 5.0
#define FIRST_PAUSE_SECONDS 0.5
#define PATIENCE_SECONDS 300.0 /* with a server that asks to wait, for one notice or at the end */
#define FAILURE KEEL_WATCH ": a notice may not have arrived: "

enum {
    MOST_UNTIMED_PAUSES = 5, /* after a 429 that sets no time */
    MOST_COMMAND_BYTES = 4096,
    MOST_REQUEST_BYTES = 1 << 16
};

typedef struct poster {
    const char *url;
    int socket;
    CURL *handle;
    double began;
} poster;

static size_t ignore_reply(char *data, size_t size, size_t count, void *user) {
    return count;
}

static int should_yield(void *user, curl_off_t to_receive, curl_off_t received, curl_off_t to_send,
                        curl_off_t sent) {
    const poster *self = user;
    int waiting = 0;
    return sent > 0 && sent == to_send && keel_seconds() - self->began > YIELDING_SECONDS &&
           ioctl(self->socket, FIONREAD, &waiting) == 0 && waiting > 0;
}

/* A redirect would turn the post into a fetch, or hand the notice to another host. */
static CURLcode post(poster *self, struct curl_slist *headers, const char *body, long *status) {
    static char reason[CURL_ERROR_SIZE]; /* which may name the host, and so is never shown */
    keel_curl_begin(self->handle, self->url, reason);
    curl_easy_setopt(self->handle, CURLOPT_FOLLOWLOCATION, 0L);
    curl_easy_setopt(self->handle, CURLOPT_TIMEOUT, POST_SECONDS);
    curl_easy_setopt(self->handle, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(self->handle, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(self->handle, CURLOPT_WRITEFUNCTION, ignore_reply);
    curl_easy_setopt(self->handle, CURLOPT_XFERINFOFUNCTION, should_yield);
    curl_easy_setopt(self->handle, CURLOPT_XFERINFODATA, self);
    curl_easy_setopt(self->handle, CURLOPT_NOPROGRESS, 0L);
    self->began = keel_seconds();
    CURLcode code = keel_curl_perform(self->handle);
    curl_easy_getinfo(self->handle, CURLINFO_RESPONSE_CODE, status);
    return code;
}

/* The seconds until the next try, or 0 for none. It is made only where the last surely showed
 * nobody anything. */
static double pause_after(const poster *self, CURLcode code, long status, int tries) {
    bool is_busy = status == 429 || status == 503;
    if (is_busy && keel_curl_retry_after(self->handle) > 0)
        return (double)keel_curl_retry_after(self->handle);
    if (status == 429)
        return tries <= MOST_UNTIMED_PAUSES ? ldexp(FIRST_PAUSE_SECONDS, tries - 1) : 0;
    bool is_down = code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_COULDNT_CONNECT;
    return (is_busy || is_down) && tries == 1 ? FIRST_PAUSE_SECONDS : 0;
}

static void deliver(poster *self, char *request) {
    struct curl_slist *headers = curl_slist_append(NULL, "Expect:");
    for (const char *line; (line = strsep(&request, "\n")) && *line;)
        headers = curl_slist_append(headers, line);
    long status = 0;
    CURLcode code = post(self, headers, request, &status);
    double pause, waited = 0;
    for (int tries = 1; (pause = pause_after(self, code, status, tries)) > 0 &&
                        (waited += pause) <= PATIENCE_SECONDS;
         tries++) {
        double until = keel_seconds() + pause;
        if (status != 0)
            send(self->socket, &until, sizeof until, MSG_DONTWAIT);
        usleep((useconds_t)(1e6 * pause));
        code = post(self, headers, request, &status);
    }
    curl_slist_free_all(headers);
    if (status >= 300)
        fprintf(stderr, FAILURE "the server answered with HTTP status %ld\n", status);
    else if (status < 200)
        fprintf(stderr, FAILURE "%s\n",
                code == CURLE_ABORTED_BY_CALLBACK ? "the server is slow to answer"
                                                  : curl_easy_strerror(code));
}

static void post_all(int socket, void *user) {
    poster self = {.url = user, .socket = socket, .handle = curl_easy_init()};
    dup2(STDIN_FILENO, STDOUT_FILENO);
    if (!self.handle) {
        fputs(KEEL_WATCH ": no notice will be sent: libcurl cannot start\n", stderr);
        return;
    }
    char request[MOST_REQUEST_BYTES];
    for (ssize_t size; (size = recv(socket, request, sizeof request - 1, 0)) > 0;) {
        request[size] = '\0';
        deliver(&self, request);
    }
    keel_curl_cleanup(self.handle);
}

static bool describe_command(keel_notifier *self, const keel_watch_request *request) {
    keel_memory *memory = self->memory;
    if (!request->posts_arguments)
        return keel_text_append(memory, &self->command, "%s",
                                keel_name_of(keel_program_of(request).text));
    for (char **word = request->command; *word && self->command.count < MOST_COMMAND_BYTES; word++)
        if (!keel_append_for_shell(memory, &self->command, keel_without_secrets(*word).text))
            return false;
    if (self->command.count <= MOST_COMMAND_BYTES)
        return true;
    self->command.count = MOST_COMMAND_BYTES;
    return keel_text_append(memory, &self->command, "...");
}

bool keel_notifier_open(keel_notifier *self, keel_memory *memory,
                        const keel_watch_request *request) {
    *self = (keel_notifier){memory, .form = request->form};
    gethostname(self->host, sizeof self->host - 1);
    return describe_command(self, request) &&
           keel_start_worker(&self->poster, memory->error, "keel-notify", post_all,
                             (void *)request->url);
}

void keel_notifier_send(keel_notifier *self, keel_notice_event event, const char *news,
                        json_t *figures) {
    if (!self->poster.pid)
        return;
    keel_text request = {0};
    keel_notice notice = {event, self->host, self->command.items, news, figures};
    if (keel_append_notice(self->memory, &request, self->form, &notice))
        send(self->poster.socket, request.items, (size_t)request.count, MSG_DONTWAIT);
    keel_free(self->memory, request.items);
}

/* The poster sends the time at which each of its pauses ends. Returns why it did not finish, or
 * NULL.
 */
static const char *await_poster(const keel_notifier *self, keel_signals *signals) {
    double began = keel_seconds(), until = began, next;
    bool has_said = false;
    while (keel_await_input(signals, self->poster.socket,
                            fmin(until, began + PATIENCE_SECONDS) + PARTING_SECONDS -
                                keel_seconds())) {
        if (recv(self->poster.socket, &next, sizeof next, 0) != sizeof next)
            return NULL;
        until = fmax(until, next);
        if (!has_said && until - keel_seconds() > PARTING_SECONDS) {
            fprintf(stderr, KEEL_WATCH ": the server takes the next notice in %.0f s; waiting\n",
                    until - keel_seconds());
            has_said = true;
        }
    }
    return until > keel_seconds() ? "the server asked for a longer wait"
                                  : "the server is slow to answer";
}

void keel_notifier_close(keel_notifier *self, keel_signals *signals) {
    if (self->poster.pid) {
        shutdown(self->poster.socket, SHUT_WR);
        const char *cause = await_poster(self, signals);
        if (cause) {
            kill(self->poster.pid, SIGKILL);
            fprintf(stderr, FAILURE "%s\n", cause);
        }
        waitpid(self->poster.pid, NULL, 0);
        close(self->poster.socket);
    }
    keel_free(self->memory, self->command.items);
    *self = (keel_notifier){0};
}
