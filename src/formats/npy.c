/* npy: a header, and then the data. */
#include "formats/dictionary.h"
#include "formats/npy_header.h"

#include <string.h>

static bool parse(keel_context *context, keel_contents *contents, const char *source,
                  keel_stored *stored) {
    const char *name = keel_intern(&context->memory, &context->names, source);
    keel_npy_header header;
    if (!contents || !name || !keel_read_npy_start(contents, source, &header))
        return false;
    *stored = (keel_stored){contents,
                            name,
                            header.data_start,
                            keel_type_in_npy(header.kind, 8 * header.bytes),
                            .shape.rank = header.rank,
                            .big_endian = header.big_endian,
                            .column_major = header.column_major};
    memcpy(stored->shape.sizes, header.sizes, sizeof header.sizes);
    if (!stored->type)
        return KEEL_REFUSE(context, KEEL_ERROR_DTYPE, "%s: the dtype %s is not supported", source,
                           header.descr);
    /* More may follow: NumPy lets several arrays be saved to one file, and loads the first. */
    int64_t needed = keel_stored_bytes(stored->type, &stored->shape),
            there = (int64_t)(contents->size - stored->offset);
    return (needed >= 0 && needed <= there) ||
           KEEL_REFUSE(context, KEEL_ERROR_FORMAT,
                       "%s: the file is cut off: its header claims %s %s, more than its %" PRId64
                       " bytes of data hold",
                       source, stored->type->name, KEEL_SHOW(&stored->shape), there);
}

keel_tensor *keel_load_npy(keel_context *context, const char *path) {
    if (!keel_usable(context) || !path)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "load_npy: the path is NULL");
    keel_contents *contents = keel_contents_open_measured(&context->memory, path, keel_measure_npy);
    keel_stored stored;
    keel_tensor *tensor =
        parse(context, contents, path, &stored) ? keel_stored_tensor(context, &stored, NULL) : NULL;
    keel_contents_release(contents);
    return tensor;
}

bool keel_dictionary_add_npy_contents(keel_dictionary *dictionary, const char *name,
                                      const char *source, keel_contents *contents) {
    keel_stored stored;
    bool added = contents && parse(dictionary->object.context, contents, source, &stored) &&
                 keel_dictionary_add_stored(dictionary, name, &stored);
    keel_contents_release(contents);
    return added;
}

bool keel_dictionary_add_npy_file(keel_dictionary *dictionary, const char *name, const char *path) {
    keel_context *context = keel_usable_dictionary(dictionary);
    if (!context || !path)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "add_npy_file: the path is NULL");
    return keel_dictionary_add_npy_contents(
        dictionary, name, path,
        keel_contents_open_measured(&context->memory, path, keel_measure_npy));
}

bool keel_dictionary_add_npy(keel_dictionary *dictionary, const char *name, const char *source,
                             void *data, size_t size, void (*release)(void *user), void *user) {
    keel_context *context = keel_usable_dictionary(dictionary);
    if (!context || !source || !data) {
        if (release)
            release(user);
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "add_npy: the source or the data is NULL");
    }
    return keel_dictionary_add_npy_contents(
        dictionary, name, source, keel_contents_adopt(&context->memory, data, size, release, user));
}

bool keel_save_npy(keel_tensor *tensor, const char *path) {
    keel_context *context = keel_check_tensors("save_npy", 1, &tensor);
    if (!context || !path)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "save_npy: the path is NULL");
    keel_dtype dtype = tensor->view.dtype == KEEL_BF16 ? KEEL_F32 : tensor->view.dtype;
    keel_npy_start start = keel_make_npy_start(dtype, keel_rank(tensor), keel_sizes(tensor));
    keel_writer writer;
    keel_writer_open(&writer, &context->error, path);
    keel_writer_append(&writer, start.bytes, start.size);
    keel_write_values(&writer, tensor, dtype, NULL);
    return keel_writer_close(&writer);
}
