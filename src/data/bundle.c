#include "data/bundle.h"

#include "base/number.h"
#include "data/messages.h"
#include "data/spool.h"
#include "formats/npy_header.h"
#include "os/lookup.h"
#include "os/memory_files.h"
#include "os/reader.h"
#include "os/writer.h"

#include <keel/dataset.h>

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zip.h>

#define ENDING ".npy"
#define DEFLATE_BEST_RATIO 1032

static keel_memory *memory_of(const keel_bundle *bundle) {
    return keel_context_memory(bundle->context);
}

static void add_place(keel_bundle *bundle, const char *place) {
    size_t length = strlen(place) - (keel_has_ending(place, ENDING) ? strlen(ENDING) : 0);
    if (keel_vocabulary_add(memory_of(bundle), &bundle->names, (keel_span){place, length}) ==
        keel_vocabulary_count(&bundle->places))
        keel_vocabulary_add(memory_of(bundle), &bundle->places, keel_span_of(place));
}

static bool is_array_file(const char *path) {
    return keel_has_ending(path, ENDING) && *keel_name_of(path) != '.';
}

static void list_folder(keel_bundle *bundle) {
    keel_folder_listing listing;
    keel_list_folder(memory_of(bundle), bundle->path, &listing);
    for (int64_t i = 0; i < keel_vocabulary_count(&listing.files); i++)
        if (is_array_file(keel_vocabulary_text(&listing.files, i)))
            add_place(bundle, keel_vocabulary_text(&listing.files, i));
    keel_folder_listing_free(memory_of(bundle), &listing);
}

static void list_archive(keel_bundle *bundle) {
    zip_int64_t count = zip_get_num_entries(bundle->archive, 0);
    for (zip_int64_t i = 0; i < count; i++) {
        const char *name = zip_get_name(bundle->archive, (zip_uint64_t)i, 0);
        if (name && is_array_file(name))
            add_place(bundle, name);
    }
    bool is_workbook = zip_name_locate(bundle->archive, "xl/workbook.xml", 0) >= 0 ||
                       zip_name_locate(bundle->archive, "content.xml", 0) >= 0;
    if (count > 0 && keel_vocabulary_count(&bundle->names) == 0)
        (void)KEEL_BAD_DATA(memory_of(bundle), "%s: %s", bundle->path,
                            is_workbook
                                ? "is a spreadsheet's own file; save it as CSV"
                                : "is a zip archive with no npy file in it; unpack it first");
}

static bool starts_like_zip(const keel_bundle *bundle) {
    char start[2] = "";
    keel_reader *reader = keel_look_up(memory_of(bundle), bundle->path).kind == KEEL_PLAIN_FILE
                              ? keel_reader_open(memory_of(bundle), bundle->path)
                              : NULL;
    if (reader)
        keel_reader_read(reader, start, sizeof start);
    keel_reader_close(reader);
    return memcmp(start, "PK", sizeof start) == 0;
}

static void open_archive(keel_bundle *bundle) {
    zip_error_t error;
    zip_error_init(&error);
    keel_memory_file *file = bundle->in_memory =
        keel_hold_memory_file(memory_of(bundle), bundle->path);
    zip_source_t *source = file ? zip_source_buffer_create(file->bytes, file->size, 0, &error)
                                : zip_source_file_create(bundle->path, 0, -1, &error);
    bundle->archive = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : NULL;
    if (bundle->archive) {
        list_archive(bundle);
    } else {
        zip_source_free(source);
        (void)KEEL_BAD_DATA(memory_of(bundle), "%s: cannot open: %s", bundle->path,
                            zip_error_code_zip(&error) == ZIP_ER_NOZIP && starts_like_zip(bundle)
                                ? "the file is cut off or damaged: it lacks a zip archive's end"
                                : zip_error_strerror(&error));
    }
    zip_error_fini(&error);
}

