#include "data/hub/settings.h"

#include "base/number.h"
#include "os/environment.h"
#include "os/hub_cache.h"

#include <stdio.h>
#include <string.h>

#define WHITE_SPACE " \t\r\n"

static long seconds_in(const char *name) {
    int64_t seconds;
    return keel_parse_integer(keel_variable_or(name, ""), &seconds) && seconds > 0 &&
                   seconds < 1000000
               ? (long)seconds
               : 0;
}

static void keep_first_word(char *text) {
    const char *start = text + strspn(text, WHITE_SPACE);
    size_t length = strcspn(start, WHITE_SPACE);
    memmove(text, start, length);
    text[length] = '\0';
}

void keel_read_first_word(const char *path, char *word, size_t size) {
    FILE *file = fopen(path, "re");
    word[file ? fread(word, 1, size - 1, file) : 0] = '\0';
    keep_first_word(word);
    if (file)
        fclose(file);
}

static void read_token(keel_hub_settings *self, const char *home) {
    self->token_file =
        keel_expand_path(keel_variable_or("HF_TOKEN_PATH", KEEL_PATH(home, "token")));
    self->disables_token = keel_variable_is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN");
    if (self->disables_token)
        return;
    const char *name = keel_variable_or("HF_TOKEN", NULL) ? "HF_TOKEN" : "HUGGING_FACE_HUB_TOKEN";
    keel_format(self->token, sizeof self->token, "%s", keel_variable_or(name, ""));
    keep_first_word(self->token);
    if (*self->token)
        self->token_source = name;
    else
        keel_read_first_word(self->token_file.text, self->token, sizeof self->token);
}

void keel_read_hub_settings(keel_hub_settings *settings) {
    const char *offline =
        keel_variable_or("HF_HUB_OFFLINE", NULL) ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
    *settings =
        (keel_hub_settings){.endpoint = keel_variable_or("HF_ENDPOINT", "https://huggingface.co"),
                            .cache = keel_hub_cache(),
                            .offline_variable = keel_variable_is_on(offline) ? offline : NULL,
                            .disables_symlinks = keel_variable_is_on("HF_HUB_DISABLE_SYMLINKS"),
                            .etag_timeout = seconds_in("HF_HUB_ETAG_TIMEOUT"),
                            .download_timeout = seconds_in("HF_HUB_DOWNLOAD_TIMEOUT")};
    read_token(settings, keel_hub_home().text);
}
