/* The table of readers, and choosing among them. */
#include "data/archive.h"
#include "data/arrays/idx_folder.h"
#include "data/dataset.h"
#include "data/messages.h"
#include "os/lookup.h"
#include "os/reader.h"

#include <errno.h>
#include <inttypes.h>

/* The first that recognises a path reads it. A table is whatever is left. */
static const keel_data_reader *const readers[] = {
    &keel_numpy_reader,
    &keel_image_reader,
    &keel_idx_reader,
    &keel_table_reader,
    &keel_unlabelled_image_reader,
    &keel_picture_reader,
    &keel_sentence_reader,
    &keel_story_reader,
    &keel_word_reader,
    &keel_text_reader,
    &keel_conversation_reader,
    &keel_labelled_text_reader,
};

static void probe_folder(keel_memory *memory, keel_data_probe *probe) {
    keel_folder_listing listing;
    keel_list_folder(memory, probe->path, &listing);
    int64_t arrays = 0;
    for (int64_t i = 0; i < keel_vocabulary_count(&listing.files); i++) {
        probe->has_idx_files |= keel_is_idx_name(keel_vocabulary_text(&listing.files, i));
        arrays += keel_has_ending(keel_vocabulary_text(&listing.files, i), ".npy");
    }
    probe->has_npy_files = arrays > (keel_vocabulary_count(&listing.folders) > 0);
    keel_folder_listing_free(memory, &listing);
}

/* A pipe can be read only once, so nothing is read of it. */
static keel_data_probe probe_path(keel_memory *memory, const char *path) {
    keel_file_kind kind = keel_look_up(memory, path).kind;
    keel_data_probe probe = {.path = path, .is_folder = kind == KEEL_FOLDER};
    if (probe.is_folder)
        probe_folder(memory, &probe);
    keel_reader *reader = kind == KEEL_PLAIN_FILE ? keel_reader_open(memory, path) : NULL;
    if (reader)
        keel_reader_read(reader, probe.start, sizeof probe.start);
    keel_reader_close(reader);
    probe.is_spreadsheet = memcmp(probe.start, KEEL_ZIP_START, strlen(KEEL_ZIP_START)) == 0 &&
                           keel_is_spreadsheet(memory, path);
    return probe;
}

const keel_data_reader *keel_find_reader(keel_memory *memory, const char *path, int64_t kind) {
    if (kind != KEEL_DATA_AUTO && !keel_finds(memory, path))
        keel_error_set_system(memory->error, path, "open", errno);
    keel_data_probe probe =
        kind == KEEL_DATA_AUTO ? probe_path(memory, path) : (keel_data_probe){0};
    for (int i = 0; i < KEEL_COUNT(readers) && keel_sound(memory); i++)
        if (kind == KEEL_DATA_AUTO ? readers[i]->recognises && readers[i]->recognises(&probe)
                                   : readers[i]->kind == kind)
            return readers[i];
    keel_error_set(memory->error, KEEL_ERROR_ARGUMENT,
                   "keel_dataset_options: `kind` cannot be %" PRId64, kind);
    return NULL;
}

const keel_data_reader *keel_find_reader_for(keel_memory *memory, const json_t *description,
                                             const char *path, int64_t kind) {
    const keel_data_reader *reader = keel_find_reader(memory, path, kind);
    bool takes_table = keel_described(description, "inputs", "columns") != NULL;
    if (reader && reader->kind >= KEEL_DATA_SENTENCES)
        (void)KEEL_BAD_DATA(memory, "%s: is read as %s, but the model's training data is no text",
                            path, reader->name);
    if (!reader || !keel_sound(memory))
        return NULL;
    if (!keel_finds(memory, path) || takes_table == (reader->kind == KEEL_DATA_TABLE))
        return reader;
    (void)KEEL_BAD_DATA(memory, "%s: is read as %s, but the model's training data is %s", path,
                        keel_finds_folder(memory, path) ? "a folder" : reader->name,
                        takes_table ? "a table" : "arrays or images");
    return NULL;
}

keel_data_kind keel_kind_of_data(keel_context *context, const char *path) {
    if (!path)
        keel_set_error(context, KEEL_ERROR_ARGUMENT, "kind_of_data: the path is NULL");
    const keel_data_reader *reader =
        path && keel_ok(context)
            ? keel_find_reader(keel_context_memory(context), path, KEEL_DATA_AUTO)
            : NULL;
    return reader ? reader->kind : KEEL_DATA_AUTO;
}
