/* What a folder is for, by the names in it. */
#include "base/integer.h"
#include "base/number.h"
#include "data/judging/judging.h"
#include "data/messages.h"
#include "data/table/string_table.h"
#include "data/text/text_dataset.h"
#include "data/text/text_folders.h"
#include "os/lookup.h"

enum {
    MOST_CLASSES = 32,
    ENOUGH_FILES = 64, /* of a class */
    /* A picture may have a caption and its boxes beside it, and a set of texts a stray picture. */
    MOST_NOTES_OF_PICTURE = 3,
    FEWEST_TEXTS_FOR_STRAY = 10
};

/* Of the files that lie in the folder itself. */
typedef struct loose_files {
    const char *training; /* one that is named for training; or NULL */
    const char *table;    /* any that is named as a table; or NULL */
    bool has_training_table, has_pictures;
} loose_files;

/* Of the subfolders that were looked into. */
typedef struct class_files {
    int64_t classes, splits; /* with files; and those of them that are named as splits */
    int64_t pictures, texts;
    keel_path other; /* a file that is neither; or "" */
} class_files;

static loose_files study_loose_files(const keel_vocabulary *files) {
    loose_files found = {0};
    for (int64_t i = 0; i < keel_vocabulary_count(files); i++) {
        const char *name = keel_vocabulary_text(files, i);
        bool is_table = keel_has_table_name(name),
             trains = keel_names_split(name, KEEL_SPLIT_TRAIN) && !keel_has_image_name(name);
        found.training = trains ? name : found.training;
        found.table = is_table && !found.table ? name : found.table;
        found.has_training_table |= trains && is_table;
        found.has_pictures |= keel_has_image_name(name);
    }
    return found;
}

static bool is_picture_or_text(const char *name) {
    return keel_has_image_name(name) || keel_has_text_name(name);
}

static void study_class(const keel_judging *self, const char *folder, class_files *found) {
    keel_image_list list = {.context = self->context,
                            .format_version = KEEL_RUN_FORMAT,
                            .takes = is_picture_or_text,
                            .enough = ENOUGH_FILES};
    keel_list_images(&list, folder);
    int64_t count = keel_vocabulary_count(&list.paths);
    for (int64_t i = 0; i < count; i++)
        ++*(keel_has_image_name(keel_image_path(&list, i)) ? &found->pictures : &found->texts);
    found->classes += count > 0;
    bool is_split = false;
    for (keel_data_split split = 0; split < KEEL_SPLITS; split++)
        is_split |= keel_names_split(keel_name_of(folder), split);
    found->splits += count > 0 && is_split;
    if (list.unread > 0)
        found->other = list.last_unread;
    keel_vocabulary_free(keel_context_memory(self->context), &list.paths);
}

static class_files study_classes(const keel_judging *self, const char *path) {
    class_files found = {0};
    keel_path root = keel_folder_of_split(self->memory, path, KEEL_FOR_TRAINING);
    keel_vocabulary folders = {0};
    keel_list_subfolders(self->memory, root.text, &folders);
    int64_t count = keel_vocabulary_count(&folders), studied = keel_smaller(count, MOST_CLASSES);
    for (int64_t i = 0; i < studied; i++)
        study_class(self, KEEL_PATH(root.text, keel_vocabulary_text(&folders, i * count / studied)),
                    &found);
    keel_vocabulary_free(self->memory, &folders);
    return found;
}

static void judge_classes(keel_judging *self, const class_files *found) {
    if (MOST_NOTES_OF_PICTURE * found->pictures >= found->texts) {
        keel_give_verdict(self, KEEL_DATA_PICTURES, "has subfolders of pictures");
    } else if (FEWEST_TEXTS_FOR_STRAY * found->pictures <= found->texts) {
        keel_give_verdict(self, KEEL_DATA_LABELLED_TEXTS, "has subfolders of text files");
    } else {
        keel_give_verdict(self, KEEL_DATA_LABELLED_TEXTS,
                          "has both text files and pictures in its subfolders");
        self->result.rival = KEEL_DATA_PICTURES;
    }
    if (found->pictures > 0)
        keel_allow_kind(self, KEEL_DATA_PICTURES);
    if (found->texts > 0)
        keel_allow_kind(self, KEEL_DATA_LABELLED_TEXTS);
}

static void judge_training_file(keel_judging *self, const char *path) {
    keel_path file = keel_file_of_split(self->memory, path, KEEL_FOR_TRAINING);
    if (!keel_sound(self->memory))
        return;
    if (keel_look_up(self->memory, file.text).kind == KEEL_PLAIN_FILE)
        keel_judge_file(self, file.text);
    /* The reader of tables takes no folder. */
    if (self->result.kind == KEEL_DATA_TABLE || self->result.kind == KEEL_DATA_AUTO)
        (void)KEEL_BAD_DATA(self->memory,
                            "%s: is a folder. To train on its table, name the file: %s", path,
                            file.text);
    self->result.possible &= ~((uint64_t)1 << KEEL_DATA_TABLE);
    char of_file[sizeof self->reason];
    memcpy(of_file, self->reason, sizeof of_file);
    keel_format(self->reason, sizeof self->reason, "has %.100s, which %s", keel_name_of(file.text),
                of_file);
}

void keel_judge_folder(keel_judging *self, const char *path) {
    keel_folder_listing listing;
    keel_list_folder(self->memory, path, &listing);
    loose_files loose = study_loose_files(&listing.files);
    class_files found = loose.has_training_table ? (class_files){0} : study_classes(self, path);
    bool has_classes = found.classes > 1 && found.splits < found.classes;
    if (!has_classes && loose.training)
        judge_training_file(self, path);
    else if (!has_classes && loose.table)
        (void)KEEL_BAD_DATA(self->memory,
                            "%s: is a folder with no subfolder for each class. To train on a table "
                            "in it, name the file, such as %s",
                            path, KEEL_PATH(path, loose.table));
    else if (!has_classes && loose.has_pictures)
        keel_give_verdict(self, KEEL_DATA_UNLABELLED_IMAGES,
                          "holds pictures with no labels, as they are in no subfolders of classes");
    else if (found.classes > 0)
        judge_classes(self, &found);
    else
        (void)KEEL_BAD_DATA(self->memory,
                            "%s: is a folder with no subfolders of " KEEL_IMAGE_FORMATS
                            " pictures or of text files%s%s. To train on one file, name it.",
                            path, *found.other.text ? ", but only of files such as " : "",
                            found.other.text);
    keel_folder_listing_free(self->memory, &listing);
}
