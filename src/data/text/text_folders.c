#include "data/text/text_folders.h"

#include "data/images/class_folders.h"
#include "data/messages.h"
#include "data/text/whole_text.h"
#include "features/cell.h"

#include <inttypes.h>

enum {
    LONGEST_FILE = 1 << 27
};

/* Mail and news have any ending or none, so it is the others that are listed. */
bool keel_has_text_name(const char *name) {
    static const char *const others[] = {".pdf",  ".doc",  ".docx", ".odt", ".rtf", ".xls", ".xlsx",
                                         ".ppt",  ".pptx", ".zip",  ".tar", ".gif", ".bmp", ".tif",
                                         ".tiff", ".heic", ".mp3",  ".wav", ".mp4", ".npy", ".npz",
                                         ".pkl",  ".db",   ".bak",  "~"};
    for (int i = 0; i < KEEL_COUNT(others); i++)
        if (keel_has_ending(name, others[i]))
            return false;
    return !keel_has_image_name(name);
}

keel_image_list keel_new_text_list(keel_context *context) {
    return (keel_image_list){
        .context = context, .format_version = KEEL_RUN_FORMAT, .takes = keel_has_text_name};
}

bool keel_check_text_list(const keel_image_list *list, const char *path) {
    keel_memory *memory = keel_context_memory(list->context);
    const char *other = list->last_unread.text;
    if (keel_vocabulary_count(&list->paths) == 0)
        return KEEL_BAD_DATA(memory, "%s: holds no text files%s%s", path,
                             *other ? ", but only others, such as " : "", other);
    if (list->other_files > 0)
        keel_add_note(memory, "%s: passed over %" PRId64 " file%s not named as plain text%s%s",
                      path, list->other_files, keel_plural(list->other_files),
                      *other ? ", such as " : "", other);
    return keel_sound(memory);
}

keel_span keel_read_text_of_file(keel_memory *memory, const char *path, keel_decoding *decoding,
                                 keel_text *scratch) {
    decoding->is_of_folder = true;
    scratch->count = 0;
    if (!keel_read_whole_text(memory, path, decoding, LONGEST_FILE, scratch))
        return keel_span_of("");
    /* Line ends are as in a table's cell, since some tokenizers tell them apart. */
    char *kept = scratch->items;
    for (const char *at = kept; *at; at++)
        if (*at != '\r' || at[1] != '\n')
            *kept++ = *at;
    return keel_trim((keel_span){scratch->items, (size_t)(kept - scratch->items)});
}

static bool list_texts(keel_memory *memory, const char *path, keel_class_folders *sorted) {
    if (keel_list_class_files(sorted, path, "plain text") &&
        keel_vocabulary_count(&sorted->folders) == 0)
        return KEEL_BAD_DATA(memory,
                             "%s: has no subfolders of text files, one for each class. To train on "
                             "a table, name its file.",
                             path);
    return keel_check_text_list(&sorted->list, path);
}

/* Leaves out the empty files, so that a class with no others is no class. */
static void read_files(keel_dataset *dataset, keel_class_folders *sorted, bool trains,
                       keel_labelled_rows *rows) {
    keel_memory *memory = dataset->memory;
    keel_decoding of_others = dataset->decoding;
    keel_vocabulary kept = {0};
    keel_text scratch = {0};
    const char *empty = NULL;
    int64_t file = 0;
    for (int64_t *end = sorted->ends.items; end < sorted->ends.items + sorted->ends.count; end++) {
        for (; file < *end && keel_sound(memory); file++) {
            const char *path = keel_image_path(&sorted->list, file);
            keel_span text = keel_read_text_of_file(
                memory, path, trains ? &dataset->decoding : &of_others, &scratch);
            if (text.length == 0 && trains)
                empty = empty ? empty : path;
            else if (keel_add_labelled_row(rows, &text, path, 0, 0))
                keel_vocabulary_add(memory, &kept, keel_span_of(path));
        }
        *end = keel_vocabulary_count(&kept);
    }
    int64_t dropped = file - keel_vocabulary_count(&kept);
    if (dropped == file && empty)
        (void)KEEL_BAD_DATA(memory, "%s: is empty, and so is any other text", empty);
    if (empty)
        keel_add_note(memory, "%s: is empty; left out %" PRId64 " such file%s", empty, dropped,
                      keel_plural(dropped));
    keel_vocabulary_free(memory, &sorted->list.paths);
    sorted->list.paths = kept;
    keel_free(memory, scratch.items);
}

bool keel_read_labelled_folder(keel_dataset *dataset, const char *path, keel_labelled_rows *rows) {
    keel_memory *memory = dataset->memory;
    bool trains = !json_object_get(dataset->description, "outputs");
    if (trains ? dataset->options.task == KEEL_TASK_REGRESS
               : !keel_described(dataset->description, "outputs", "classes"))
        return KEEL_BAD_DATA(memory, "%s: is a folder of classes, but the task is to regress",
                             path);
    if (rows->input_count > 1)
        return KEEL_BAD_DATA(memory, "%s: is a folder of texts, but the training data has pairs",
                             path);
    rows->input_count = 1;
    int64_t first = rows->rows.count;
    keel_class_folders sorted = {.list = keel_new_text_list(dataset->context)};
    if (list_texts(memory, path, &sorted))
        read_files(dataset, &sorted, trains, rows);
    if (trains && keel_sound(memory))
        keel_describe_class_folders(dataset, &sorted, path, "text files");
    int64_t *classes = keel_sound(memory) ? keel_classes_of_rows(rows, first) : NULL;
    if (classes && keel_number_folder_classes(dataset, &sorted, path, classes))
        for (int64_t row = first; row < rows->rows.count; row++)
            rows->rows.items[row].target = (double)classes[row - first];
    keel_free(memory, classes);
    keel_class_folders_clear(memory, &sorted);
    return keel_sound(memory);
}
