/* A folder of images with a subfolder for each class. */
#ifndef KEEL_DATA_IMAGES_CLASS_FOLDERS_H
#define KEEL_DATA_IMAGES_CLASS_FOLDERS_H

#include "data/images/list.h"

typedef struct keel_class_folders {
    keel_image_list list;
    keel_vocabulary folders;
    KEEL_ARRAY(int64_t) ends; /* by folder: where its images end in the list */
} keel_class_folders;

/* The data set's training split, or its whole folder. It says what else lies beside the split. */
keel_path keel_find_training_folder(const keel_dataset *dataset);

/* Adds each subfolder's files that the list takes. It is an error if one has only others, whose
 * message says that it has no `wanted`, such as "plain text". */
bool keel_list_class_files(keel_class_folders *sorted, const char *path, const char *wanted);

/* That for images. It fills the struct, which must be cleared even after a failure. */
bool keel_list_by_class(const keel_dataset *dataset, const char *path, keel_class_folders *sorted);
void keel_class_folders_clear(keel_memory *memory, keel_class_folders *sorted);

/* The classes of a training split, for the description. There is an error unless they are sound. */
json_t *keel_list_folder_classes(const keel_dataset *dataset, const keel_class_folders *sorted,
                                 const char *path);

/* Puts those in the description, and says how many there are of `noun`, such as "pictures". */
void keel_describe_class_folders(keel_dataset *dataset, const keel_class_folders *sorted,
                                 const char *path, const char *noun);

/* Writes each image's class among those that the data set describes. */
bool keel_number_folder_classes(const keel_dataset *dataset, const keel_class_folders *sorted,
                                const char *path, int64_t *numbers);

#endif
