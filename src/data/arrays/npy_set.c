#include "data/arrays/npy_set.h"

#include "base/number.h"
#include "data/messages.h"
#include "formats/npy_header.h"
#include "os/descriptor.h"
#include "os/lookup.h"
#include "os/temporary_file.h"
#include "os/writer.h"
#include "tensor/object.h"

#include <keel/dataset.h>

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define ENDING ".npy"
#define DEFLATE_BEST_RATIO 1032

static keel_memory *memory_of(const keel_npy_set *set) {
    return keel_context_memory(set->context);
}

static void add_place(keel_npy_set *set, const char *place) {
    size_t length = strlen(place) - (keel_has_ending(place, ENDING) ? strlen(ENDING) : 0);
    if (keel_vocabulary_add(memory_of(set), &set->names, (keel_span){place, length}) ==
        keel_vocabulary_count(&set->places))
        keel_vocabulary_add(memory_of(set), &set->places, keel_span_of(place));
}

static bool is_array_file(const char *path) {
    return keel_has_ending(path, ENDING) && *keel_name_of(path) != '.';
}

static void list_folder(keel_npy_set *set) {
    keel_folder_listing listing;
    keel_list_folder(memory_of(set), set->path, &listing);
    for (int64_t i = 0; i < keel_vocabulary_count(&listing.files); i++)
        if (is_array_file(keel_vocabulary_text(&listing.files, i)))
            add_place(set, keel_vocabulary_text(&listing.files, i));
    keel_folder_listing_free(memory_of(set), &listing);
}

static void list_archive(keel_npy_set *set) {
    zip_int64_t count = zip_get_num_entries(set->archive.zip, 0);
    for (zip_int64_t i = 0; i < count; i++) {
        const char *name = zip_get_name(set->archive.zip, (zip_uint64_t)i, 0);
        if (name && is_array_file(name))
            add_place(set, name);
    }
    if (count > 0 && keel_vocabulary_count(&set->names) == 0)
        (void)KEEL_BAD_DATA(memory_of(set), "%s: %s", set->path,
                            keel_is_spreadsheet(memory_of(set), set->path)
                                ? "is a spreadsheet, and no arrays"
                                : "is a zip archive with no npy file in it; unpack it first");
}

bool keel_npy_set_open(keel_context *context, const char *path, keel_npy_set *set) {
    *set = (keel_npy_set){.context = context,
                          .path = path,
                          .is_folder = keel_finds_folder(keel_context_memory(context), path),
                          .dictionary = keel_dictionary_new(context)};
    if (set->is_folder)
        list_folder(set);
    else if (!keel_has_ending(path, ".npz") && !keel_starts_like_zip(memory_of(set), path))
        add_place(set, keel_name_of(path));
    else if (keel_archive_open(memory_of(set), path, (keel_text){0}, &set->archive))
        list_archive(set);
    return keel_ok(context);
}

void keel_npy_set_close(keel_npy_set *set) {
    keel_archive_close(&set->archive);
    keel_vocabulary_free(memory_of(set), &set->names);
    keel_vocabulary_free(memory_of(set), &set->places);
    if (!set->lends_dictionary)
        keel_dictionary_free(set->dictionary);
}

/* How errors name an array. */
static keel_path source_of(const keel_npy_set *set, int64_t index) {
    const char *place = keel_vocabulary_text(&set->places, index);
    if (set->is_folder)
        return keel_join_path(set->path, place);
    keel_path source;
    keel_format(source.text, sizeof source.text, set->archive.zip ? "%s: %s" : "%s", set->path,
                place);
    return source;
}

static bool copy_member(keel_memory *memory, zip_file_t *member, uint64_t size, int file,
                        const char *source) {
    char piece[1 << 16];
    uint64_t done = 0;
    /* The checksum is tested by the read that finds the end. */
    for (zip_int64_t got; (got = zip_fread(member, piece, sizeof piece)) != 0;
         done += (uint64_t)got) {
        if (got < 0 || done + (uint64_t)got > size)
            return KEEL_BAD_DATA(memory, "%s: is damaged: %s", source,
                                 got < 0 ? zip_file_strerror(member)
                                         : "it is longer than its archive says");
        if (!keel_write_at(file, done, piece, (size_t)got))
            return keel_error_set_system(memory->error, source, "unpack", errno);
    }
    return done == size ||
           KEEL_BAD_DATA(memory, "%s: is damaged: it is shorter than its archive says", source);
}

static bool claims_too_much(const keel_npy_set *set, const zip_stat_t *status) {
    return status->comp_size > set->archive.size ||
           status->size / (status->comp_method == ZIP_CM_STORE ? 1 : DEFLATE_BEST_RATIO) >
               status->comp_size;
}

static zip_file_t *open_member(const keel_npy_set *set, const char *place, const char *source) {
    zip_file_t *member = zip_fopen(set->archive.zip, place, 0);
    if (!member)
        (void)KEEL_BAD_DATA(memory_of(set), "%s: cannot open: %s", source,
                            zip_strerror(set->archive.zip));
    return member;
}

