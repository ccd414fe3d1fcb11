#include "page/destination.h"

#include "os/writer.h"

#include <keel/context.h>

#include <string.h>
#include <sys/stat.h>

bool keel_is_same_file(const char *first, const char *second) {
    struct stat one, other;
    return stat(first, &one) == 0 && stat(second, &other) == 0 && !S_ISFIFO(one.st_mode) &&
           one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

bool keel_lies_in_subfolder(const char *file, const char *folder) {
    keel_path above = keel_absolute_path(keel_folder_of(file).text);
    for (char *slash; keel_exists(file) && (slash = strrchr(above.text, '/'));) {
        *slash = '\0';
        if (keel_is_same_file(above.text, folder))
            return true;
    }
    return false;
}

/* As with `--html *.log`, where the first log would be taken for the page. */
bool keel_page_would_replace(const char *file, const char *const *inputs, int64_t input_count) {
    struct stat status;
    if (stat(file, &status) != 0)
        return false;
    for (int64_t i = 0; i < input_count; i++)
        if (keel_is_same_file(file, inputs[i]))
            return true;
    return S_ISREG(status.st_mode) && status.st_size > 0 && !keel_has_ending(file, ".html") &&
           !keel_has_ending(file, ".htm");
}

bool keel_try_page_destination(keel_context *context, const char *file) {
    keel_error error = {0};
    keel_writer writer;
    if (!keel_writer_open(&writer, &error, file))
        keel_set_error(context, error.code, error.message);
    keel_error_set(&error, KEEL_ERROR_STATE, "so that closing discards it");
    keel_writer_close(&writer);
    return keel_ok(context);
}
