#include "data/hub/headers.h"

#include "base/ascii.h"
#include "base/integer.h"
#include "base/number.h"

#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <string.h>

bool keel_is_hash(const char *text) {
    size_t digits = strspn(text, "0123456789abcdef");
    return !text[digits] &&
           (digits == (size_t)2 * SHA1_DIGEST_SIZE || digits == (size_t)2 * SHA256_DIGEST_SIZE);
}

/* Such as: RateLimit: "resolvers";r=0;t=55 */
static void read_rate_limit(keel_hub_response *response, const char *line) {
    const char *rest = strchr(line, ';');
    char digits[10];
    if (rest && sscanf(rest, "; r = 0 ; t = %9[0-9]", digits) == 1)
        keel_parse_integer(digits, &response->reset_seconds);
}

bool keel_read_hub_header(keel_hub_response *response, keel_span header) {
    char name[32] = "", value[KEEL_HASH_SIZE + 8] = "";
    char line[sizeof name + sizeof value + 8];
    keel_format(line, sizeof line, "%.*s", (int)keel_smaller((int64_t)header.length, sizeof line),
                header.text);
    if (sscanf(line, "%31[^:\r\n]:%*[ W/\"]%72[^\"\r\n]", name, value) < 2)
        return !response->is_linked || (*line != '\r' && *line != '\n');
    bool is_linked = keel_strcasecmp(name, "x-linked-etag") == 0;
    if (keel_strcasecmp(name, "x-repo-commit") == 0 && keel_is_hash(value))
        keel_format(response->file->commit, KEEL_HASH_SIZE, "%s", value);
    if (keel_is_hash(value) &&
        (is_linked || (!response->is_linked && keel_strcasecmp(name, "etag") == 0)))
        keel_format(response->file->etag, KEEL_HASH_SIZE, "%s", value);
    int64_t size;
    if (keel_strcasecmp(name, "x-linked-size") == 0 && keel_parse_integer(value, &size) &&
        size >= 0)
        response->file->size = size;
    if (keel_strcasecmp(name, "x-error-code") == 0)
        keel_format(response->error_code, sizeof response->error_code, "%s", value);
    if (keel_strcasecmp(name, "ratelimit") == 0)
        read_rate_limit(response, line);
    response->is_linked |= is_linked;
    return true;
}