bool keel_bundle_open(keel_context *context, const char *path, keel_bundle *bundle) {
    *bundle = (keel_bundle){context, path,
                            .is_folder = keel_finds_folder(keel_context_memory(context), path),
                            .dictionary = keel_dictionary_new(context)};
    if (bundle->is_folder)
        list_folder(bundle);
    else if (keel_has_ending(path, ".npz") || starts_like_zip(bundle))
        open_archive(bundle);
    else
        add_place(bundle, keel_name_of(path));
    return keel_ok(context);
}

void keel_bundle_close(keel_bundle *bundle) {
    if (bundle->archive)
        zip_discard(bundle->archive);
    keel_release_memory_file(bundle->in_memory);
    keel_vocabulary_free(memory_of(bundle), &bundle->names);
    keel_vocabulary_free(memory_of(bundle), &bundle->places);
    if (!bundle->is_drawn_on)
        keel_dictionary_free(bundle->dictionary);
}

/* How errors name an array. */
static keel_path source_of(const keel_bundle *bundle, int64_t index) {
    const char *place = keel_vocabulary_text(&bundle->places, index);
    if (bundle->is_folder)
        return keel_join_path(bundle->path, place);
    keel_path source;
    keel_format(source.text, sizeof source.text, bundle->archive ? "%s: %s" : "%s", bundle->path,
                place);
    return source;
}

static bool copy_member(keel_memory *memory, zip_file_t *member, uint64_t size, int spool,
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
        if (!keel_write_at(spool, done, piece, (size_t)got))
            return keel_error_set_system(memory->error, source, "unpack", errno);
    }
    return done == size ||
           KEEL_BAD_DATA(memory, "%s: is damaged: it is shorter than its archive says", source);
}

static bool claims_too_much(const keel_bundle *bundle, const zip_stat_t *status) {
    return status->comp_size > (uint64_t)keel_look_up(memory_of(bundle), bundle->path).size ||
           status->size / (status->comp_method == ZIP_CM_STORE ? 1 : DEFLATE_BEST_RATIO) >
               status->comp_size;
}

static zip_file_t *open_member(const keel_bundle *bundle, const char *place, const char *source) {
    zip_file_t *member = zip_fopen(bundle->archive, place, 0);
    if (!member)
        (void)KEEL_BAD_DATA(memory_of(bundle), "%s: cannot open: %s", source,
                            zip_strerror(bundle->archive));
    return member;
}

