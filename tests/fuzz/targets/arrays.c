/* Arrays to train on: an npy, an npz, or a folder of npy or IDX files. */
#include "fuzz.h"
#include "os/path.h"

#include <zip.h>

enum {
    ONE_FILE,
    NPZ, /* the target packs the parts, so that their checksums are right */
    NPY_FOLDER,
    IDX_FOLDER,
    LAYOUTS,
    TASKS = 3
};

static const char *const npy_files[] = {"data/x_train.npy", "data/y_train.npy", "data/x_test.npy",
                                        "data/y_test.npy", NULL};
static const char *const idx_files[] = {
    "data/train-images-idx3-ubyte", "data/train-labels-idx1-ubyte", "data/t10k-images-idx3-ubyte",
    "data/t10k-labels-idx1-ubyte", NULL};

static void write_npz(const keel_span *parts) {
    zip_t *archive = zip_open("data", ZIP_CREATE, NULL);
    FUZZ_REQUIRE(archive);
    for (int i = 0; npy_files[i] && parts[i].length > 0; i++) {
        zip_source_t *source = zip_source_buffer(archive, parts[i].text, parts[i].length, 0);
        FUZZ_REQUIRE(zip_file_add(archive, keel_name_of(npy_files[i]), source, 0) == i);
        zip_set_file_compression(archive, (zip_uint64_t)i, i ? ZIP_CM_STORE : ZIP_CM_DEFLATE, 0);
    }
    FUZZ_REQUIRE(zip_close(archive) == 0);
}

bool fuzz_arrays(keel_context *context, const fuzz_input *input) {
    unsigned layout = input->variant % LAYOUTS, task = input->variant / LAYOUTS % (TASKS + 1);
    if (layout == ONE_FILE)
        fuzz_write("data", input->parts[0]);
    else if (layout == NPZ)
        write_npz(input->parts);
    else
        fuzz_write_parts(input->parts, layout == NPY_FOLDER ? npy_files : idx_files);
    keel_dataset_options options = fuzz_dataset_options();
    options.task = task % TASKS;
    options.kind = task < TASKS ? KEEL_DATA_AUTO : KEEL_DATA_UNLABELLED_IMAGES;
    bool is_loaded = fuzz_load_dataset(context, "data", &options);
    return task == TASKS || (is_loaded && FUZZ_KEEL("predict", "run", "--data", "data"));
}
