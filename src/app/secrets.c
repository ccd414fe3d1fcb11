#include "app/secrets.h"

#include "base/ascii.h"

#include <string.h>

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum {
    SHORTEST_TOKEN = 20,
    LONGEST_PLAIN_WORD = 20,
    TOO_SHORT_FOR_SECRETS = 5
};

static bool follows(const char *text, const char *at, const char *lead) {
    size_t length = strlen(lead);
    return (size_t)(at - text) >= length && keel_strncasecmp(at - length, lead, length) == 0;
}

/* Of the secret that starts here, without the punctuation that follows it; or 0. */
static size_t secret_length(const char *text, const char *at) {
    static const char *const leads[] = {"://", "token=", "secret=", "password=", "key="};
    if (follows(text, at, "hf_") && strspn(at, LETTERS_AND_DIGITS) >= SHORTEST_TOKEN)
        return strspn(at, LETTERS_AND_DIGITS);
    for (int i = 0; i < KEEL_COUNT(leads); i++) {
        if (!follows(text, at, leads[i]))
            continue;
        size_t length = strcspn(at, " \n");
        while (length > 0 && strchr("\"'.,:;", at[length - 1]))
            length--;
        return length;
    }
    return 0;
}

keel_message keel_without_secrets(const char *text) {
    keel_message message;
    size_t size = 0;
    for (const char *at = text; *at && size + sizeof "..." < sizeof message.text;) {
        size_t hidden = secret_length(text, at), kept = hidden ? strlen("...") : 1;
        memcpy(message.text + size, hidden ? "..." : at, kept);
        size += kept;
        at += hidden ? hidden : 1;
    }
    message.text[size] = '\0';
    return message;
}

const char *keel_unless_secret(const char *argument) {
    bool is_plain = !argument[strspn(argument, "abcdefghijklmnopqrstuvwxyz0123456789-.")];
    return strlen(argument) <= (is_plain ? LONGEST_PLAIN_WORD : TOO_SHORT_FOR_SECRETS) ? argument
                                                                                       : "...";
}