/* A member that cannot be read this far passes, and unpacking it finds the cause as soon. */
static bool check_header(const keel_bundle *bundle, const char *place, uint64_t size,
                         const char *source) {
    keel_memory *memory = memory_of(bundle);
    char start[KEEL_MEASURED_START];
    zip_file_t *member = open_member(bundle, place, source);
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

static keel_contents *unpack(const keel_bundle *bundle, const char *place, const char *source) {
    keel_memory *memory = memory_of(bundle);
    zip_stat_t status;
    if (zip_stat(bundle->archive, place, 0, &status) != 0)
        (void)KEEL_BAD_DATA(memory, "%s: cannot open: %s", source, zip_strerror(bundle->archive));
    else if (claims_too_much(bundle, &status))
        (void)KEEL_BAD_DATA(memory, "%s: claims %" PRIu64 " bytes, more than the archive can hold",
                            source, status.size);
    if (!keel_sound(memory) ||
        (status.size > KEEL_MEASURED_START && !check_header(bundle, place, status.size, source)))
        return NULL;
    int spool = keel_open_spool(memory, status.size, source);
    if (spool < 0)
        return NULL;
    zip_file_t *member = open_member(bundle, place, source);
    bool copied = member && copy_member(memory, member, status.size, spool, source);
    if (member)
        zip_fclose(member);
    if (copied)
        return keel_contents_hold(memory, source, spool);
    close(spool);
    return NULL;
}

/* A member of an npz is unpacked into a spool. */
static bool read_entry(keel_bundle *bundle, int64_t index) {
    if (!keel_ok(bundle->context))
        return false;
    keel_path source = source_of(bundle, index);
    keel_contents *contents =
        bundle->archive
            ? unpack(bundle, keel_vocabulary_text(&bundle->places, index), source.text)
            : keel_contents_open_measured(memory_of(bundle), source.text, keel_measure_npy);
    keel_npy_header header;
    bundle->is_column_major = contents && keel_read_npy_start(contents, source.text, &header) &&
                              header.column_major && header.rank > 1;
    return keel_dictionary_add_npy_contents(
        bundle->dictionary, keel_vocabulary_text(&bundle->names, index), source.text, contents);
}

/* In Fortran order each value of a row would take a read, so the rows go into a spool. */
static void straighten(const keel_array *array, const char *name) {
    keel_memory *memory = keel_context_memory(array->context);
    const char *source = array->source.text;
    keel_npy_start start = keel_make_npy_start(array->dtype, array->rank, array->sizes);
    size_t row_bytes =
        (size_t)(keel_array_count(array) / array->sizes[0]) * keel_dtype_size(array->dtype);
    int spool = keel_open_spool(memory, start.size + (size_t)array->sizes[0] * row_bytes, source);
    if (spool < 0)
        return;
    bool written = keel_write_at(spool, 0, start.bytes, start.size);
    for (int64_t first = 0, each = 4 * keel_array_stride(array); written && first < array->sizes[0];
         first += each) {
        keel_scope scope = keel_scope_begin(array->context);
        keel_tensor *rows = keel_array_rows(array, first, first + each);
        written = keel_data(rows) &&
                  keel_write_at(spool, start.size + (size_t)first * row_bytes, keel_data(rows),
                                (size_t)keel_size(rows, 0) * row_bytes);
        keel_scope_end(scope);
    }
    if (!written)
        keel_error_set_system(memory->error, source, "unpack into TMPDIR", errno);
    keel_dictionary_add_npy_contents(array->dictionary, name, source,
                                     keel_contents_hold(memory, source, spool));
}

keel_array keel_bundle_array(keel_bundle *bundle, int64_t index, bool whole) {
    const char *name = keel_vocabulary_text(&bundle->names, index);
    keel_path source = source_of(bundle, index);
    read_entry(bundle, index);
    keel_array array = keel_array_in(bundle->context, bundle->dictionary,
                                     keel_dictionary_count(bundle->dictionary) - 1, source.text);
    if (!keel_ok(bundle->context) || whole || keel_array_is_small(&array))
        return keel_array_of(keel_dictionary_get(bundle->dictionary, name), source.text);
    bundle->is_drawn_on = true;
    if (bundle->is_column_major)
        straighten(&array, name);
    return array;
}

keel_dictionary *keel_load_arrays(keel_context *context, const char *path) {
    if (!path)
        keel_set_error(context, KEEL_ERROR_ARGUMENT, "load_arrays: the path is NULL");
    if (!path || !keel_ok(context))
        return NULL;
    keel_bundle bundle;
    keel_bundle_open(context, path, &bundle);
    keel_error refusal = {0};
    for (int64_t i = 0; i < keel_vocabulary_count(&bundle.names); i++) {
        if (read_entry(&bundle, i) || keel_error_code(context) != KEEL_ERROR_DTYPE)
            continue;
        refusal = *memory_of(&bundle)->error;
        keel_clear_error(context);
        if (keel_vocabulary_count(&bundle.names) > 1)
            keel_note(context, "%s", refusal.message);
    }
    if (refusal.code != KEEL_OK && keel_dictionary_count(bundle.dictionary) == 0)
        keel_set_error(context, refusal.code, refusal.message);
    bundle.is_drawn_on = keel_ok(context);
    keel_bundle_close(&bundle);
    return bundle.is_drawn_on ? bundle.dictionary : NULL;
}
