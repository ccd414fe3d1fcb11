#include "watch/notice.h"

#include "base/escape.h"
#include "base/number.h"
#include "os/path.h"

#include <strings.h>

/* Discord's limit of 2,000 characters is the tightest, and its escapes may double a text. */
enum {
    MOST_HOST_BYTES = 64,
    MOST_NEWS_BYTES = 400,
    MOST_COMMAND_BYTES = 400,
    DISCORD_SUPPRESS_EMBEDS = 4
};

static const struct {
    const char *name, *title, *priority;
} events[] = {[KEEL_NOTICE_START] = {"start", "started", "low"},
              [KEEL_NOTICE_FINISH] = {"finish", "finished", "default"},
              [KEEL_NOTICE_FAILURE] = {"failure", "failed", "high"},
              [KEEL_NOTICE_MEMORY] = {"memory", "memory is nearly full", "high"},
              [KEEL_NOTICE_DISK] = {"disk", "the disk is nearly full", "high"}};

static bool is_within(const char *host, const char *domain) {
    size_t length = strlen(host), tail = strlen(domain);
    return keel_has_ending(host, domain) && (length == tail || host[length - tail - 1] == '.');
}

keel_notice_form keel_notice_form_of(const char *url) {
    static const struct {
        const char *domain;
        keel_notice_form form;
    } services[] = {{"slack.com", KEEL_NOTICE_SLACK},
                    {"slack-gov.com", KEEL_NOTICE_SLACK},
                    {"discord.com", KEEL_NOTICE_DISCORD},
                    {"discordapp.com", KEEL_NOTICE_DISCORD}};
    if (strncasecmp(url, "http://", strlen("http://")) != 0 &&
        strncasecmp(url, "https://", strlen("https://")) != 0)
        return KEEL_NOTICE_AUTO;
    for (const char *rest = url; *rest; rest++)
        if ((unsigned char)*rest <= ' ')
            return KEEL_NOTICE_AUTO;
    const char *start = strchr(url, '/') + 2, *path = start + strcspn(start, "/?#");
    const char *account_end = memrchr(start, '@', (size_t)(path - start));
    start = account_end ? account_end + 1 : start;
    int length = (int)strcspn(start, ":/?#");
    if (length == 0)
        return KEEL_NOTICE_AUTO;
    char host[256];
    keel_format(host, sizeof host, "%.*s", length - (start[length - 1] == '.'), start);
    /* Discord has a second address for each webhook, which takes Slack's form. */
    for (int i = 0; i < KEEL_COUNT(services); i++)
        if (is_within(host, services[i].domain))
            return keel_has_ending(path, "/slack") ? KEEL_NOTICE_SLACK : services[i].form;
    return strncasecmp(host, "ntfy.", strlen("ntfy.")) == 0 ? KEEL_NOTICE_NTFY : KEEL_NOTICE_JSON;
}

/* On one line, and cut between characters. */
static bool append_part(keel_memory *memory, keel_text *out, const char *text, int64_t most) {
    int64_t end = out->count + most;
    if (!keel_append_escaped(memory, out, text, KEEL_IN_TERMINAL))
        return false;
    if (out->count <= end)
        return true;
    while ((out->items[end] & 0xC0) == 0x80)
        end--;
    out->count = end;
    return keel_text_append(memory, out, "...");
}

static bool append_message(keel_memory *memory, keel_text *out, const keel_notice *notice) {
    return append_part(memory, out, notice->host, MOST_HOST_BYTES) &&
           keel_text_append(memory, out, ": ") &&
           append_part(memory, out, notice->news, MOST_NEWS_BYTES) &&
           keel_text_append(memory, out, "\n$ ") &&
           append_part(memory, out, notice->command, MOST_COMMAND_BYTES);
}

static bool append_for_slack(keel_memory *memory, keel_text *out, char character) {
    const char *entity = character == '&'   ? "&amp;"
                         : character == '<' ? "&lt;"
                         : character == '>' ? "&gt;"
                                            : NULL;
    return keel_text_add(memory, out, entity ? entity : &character, entity ? strlen(entity) : 1);
}

static bool append_for_discord(keel_memory *memory, keel_text *out, char character) {
    return keel_text_add(memory, out, "\\", strchr("\\*_~`|<>[]#@", character) ? 1 : 0) &&
           keel_text_add(memory, out, &character, 1);
}

static json_t *escaped(keel_memory *memory, const char *message,
                       bool (*append)(keel_memory *, keel_text *, char)) {
    keel_text text = {0};
    while (*message && append(memory, &text, *message))
        message++;
    json_t *value = *message ? NULL : json_string(text.items);
    keel_free(memory, text.items);
    return value;
}

static json_t *make_body(keel_memory *memory, keel_notice_form form, const keel_notice *notice,
                         const char *message) {
    if (form == KEEL_NOTICE_SLACK)
        return json_pack("{so sb sb sb}", "text", escaped(memory, message, append_for_slack),
                         "mrkdwn", false, "unfurl_links", false, "unfurl_media", false);
    if (form == KEEL_NOTICE_DISCORD)
        return json_pack("{so s{s[]} si}", "content", escaped(memory, message, append_for_discord),
                         "allowed_mentions", "parse", "flags", DISCORD_SUPPRESS_EMBEDS);
    json_t *body =
        json_pack("{ss ss so so}", "event", events[notice->event].name, "text", message, "host",
                  keel_json_string(notice->host), "command", keel_json_string(notice->command));
    if (notice->figures)
        json_object_update_missing(body, notice->figures);
    return body;
}

bool keel_append_notice(keel_memory *memory, keel_text *out, keel_notice_form form,
                        const keel_notice *notice) {
    if (form == KEEL_NOTICE_NTFY)
        return keel_text_append(memory, out,
                                "Content-Type: text/plain; charset=utf-8\n"
                                "Title: keel watch: %s\nPriority: %s\n\n",
                                events[notice->event].title, events[notice->event].priority) &&
               append_message(memory, out, notice);
    keel_text message = {0};
    json_t *body = append_message(memory, &message, notice)
                       ? make_body(memory, form, notice, message.items)
                       : NULL;
    bool appended = keel_text_append(memory, out, "Content-Type: application/json\n\n") &&
                    keel_json_append(memory, out, body, false);
    json_decref(body);
    keel_free(memory, message.items);
    return appended;
}
