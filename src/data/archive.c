#include "data/archive.h"

#include "base/number.h"
#include "data/messages.h"
#include "os/lookup.h"
#include "os/memory_files.h"
#include "os/path.h"
#include "os/reader.h"

bool keel_starts_like_zip(keel_memory *memory, const char *path) {
    char start[2] = "";
    keel_reader *reader =
        keel_look_up(memory, path).kind == KEEL_PLAIN_FILE ? keel_reader_open(memory, path) : NULL;
    if (reader)
        keel_reader_read(reader, start, sizeof start);
    keel_reader_close(reader);
    return memcmp(start, KEEL_ZIP_START, sizeof start) == 0;
}

bool keel_archive_open(keel_memory *memory, const char *path, keel_text bytes,
                       keel_archive *archive) {
    keel_memory_file *file = bytes.items ? NULL : keel_hold_memory_file(memory, path);
    *archive = (keel_archive){
        .memory = memory,
        .path = path,
        .size = (uint64_t)(bytes.items ? bytes.count : keel_look_up(memory, path).size),
        .in_memory = file,
        .bytes = bytes};
    if (!keel_sound(memory))
        return false;
    zip_error_t error;
    zip_error_init(&error);
    const void *held = file ? (const void *)file->bytes : bytes.items;
    zip_source_t *source = held ? zip_source_buffer_create(held, archive->size, 0, &error)
                                : zip_source_file_create(path, 0, -1, &error);
    archive->zip = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : NULL;
    if (!archive->zip) {
        zip_source_free(source);
        (void)KEEL_BAD_DATA(memory, "%s: cannot open: %s", path,
                            zip_error_code_zip(&error) == ZIP_ER_NOZIP &&
                                    (bytes.items || keel_starts_like_zip(memory, path))
                                ? "the file is cut off or damaged: it lacks a zip archive's end"
                                : zip_error_strerror(&error));
    }
    zip_error_fini(&error);
    return archive->zip != NULL;
}

void keel_archive_close(keel_archive *archive) {
    if (archive->zip)
        zip_discard(archive->zip);
    keel_release_memory_file(archive->in_memory);
    if (archive->memory)
        keel_free(archive->memory, archive->bytes.items);
}

bool keel_has_any_ending(const char *path, const char *const *endings) {
    for (; *endings; endings++) {
        char packed[16];
        keel_format(packed, sizeof packed, "%s.gz", *endings);
        if (keel_has_ending(path, *endings) || keel_has_ending(path, packed))
            return true;
    }
    return false;
}

bool keel_is_spreadsheet(keel_memory *memory, const char *path) {
    if (keel_has_any_ending(path, (const char *const[]){".xlsx", ".xlsm", ".numbers", NULL}))
        return true;
    keel_error error = {0};
    keel_memory beside = keel_memory_beside(memory, &error);
    keel_archive archive;
    bool is_one = keel_archive_open(&beside, path, (keel_text){0}, &archive) &&
                  (keel_archive_has(&archive, "_rels/.rels") ||
                   keel_archive_has(&archive, "xl/workbook.xml") ||
                   keel_archive_has(&archive, "content.xml"));
    keel_archive_close(&archive);
    keel_memory_trim(&beside);
    return is_one;
}