/* A member that cannot be read this far passes, and unpacking it finds the cause as soon. */
static bool check_header(const keel_npy_set *set, const char *place, uint64_t size,
                         const char *source) {
    keel_memory *memory = memory_of(set);
    char start[KEEL_MEASURED_START];
    zip_file_t *member = open_member(set, place, source);
    if (!member)
        return false;
    uint64_t claim = zip_fread(member, start, sizeof start) == sizeof start
                         ? keel_measure_npy(memory->error, source, (keel_span){start, sizeof start})
                         : size;
    zip_fclose(member);
    return keel_sound(memory) && ((claim <= size && size - claim <= KEEL_MOST_UNCLAIMED) ||
                                  KEEL_BAD_DATA(memory,
                                                "%s: its header needs %" PRIu64
                                                " bytes, but its archive says that it has %" PRIu64,
                                                source, claim, size));
}

static keel_contents *unpack(const keel_npy_set *set, const char *place, const char *source) {
    keel_memory *memory = memory_of(set);
    zip_stat_t status;
    if (zip_stat(set->archive.zip, place, 0, &status) != 0)
        (void)KEEL_BAD_DATA(memory, "%s: cannot open: %s", source, zip_strerror(set->archive.zip));
    else if (claims_too_much(set, &status))
        (void)KEEL_BAD_DATA(memory, "%s: claims %" PRIu64 " bytes, more than the archive can hold",
                            source, status.size);
    if (!keel_sound(memory) ||
        (status.size > KEEL_MEASURED_START && !check_header(set, place, status.size, source)))
        return NULL;
    int file = keel_open_temporary_file(memory, status.size, source);
    if (file < 0)
        return NULL;
    zip_file_t *member = open_member(set, place, source);
    bool copied = member && copy_member(memory, member, status.size, file, source);
    if (member)
        zip_fclose(member);
    if (copied)
        return keel_contents_hold(memory, source, file);
    keel_close_file(file);
    return NULL;
}

/* A member of an npz is unpacked into a temporary file. */
static bool read_entry(keel_npy_set *set, int64_t index) {
    if (!keel_ok(set->context))
        return false;
    keel_path source = source_of(set, index);
    keel_contents *contents =
        set->archive.zip
            ? unpack(set, keel_vocabulary_text(&set->places, index), source.text)
            : keel_contents_open_measured(memory_of(set), source.text, keel_measure_npy);
    keel_npy_header header;
    set->is_column_major = contents && keel_read_npy_start(contents, source.text, &header) &&
                           header.column_major && header.rank > 1;
    return keel_dictionary_add_npy_contents(
        set->dictionary, keel_vocabulary_text(&set->names, index), source.text, contents);
}

/* In Fortran order each value of a row would take a read, so the rows go into a temporary file. */
static void straighten(const keel_array *array, const char *name) {
    keel_memory *memory = keel_context_memory(array->context);
    const char *source = array->source.text;
    keel_npy_start start = keel_make_npy_start(array->dtype, array->rank, array->sizes);
    size_t row_bytes =
        (size_t)(keel_array_count(array) / array->sizes[0]) * keel_dtype_size(array->dtype);
    int file =
        keel_open_temporary_file(memory, start.size + (size_t)array->sizes[0] * row_bytes, source);
    if (file < 0)
        return;
    bool written = keel_write_at(file, 0, start.bytes, start.size);
    for (int64_t first = 0, each = 4 * keel_array_stride(array); written && first < array->sizes[0];
         first += each) {
        keel_scope scope = keel_scope_begin(array->context);
        keel_tensor *rows = keel_array_rows(array, first, first + each);
        written = keel_data(rows) &&
                  keel_write_at(file, start.size + (size_t)first * row_bytes, keel_data(rows),
                                (size_t)keel_size(rows, 0) * row_bytes);
        keel_scope_end(scope);
    }
    if (!written)
        keel_error_set_system(memory->error, source, "unpack into TMPDIR", errno);
    keel_dictionary_add_npy_contents(array->dictionary, name, source,
                                     keel_contents_hold(memory, source, file));
}

keel_array keel_npy_set_array(keel_npy_set *set, int64_t index, bool whole) {
    const char *name = keel_vocabulary_text(&set->names, index);
    keel_path source = source_of(set, index);
    read_entry(set, index);
    keel_array array = keel_array_in(set->context, set->dictionary,
                                     keel_dictionary_count(set->dictionary) - 1, source.text);
    if (!keel_ok(set->context) || whole || keel_array_is_small(&array))
        return keel_array_of(keel_dictionary_get(set->dictionary, name), source.text);
    set->lends_dictionary = true;
    if (set->is_column_major)
        straighten(&array, name);
    return array;
}

keel_dictionary *keel_load_arrays(keel_context *context, const char *path) {
    if (!path)
        keel_set_error(context, KEEL_ERROR_ARGUMENT, "load_arrays: the path is NULL");
    if (!path || !keel_ok(context))
        return NULL;
    keel_npy_set set;
    keel_npy_set_open(context, path, &set);
    keel_error refusal = {0};
    for (int64_t i = 0; i < keel_vocabulary_count(&set.names); i++) {
        if (read_entry(&set, i) || keel_error_code(context) != KEEL_ERROR_DTYPE)
            continue;
        refusal = *memory_of(&set)->error;
        keel_clear_error(context);
        if (keel_vocabulary_count(&set.names) > 1)
            keel_note(context, "%s", refusal.message);
    }
    if (refusal.code != KEEL_OK && keel_dictionary_count(set.dictionary) == 0)
        keel_set_error(context, refusal.code, refusal.message);
    set.lends_dictionary = keel_ok(context);
    keel_npy_set_close(&set);
    return set.lends_dictionary ? set.dictionary : NULL;
}
