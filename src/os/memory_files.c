#include "os/memory_files.h"

#include "base/integer.h"
#include "os/path.h"

static keel_path normalize(const char *path) {
    keel_path plain = {""};
    size_t size = 0;
    if (*path == '/')
        plain.text[size++] = '/';
    for (size_t length; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        if (length == 0 || (length == 1 && *path == '.'))
            continue;
        if (size > 0 && size < PATH_MAX && plain.text[size - 1] != '/')
            plain.text[size++] = '/';
        size_t kept = length < PATH_MAX - size ? length : PATH_MAX - size;
        memcpy(plain.text + size, path, kept);
        size += kept;
    }
    return plain;
}

static keel_memory_file **files_of(const keel_memory *memory) {
    return memory->files->by_path.items;
}

static int64_t count_of(const keel_memory *memory) {
    return memory->files ? memory->files->by_path.count : 0;
}

/* The place of the first path whose start is not before the text, or else is after it. */
static int64_t bound(const keel_memory *memory, const char *text, size_t length, bool after) {
    int64_t low = 0, high = count_of(memory);
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (strncmp(files_of(memory)[middle]->path, text, length) < after)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static keel_range starting_with(const keel_memory *memory, const char *text, size_t length) {
    return (keel_range){bound(memory, text, length, false), bound(memory, text, length, true)};
}

/* Empty, at the place where it would go, if there is no such file. */
static keel_range find_file(const keel_memory *memory, const char *plain) {
    return starting_with(memory, plain, strlen(plain) + 1);
}

/* What the paths within a folder start with. */
static keel_path prefix_of(const char *folder) {
    keel_path prefix = normalize(KEEL_PATH(folder, "x"));
    prefix.text[strlen(prefix.text) - 1] = '\0';
    return prefix;
}

static void remove_range(keel_memory *memory, keel_range range) {
    if (range.begin == range.end)
        return;
    for (int64_t i = range.begin; i < range.end; i++)
        keel_release_memory_file(files_of(memory)[i]);
    memmove(files_of(memory) + range.begin, files_of(memory) + range.end,
            (size_t)(count_of(memory) - range.end) * sizeof(keel_memory_file *));
    memory->files->by_path.count -= range.end - range.begin;
}

static bool check_path(const keel_memory *memory, const char *path, const char *plain) {
    const char *cause = strlen(plain) >= PATH_MAX              ? "is too long"
                        : !*keel_name_of(plain)                ? "has no name of a file"
                        : keel_is_memory_folder(memory, plain) ? "is a folder in memory"
                                                               : NULL;
    for (const char *slash = strchr(plain, '/'); slash && !cause; slash = strchr(slash + 1, '/')) {
        keel_path folder = {""};
        memcpy(folder.text, plain, (size_t)(slash - plain));
        keel_range found = find_file(memory, folder.text);
        cause = found.begin < found.end ? "goes through a file in memory" : NULL;
    }
    return !cause || keel_error_set(memory->error, KEEL_ERROR_ARGUMENT,
                                    "add_memory_file: the path \"%.200s\" %s", path, cause);
}

bool keel_put_memory_file(keel_memory *memory, const char *path, const void *bytes, size_t size,
                          keel_release_function release, void *user) {
    keel_path plain = normalize(path);
    size_t length = strlen(plain.text) + 1;
    keel_memory_file *file =
        check_path(memory, path, plain.text) &&
                KEEL_RESERVE(memory, &memory->files->by_path, count_of(memory) + 1)
            ? keel_allocate(memory, sizeof *file + length)
            : NULL;
    if (!file) {
        if (release)
            release(user);
        return false;
    }
    *file = (keel_memory_file){.bytes = size > 0 ? bytes : "",
                               .size = size,
                               .owner = memory,
                               .references = 1,
                               .release = release,
                               .user = user};
    memcpy(file->path, plain.text, length);
    keel_range old = find_file(memory, plain.text);
    remove_range(memory, old);
    keel_memory_file **place = files_of(memory) + old.begin;
    memmove(place + 1, place, (size_t)(count_of(memory) - old.begin) * sizeof(keel_memory_file *));
    *place = file;
    memory->files->by_path.count++;
    return true;
}

void keel_remove_memory_tree(keel_memory *memory, const char *path) {
    keel_path prefix = prefix_of(path);
    remove_range(memory, find_file(memory, normalize(path).text));
    /* Under ".", the paths that start with a slash are not within. */
    keel_range within = starting_with(memory, prefix.text, strlen(prefix.text));
    keel_range outside =
        *prefix.text ? (keel_range){within.end, within.end} : starting_with(memory, "/", 1);
    remove_range(memory, (keel_range){outside.end, within.end});
    remove_range(memory, (keel_range){within.begin, outside.begin});
}

void keel_clear_memory_files(keel_memory *memory) {
    remove_range(memory, (keel_range){0, count_of(memory)});
    keel_free(memory, files_of(memory));
}

keel_memory_file *keel_hold_memory_file(const keel_memory *memory, const char *path) {
    if (count_of(memory) == 0)
        return NULL;
    keel_range found = find_file(memory, normalize(path).text);
    if (found.begin == found.end)
        return NULL;
    files_of(memory)[found.begin]->references++;
    return files_of(memory)[found.begin];
}

void keel_release_memory_file(void *file) {
    keel_memory_file *self = file;
    if (!self || --self->references > 0)
        return;
    if (self->release)
        self->release(self->user);
    keel_free(self->owner, self);
}

bool keel_is_memory_folder(const keel_memory *memory, const char *path) {
    if (count_of(memory) == 0 || !*path)
        return false;
    keel_path prefix = prefix_of(path);
    keel_range within = starting_with(memory, prefix.text, strlen(prefix.text));
    return within.begin < within.end;
}

bool keel_list_memory_folder(keel_memory *memory, const char *path, keel_vocabulary *files,
                             keel_vocabulary *folders) {
    keel_path prefix = prefix_of(path);
    size_t skipped = strlen(prefix.text);
    keel_range within = starting_with(memory, prefix.text, skipped);
    for (int64_t i = within.begin; i < within.end; i++) {
        const char *name = files_of(memory)[i]->path + skipped;
        size_t length = strcspn(name, "/");
        if (length > 0 && keel_vocabulary_add(memory, name[length] ? folders : files,
                                              (keel_span){name, length}) < 0)
            return false;
    }
    return true;
}
