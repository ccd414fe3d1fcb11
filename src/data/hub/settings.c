#include "data/hub/settings.h"

#include "base/number.h"
#include "os/environment.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WHITE_SPACE " \t\r\n"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static const char *variable(const char *name, const char *usual) {
    const char *value = getenv(name);
    return value && *value ? value : usual;
}

static long seconds_in(const char *name) {
    int64_t seconds;
    return keel_parse_integer(variable(name, ""), &seconds) && seconds > 0 && seconds < 1000000
               ? (long)seconds
               : 0;
}

static void append(keel_path *path, const char *text, size_t length) {
    size_t used = strlen(path->text);
    keel_format(path->text + used, sizeof path->text - used, "%.*s", (int)length, text);
}

/* Of "~" or "~USER"; or "". */
static keel_path home_of(const char *path) {
    char user[256], strings[1 << 14];
    keel_format(user, sizeof user, "%.*s", (int)strcspn(path + 1, "/"), path + 1);
    const char *folder = *user ? NULL : variable("HOME", NULL);
    struct passwd account, *found = NULL;
    if (*user)
        getpwnam_r(user, &account, strings, sizeof strings, &found);
    else if (!folder)
        getpwuid_r(getuid(), &account, strings, sizeof strings, &found);
    keel_path home;
    keel_format(home.text, sizeof home.text, "%s", found ? found->pw_dir : folder ? folder : "");
    return home;
}

/* As Python's expanduser and expandvars, for a value that no shell has seen. */
static keel_path expand(const char *path) {
    keel_path whole = *path == '~' ? home_of(path) : (keel_path){""};
    if (*whole.text)
        path += strcspn(path, "/");
    for (size_t taken; *path; path += taken) {
        size_t braces = *path == '$' && path[1] == '{';
        size_t length = *path == '$' ? strspn(path + 1 + braces, NAME_CHARACTERS) : 0;
        char name[256];
        keel_format(name, sizeof name, "%.*s", (int)length, path + 1 + braces);
        const char *value =
            length > 0 && (!braces || path[length + 2] == '}') ? getenv(name) : NULL;
        taken = value ? 1 + length + 2 * braces : 1;
        append(&whole, value ? value : path, value ? strlen(value) : 1);
    }
    return whole;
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
    self->token_file = expand(variable("HF_TOKEN_PATH", KEEL_PATH(home, "token")));
    self->disables_token = keel_variable_is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN");
    if (self->disables_token)
        return;
    const char *name = variable("HF_TOKEN", NULL) ? "HF_TOKEN" : "HUGGING_FACE_HUB_TOKEN";
    keel_format(self->token, sizeof self->token, "%s", variable(name, ""));
    keep_first_word(self->token);
    if (*self->token)
        self->token_source = name;
    else
        keel_read_first_word(self->token_file.text, self->token, sizeof self->token);
}

void keel_read_hub_settings(keel_hub_settings *settings) {
    keel_path home = expand(
        variable("HF_HOME", KEEL_PATH(variable("XDG_CACHE_HOME", "~/.cache"), "huggingface")));
    const char *offline =
        variable("HF_HUB_OFFLINE", NULL) ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
    *settings = (keel_hub_settings){
        .endpoint = variable("HF_ENDPOINT", "https://huggingface.co"),
        .cache = expand(variable("HF_HUB_CACHE",
                                 variable("HUGGINGFACE_HUB_CACHE", KEEL_PATH(home.text, "hub")))),
        .offline_variable = keel_variable_is_on(offline) ? offline : NULL,
        .disables_symlinks = keel_variable_is_on("HF_HUB_DISABLE_SYMLINKS"),
        .etag_timeout = seconds_in("HF_HUB_ETAG_TIMEOUT"),
        .download_timeout = seconds_in("HF_HUB_DOWNLOAD_TIMEOUT")};
    read_token(settings, home.text);
}
