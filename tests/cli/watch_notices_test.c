/* The notices of keel watch. The test itself is the server, on 127.0.0.1. */
#include "base/escape.h"
#include "support/jobs.h"
#include "tensor/object.h"
#include "watch/notice.h"

#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#define SECRET "s3cret-token"

enum {
    PATIENCE_MILLISECONDS = 60000
};

typedef struct server {
    int socket;
    char url[64];
    int retry_after;
} server;

typedef struct post {
    int connection;
    char head[1 << 14];
    const char *body;
} post;

/* One that is down keeps its port, so that nothing else can answer there. */
static server open_server(bool is_up) {
    server self = {socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    assert_true(bind(self.socket, (struct sockaddr *)&address, size) == 0 &&
                getsockname(self.socket, (struct sockaddr *)&address, &size) == 0 &&
                (!is_up || listen(self.socket, 8) == 0));
    snprintf(self.url, sizeof self.url, "http://127.0.0.1:%d/" SECRET, ntohs(address.sin_port));
    return self;
}

static bool can_read(int file, int milliseconds) {
    return poll(&(struct pollfd){file, POLLIN}, 1, milliseconds) == 1;
}

/* Takes the next post, and leaves it unanswered if the status is 0. It lasts until the next. */
static const post *receive(const server *from, int status) {
    static post self;
    assert_true(can_read(from->socket, PATIENCE_MILLISECONDS));
    self = (post){accept4(from->socket, NULL, NULL, SOCK_CLOEXEC), .body = ""};
    for (size_t size = 0, wanted = SIZE_MAX; strlen(self.body) < wanted;) {
        assert_true(can_read(self.connection, PATIENCE_MILLISECONDS));
        ssize_t got = read(self.connection, self.head + size, sizeof self.head - 1 - size);
        assert_true(got > 0);
        size += (size_t)got;
        const char *end = strstr(self.head, "\r\n\r\n"), *length = strstr(self.head, "Length: ");
        if (end && length) {
            self.body = end + 4;
            wanted = strtoul(length + strlen("Length: "), NULL, 10);
        }
    }
    assert_holds(self.head, "POST /" SECRET " HTTP/1.1\r\n");
    if (status != 0) {
        dprintf(
            self.connection,
            "HTTP/1.1 %d Reply\r\nLocation: /elsewhere\r\nRetry-After: %d\r\nContent-Length: 2\r\n"
            "Connection: close\r\n\r\nok",
            status, from->retry_after);
        close(self.connection);
    }
    return &self;
}

static const json_t *receive_event(const server *from, int status, const char *event) {
    const json_t *notice = parse_json(receive(from, status)->body);
    assert_string_equal(text(notice, "event"), event);
    return notice;
}

/* The disk of the machine that runs the tests may be nearly full. */
static job start_watch(const server *to, const char *rest) {
    return start_job(line_of("exec keel watch --nearly-full 100 --notify %s %s", to->url, rest));
}

/* No post may be left over. */
static const outcome *finish_watch(job *self, const server *to, int status, const char *output) {
    const outcome *result = finish_job(self);
    assert_int_equal(result->status, status);
    assert_string_equal(result->output, output);
    assert_true(!strstr(result->errors, SECRET) && !strstr(result->errors, "127.0.0.1"));
    assert_int_equal(accept(to->socket, NULL, NULL), -1);
    close(to->socket);
    return result;
}

static void the_host_chooses_the_form(void **state) {
    static const struct {
        const char *url;
        keel_notice_form form;
    } cases[] = {{"https://hooks.slack.com/services/T/B/x", KEEL_NOTICE_SLACK},
                 {"HTTPS://Hooks.Slack.COM.:443/x", KEEL_NOTICE_SLACK},
                 {"https://discord.com/api/webhooks/1/x", KEEL_NOTICE_DISCORD},
                 {"https://canary.discordapp.com/api/webhooks/1/x", KEEL_NOTICE_DISCORD},
                 {"https://discord.com/api/webhooks/1/x/slack", KEEL_NOTICE_SLACK},
                 {"https://ntfy.sh/topic", KEEL_NOTICE_NTFY},
                 {"http://me:word@ntfy.example.org:8080/topic", KEEL_NOTICE_NTFY},
                 {"https://notslack.com/x", KEEL_NOTICE_JSON},
                 {"https://hooks.slack.com.example.org/x", KEEL_NOTICE_JSON},
                 {"https://discord.com@example.org/ntfy.sh", KEEL_NOTICE_JSON},
                 {"https://example.org?to=me@discord.com", KEEL_NOTICE_JSON},
                 {"http://[::1]:80/x", KEEL_NOTICE_JSON},
                 {"ntfy.sh/topic", KEEL_NOTICE_AUTO},
                 {"file:///tmp/x", KEEL_NOTICE_AUTO},
                 {"https:///x", KEEL_NOTICE_AUTO},
                 {"https://example.org/a\r\nb", KEEL_NOTICE_AUTO}};
    for (int i = 0; i < COUNT(cases); i++)
        if (keel_notice_form_of(cases[i].url) != cases[i].form)
            fail_msg("%s has the wrong form", cases[i].url);
}

/* It lasts until the next call. */
static const char *body_of(keel_notice_form form, const char *command) {
    static char body[1 << 15];
    keel_memory *memory = keel_context_memory(context);
    keel_text request = {0};
    assert_true(keel_append_notice(memory, &request, form,
                                   &(keel_notice){KEEL_NOTICE_START, "box", command, "started"}));
    snprintf(body, sizeof body, "%s", strstr(request.items, "\n\n") + 2);
    keel_free(memory, request.items);
    return body;
}

static void a_commands_text_stays_text_and_fits(void **state) {
    const char *odd = "<!channel> & @everyone `*x*` \"\\\r\nTitle: \xFF";
    const json_t *slack = parse_json(body_of(KEEL_NOTICE_SLACK, odd));
    assert_string_equal(text(slack, "text"),
                        "box: started\n$ &lt;!channel&gt; &amp; @everyone `*x*` \"\\??Title: ?");
    assert_true(json_is_false(json_object_get(slack, "mrkdwn")));
    const char *discord = body_of(KEEL_NOTICE_DISCORD, odd);
    assert_holds(discord, "\"allowed_mentions\": {\"parse\": []}");
    assert_holds(text(parse_json(discord), "content"),
                 "\\<!channel\\> & \\@everyone \\`\\*x\\*\\` \"\\\\??");
    assert_holds(body_of(KEEL_NOTICE_NTFY, odd), "`*x*` \"\\??Title: ?");
    assert_holds(text(parse_json(body_of(KEEL_NOTICE_JSON, odd)), "command"),
                 "\"\\\r\nTitle: " KEEL_REPLACEMENT);
    char lengthy[6001] = "";
    for (size_t i = 0; i < 6000; i++)
        lengthy[i] = "*\xC3\xA9"[i % 3];
    assert_true(strlen(text(parse_json(body_of(KEEL_NOTICE_DISCORD, lengthy)), "content")) < 2000);
    for (int shift = 0; shift < 3; shift++) {
        const char *plain = body_of(KEEL_NOTICE_NTFY, lengthy + shift);
        assert_true(strlen(plain) < 4096 && keel_is_utf8(plain));
    }
}

static void the_start_and_the_end_are_posted_and_the_url_is_hidden(void **state) {
    server to = open_server(true);
    job self = start_watch(
        &to, "--notify-arguments --log a.csv --output a.txt -- sh -c 'exec cat' \"it's\"");
    assert_string_equal(text(receive_event(&to, 200, "start"), "command"),
                        "sh -c 'exec cat' 'it'\\''s'");
    const char *shown = run_job(line_of("tr '\\0' ' ' </proc/%d/cmdline", self.pid))->output;
    assert_holds(shown, "--notify ****");
    assert_null(strstr(shown, SECRET));
    assert_int_equal(write(self.input, "hello\n", 6), 6);
    await_output(&self, "hello\n");
    kill(-self.pid, SIGINT);
    const json_t *notice = receive_event(&to, 204, "failure");
    assert_true(number(notice, "exit_code") == 130 && number(notice, "wall_s") > 0);
    assert_holds(text(notice, "text"), "failed on signal 2");
    assert_null(strstr(finish_watch(&self, &to, 130, "hello\n")->errors, "notice"));
    assert_null(strstr(text_in("a.csv"), SECRET));
    assert_null(strstr(text_in("a.txt"), SECRET));
}

static void a_mistake_does_not_show_the_url(void **state) {
    const char *mistakes[] = {"--notify 127.0.0.1/" SECRET,
                              "--log --notify=http://127.0.0.1/" SECRET,
                              "http://127.0.0.1/" SECRET,
                              "--notfy=http://127.0.0.1/" SECRET,
                              "--notify-format 127.0.0.1/" SECRET,
                              "--repeat=http://127.0.0.1/" SECRET,
                              "--log a --max-size 127.0.0.1/" SECRET,
                              "--notify:127.0.0.1/" SECRET,
                              "--json login -p" SECRET,
                              "--json env A=" SECRET};
    for (int i = 0; i < COUNT(mistakes); i++) {
        const outcome *result = run_program(line_of("keel watch %s -- true", mistakes[i]), false);
        assert_true(result->status == 2 && !strstr(result->errors, SECRET));
    }
}

static void no_command_quotes_a_secret_in_an_error(void **state) {
    const char *mistakes[] = {"--notify=http://127.0.0.1/" SECRET " watch -- true",
                              "watch --log http://127.0.0.1/" SECRET " -- true",
                              "watch -- API_KEY=" SECRET " true",
                              "generate http://me:" SECRET "@127.0.0.1/model",
                              "generate ./model HF_TOKEN=" SECRET,
                              "train mlp --out run --data http://127.0.0.1/a.csv?sig=" SECRET};
    for (int i = 0; i < COUNT(mistakes); i++) {
        const outcome *result = run_job(line_of("keel %s", mistakes[i]));
        assert_true(result->status != 0 && !strstr(result->errors, SECRET));
        assert_holds(result->errors, "...");
    }
    assert_holds(run_job("keel hf_abcdefghijklmnopqrstuvwxyz/hf_cache")->errors,
                 "\"hf_.../hf_cache\"");
}

static void a_notice_names_the_program_alone(void **state) {
    static const char *const cases[][2] = {{"/usr/bin/env A=" SECRET " false " SECRET, "env"},
                                           {"A=" SECRET " true", "A=..."},
                                           {"'train --password " SECRET "'", "train ..."}};
    for (int i = 0; i < COUNT(cases); i++) {
        server to = open_server(true);
        job self = start_watch(&to, line_of("-- %s", cases[i][0]));
        for (int left = i == 0 ? 2 : 1; left > 0; left--) {
            const char *body = receive(&to, 200)->body;
            assert_null(strstr(body, SECRET));
            assert_string_equal(text(parse_json(body), "command"), cases[i][1]);
        }
        finish_watch(&self, &to, i == 0 ? 1 : 127, "");
    }
}

static void a_notice_waits_as_long_as_the_server_asks(void **state) {
    server to = open_server(true);
    to.retry_after = 1;
    job self = start_watch(&to, "-- true");
    receive_event(&to, 429, "start");
    receive_event(&to, 503, "start");
    receive_event(&to, 200, "start");
    to.retry_after = 200;
    receive_event(&to, 429, "finish");
    await_errors(&self, "the server takes the next notice in");
    kill(self.pid, SIGINT);
    assert_holds(finish_watch(&self, &to, 0, "")->errors, "the server asked for a longer wait");
}

static void each_form_goes_over_the_wire(void **state) {
    static const char *const forms[][3] = {
        {"slack", "Content-Type: application/json\r\n", "{\"text\": \""},
        {"discord", "User-Agent: keel\r\n", "{\"content\": \""},
        {"ntfy", "Title: keel watch: finished\r\n", "\n$ true"}};
    for (int i = 0; i < COUNT(forms); i++) {
        server to = open_server(true);
        job self = start_watch(&to, line_of("--repeat 2 --notify-format %s -- true", forms[i][0]));
        assert_holds(receive(&to, 200)->body, ": started");
        const post *last = receive(&to, 200);
        assert_holds(last->head, forms[i][1]);
        assert_holds(last->body, forms[i][2]);
        assert_holds(last->body, ": 2 runs, on average, finished after");
        finish_watch(&self, &to, 0, "");
    }
}

static void a_command_that_cannot_start_is_a_failure(void **state) {
    server to = open_server(true);
    job self = start_watch(&to, "-- no-such-program");
    assert_holds(text(receive_event(&to, 200, "failure"), "text"), "no-such-program: cannot run");
    finish_watch(&self, &to, 127, "");
}

static void a_failing_server_does_not_disturb_the_command(void **state) {
    server to = open_server(true);
    job self = start_watch(&to, "-- echo fine");
    receive_event(&to, 500, "start");
    receive_event(&to, 429, "finish");
    receive_event(&to, 302, "finish");
    const char *errors = finish_watch(&self, &to, 0, "fine\n")->errors;
    assert_holds(errors, "a notice may not have arrived: the server answered with HTTP status 500");
    assert_holds(errors, "HTTP status 302");
}

static void a_server_that_is_down_does_not_disturb_the_command(void **state) {
    server to = open_server(false);
    job self = start_watch(&to, "-- sh -c 'echo fine; exit 4'");
    assert_holds(finish_watch(&self, &to, 4, "fine\n")->errors, "a notice may not have arrived");
}

static void a_slow_server_holds_up_neither_the_command_nor_the_next_notice(void **state) {
    server to = open_server(true);
    job self = start_watch(&to, "-- head -n 1");
    int first = receive(&to, 0)->connection;
    assert_int_equal(write(self.input, "fine\n", 5), 5);
    await_errors(&self, "keel watch: finished");
    const post *last = receive(&to, 0);
    assert_holds(last->body, "\"event\": \"finish\"");
    kill(self.pid, SIGINT);
    assert_holds(finish_watch(&self, &to, 0, "fine\n")->errors, "the server is slow to answer");
    close(first);
    close(last->connection);
}

static void nearly_full_memory_and_disks_are_posted_once(void **state) {
    server to = open_server(true);
    system_file("proc/meminfo", "MemTotal: 1000000 kB\nMemAvailable: 1000000 kB\n");
    job self = start_watch(&to, "--nearly-full 1e-9 --interval 0.01 --log use.csv -- head -n 1");
    receive_event(&to, 200, "start");
    assert_holds(text(receive_event(&to, 200, "disk"), "text"), "the disk is nearly full");
    assert_int_equal(run_job("cd $KEEL_SYSTEM_ROOT/proc && sed 's/le: 1000000/le: 30000/' meminfo "
                             ">next && mv next meminfo")
                         ->status,
                     0);
    const json_t *notice = receive_event(&to, 200, "memory");
    assert_holds(text(notice, "text"), "memory is nearly full: 97% used");
    assert_true(number(notice, "used_bytes") == 970000.0 * 1024);
    size_t size = strlen(text_in("use.csv"));
    for (int tries = 0; strlen(text_in("use.csv")) < size + 64;)
        keep_waiting(&tries, "more samples");
    assert_int_equal(write(self.input, "\n", 1), 1);
    receive_event(&to, 200, "finish");
    finish_watch(&self, &to, 0, "\n");
}

RUN_TESTS(TEST(the_host_chooses_the_form), TEST(a_commands_text_stays_text_and_fits),
          MACHINE_TEST(the_start_and_the_end_are_posted_and_the_url_is_hidden),
          MACHINE_TEST(a_mistake_does_not_show_the_url),
          MACHINE_TEST(no_command_quotes_a_secret_in_an_error),
          MACHINE_TEST(a_notice_names_the_program_alone),
          MACHINE_TEST(a_notice_waits_as_long_as_the_server_asks),
          MACHINE_TEST(each_form_goes_over_the_wire),
          MACHINE_TEST(a_command_that_cannot_start_is_a_failure),
          MACHINE_TEST(a_failing_server_does_not_disturb_the_command),
          MACHINE_TEST(a_server_that_is_down_does_not_disturb_the_command),
          MACHINE_TEST(a_slow_server_holds_up_neither_the_command_nor_the_next_notice),
          MACHINE_TEST(nearly_full_memory_and_disks_are_posted_once))
