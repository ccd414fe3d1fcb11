#include "os/hub_cache.h"

#include "base/number.h"
#include "os/environment.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define MODELS "/models--"
#define SNAPSHOTS "/snapshots/"

static void append(keel_path *path, const char *text, size_t length) {
    size_t used = strlen(path->text);
    keel_format(path->text + used, sizeof path->text - used, "%.*s", (int)length, text);
}

/* Of "~" or "~USER"; or "". */
static keel_path home_of(const char *path) {
    char user[256], strings[1 << 14];
    keel_format(user, sizeof user, "%.*s", (int)strcspn(path + 1, "/"), path + 1);
    const char *folder = *user ? NULL : keel_variable_or("HOME", NULL);
    struct passwd account, *found = NULL;
    if (*user)
        getpwnam_r(user, &account, strings, sizeof strings, &found);
    else if (!folder)
        getpwuid_r(getuid(), &account, strings, sizeof strings, &found);
    keel_path home;
    keel_format(home.text, sizeof home.text, "%s", found ? found->pw_dir : folder ? folder : "");
    return home;
}

keel_path keel_expand_path(const char *path) {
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

keel_path keel_hub_home(void) {
    return keel_expand_path(keel_variable_or(
        "HF_HOME", KEEL_PATH(keel_variable_or("XDG_CACHE_HOME", "~/.cache"), "huggingface")));
}

keel_path keel_hub_cache(void) {
    return keel_expand_path(
        keel_variable_or("HF_HUB_CACHE", keel_variable_or("HUGGINGFACE_HUB_CACHE",
                                                          KEEL_PATH(keel_hub_home().text, "hub"))));
}

keel_path keel_cached_model(const char *name) {
    if (strstr(name, "../") || keel_has_ending(name, ".."))
        return (keel_path){""};
    keel_path folder = keel_hub_cache(), revision = {"main"};
    append(&folder, MODELS, strlen(MODELS));
    for (; *name && *name != '@' && *name != ':'; name++)
        append(&folder, *name == '/' ? "--" : name, *name == '/' ? 2 : 1);
    size_t length = strcspn(name, ":");
    if (*name == '@')
        keel_format(revision.text, sizeof revision.text, "%.*s", (int)length - 1, name + 1);
    FILE *reference = fopen(KEEL_PATH(KEEL_PATH(folder.text, "refs"), revision.text), "re");
    if (reference) {
        revision.text[fread(revision.text, 1, KEEL_COMMIT_DIGITS, reference)] = '\0';
        fclose(reference);
    }
    append(&folder, SNAPSHOTS, strlen(SNAPSHOTS));
    return keel_join_path(KEEL_PATH(folder.text, revision.text),
                          name[length] ? name + length + 1 : "");
}

keel_hub_origin keel_origin_in_cache(const char *path) {
    keel_hub_origin origin = {.commit = ""};
    keel_path start = keel_absolute_path(keel_hub_cache().text);
    append(&start, MODELS, strlen(MODELS));
    if (strncmp(path, start.text, strlen(start.text)) != 0)
        return origin;
    const char *name = path + strlen(start.text), *end = name + strcspn(name, "/");
    if (strncmp(end, SNAPSHOTS, strlen(SNAPSHOTS)) != 0 ||
        strspn(end + strlen(SNAPSHOTS), "0123456789abcdef") != KEEL_COMMIT_DIGITS)
        return origin;
    const char *file = end + strlen(SNAPSHOTS) + KEEL_COMMIT_DIGITS;
    if (*file && (*file != '/' || keel_is_folder(path)))
        return origin;
    memcpy(origin.commit, end + strlen(SNAPSHOTS), KEEL_COMMIT_DIGITS);
    while (name < end) {
        bool parts = strncmp(name, "--", 2) == 0;
        append(&origin.name, parts ? "/" : name, 1);
        name += parts ? 2 : 1;
    }
    if (*file) {
        append(&origin.name, ":", 1);
        append(&origin.name, file + 1, strlen(file + 1));
    }
    return origin;
}
