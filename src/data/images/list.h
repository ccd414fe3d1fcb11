/* The images under a folder: listing them, and decoding them all ahead of their use. */
#ifndef KEEL_DATA_IMAGES_LIST_H
#define KEEL_DATA_IMAGES_LIST_H

#include "base/vocabulary.h"
#include "data/dataset.h"
#include "data/images/image.h"

typedef struct keel_image_list {
    keel_context *context;
    int64_t format_version; /* of the run */
    keel_vocabulary paths;  /* in order of name, folder by folder */
    int64_t other_files;    /* files that are no images by their names, hidden ones aside */
    int64_t unread;         /* those of them that are no notes or labels either */
    keel_path last_unread;
    bool (*takes)(const char *name); /* tells other files to list in place of images; or NULL */
    int64_t enough; /* files of any kind, after which no further folder is entered; or 0 */
} keel_image_list;

static inline const char *keel_image_path(const keel_image_list *list, int64_t index) {
    return keel_vocabulary_text(&list->paths, index);
}

/* Up to a NULL, in lower case; and whether a name has one of them, in any. */
extern const char *const keel_image_endings[];
bool keel_has_image_name(const char *name);

/* Adds the images at any depth under a folder, or the one file. */
bool keel_list_images(keel_image_list *list, const char *path);

/* Says what has been passed over under `path`. It is an error if there is no image. */
bool keel_check_image_list(const keel_image_list *list, const char *path);

/* The images that lie in a folder itself. */
int64_t keel_count_loose_images(keel_memory *memory, const char *path);

/* Adds the names of a folder's subfolders, in order, but for hidden ones. */
bool keel_list_subfolders(keel_memory *memory, const char *path, keel_vocabulary *names);

/* The folder's train, val or test subfolder that suits the purpose; or the folder itself, if it has
 * no splits; or "" if there is none to hold out. */
keel_path keel_folder_of_split(keel_memory *memory, const char *path, keel_purpose purpose);

/* threads.c. Calls the job for each number from `begin` to below `end`, on all the context's
 * threads, each with a memory of its own. It stops at an error, and raises that of the lowest
 * number.
 */
typedef void keel_image_job(keel_memory *memory, int64_t index, void *user);
bool keel_for_each_image(keel_context *context, int64_t begin, int64_t end, keel_image_job *job,
                         void *user);

typedef struct keel_image_facts {
    keel_image_shape shape; /* upright */
    uint64_t hash;          /* of its pixels */
} keel_image_facts;

/* checking.c. Decodes every file, and gives an array for the caller to free. If several cannot be
 * read, a note gives the cause for each, and the error counts them. */
keel_image_facts *keel_check_images(const keel_image_list *list, bool needs_8_bits);

/* Each reads every file, on all the context's threads. The first gives an array for the caller to
 * free. The second gives a loader of [rows, height, width, channels], as u8 or for 16 bits as i32,
 * and of `classes` if that is not NULL. */
keel_image_shape *keel_measure_images(const keel_image_list *list);
keel_loader *keel_decode_images(const keel_image_list *list, const char *source,
                                keel_image_shape shape, keel_tensor *classes);

/* The shape that a model takes images in. It is an error if it takes something else. */
bool keel_shape_for_model(keel_memory *memory, const json_t *description, const char *source,
                          keel_image_shape *shape);

/* Small images of one size stay as they are, and others become squares; with `side`, all do.
 * They keep 16 bits if any has them. */
keel_image_shape keel_choose_image_shape(const keel_image_list *list, int64_t side);

/* Such as "32 x 32 in grey". */
typedef struct keel_image_text {
    char text[96];
} keel_image_text;

keel_image_text keel_describe_images(keel_image_shape shape);

#endif
