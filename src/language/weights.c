/* Loading the weights of a Hugging Face model, and checking them against its config. */
#include "formats/run_files.h"
#include "language/model.h"
#include "os/lookup.h"
#include "os/path.h"

typedef struct loading {
    keel_context *context;
    const char *folder;
    keel_dictionary *file;
    int64_t dtype;
    keel_vocabulary used;
} loading;

/* A model that was saved without its head has names that lack their first part. */
static const char *stored_name(const loading *self, const char *name) {
    const char *bare = strchr(name, '.') + 1;
    return keel_dictionary_has(self->file, bare) ? bare : name;
}

static keel_tensor *load_weight(void *user, const char *name, int rank, const int64_t *sizes) {
    loading *self = user;
    const char *stored = stored_name(self, name);
    if (!keel_dictionary_has(self->file, stored))
        return KEEL_FAIL(self->context, KEEL_ERROR_FORMAT,
                         "%s: the weights lack \"%s\", which its config.json calls for",
                         self->folder, name);
    keel_tensor *weight = keel_dictionary_get(self->file, stored);
    keel_shape shape;
    if (!weight || !keel_read_shape(self->context, name, rank, sizes, &shape) ||
        !keel_check_float(name, weight))
        return NULL;
    if (!keel_shape_equal(&shape, &weight->view.shape))
        return KEEL_FAIL(self->context, KEEL_ERROR_SHAPE,
                         "%s: \"%s\" is %s, but its config.json calls for %s", self->folder, stored,
                         KEEL_SHOW(&weight->view.shape), KEEL_SHOW(&shape));
    keel_vocabulary_add(&self->context->memory, &self->used, keel_span_of(stored));
    keel_dtype dtype = self->dtype < 0 ? weight->view.dtype : (keel_dtype)self->dtype;
    return keel_to_device(keel_cast(weight, rank == 1 ? keel_compute_dtype(dtype) : dtype), NULL);
}

static void check_all_used(const loading *self) {
    /* Masks and tables that follow from the config, and the copy of a tied head. */
    static const char *const derived[] = {"*.attn.bias", "*.attn.masked_bias",
                                          "*.rotary_emb.inv_freq", "lm_head.weight"};
    for (int64_t i = 0; keel_usable(self->context) && i < keel_dictionary_count(self->file); i++) {
        const keel_entry *entry = keel_dictionary_entry(self->file, i);
        bool known = !entry || keel_vocabulary_find(&self->used, keel_span_of(entry->name)) >= 0;
        for (int j = 0; !known && j < KEEL_COUNT(derived); j++)
            known = keel_pattern_matches(derived[j], entry->name);
        if (!known)
            keel_raise(self->context, KEEL_ERROR_FORMAT,
                       "%s: its config.json has no place for the weight \"%s\"", self->folder,
                       entry->name);
    }
}

/* Versions of transformers differ on which of the two they would use. */
static void check_tied_head(const loading *self, bool is_llama) {
    const char *name = is_llama ? "model.embed_tokens.weight" : "transformer.wte.weight";
    if (!keel_usable(self->context) || !keel_dictionary_has(self->file, "lm_head.weight"))
        return;
    keel_scope scope = keel_scope_begin(self->context);
    keel_tensor *table = keel_contiguous(keel_dictionary_get(self->file, stored_name(self, name)));
    keel_tensor *head =
        table ? keel_contiguous(
                    keel_cast(keel_dictionary_get(self->file, "lm_head.weight"), table->view.dtype))
              : NULL;
    const void *values[] = {keel_data(table), keel_data(head)};
    if (head && values[0] && values[1] &&
        (!keel_shape_equal(&table->view.shape, &head->view.shape) ||
         memcmp(values[0], values[1],
                (size_t)keel_numel(head) * keel_dtype_size(head->view.dtype)) != 0))
        keel_raise(
            self->context, KEEL_ERROR_FORMAT,
            "%s: its config.json ties \"lm_head.weight\" to the embedding, but the two differ. "
            "Set \"tie_word_embeddings\" to false there.",
            self->folder);
    keel_scope_end(scope);
}

static keel_dictionary *open_weights(keel_context *context, const char *folder) {
    bool is_run = keel_finds(&context->memory, KEEL_PATH(folder, KEEL_RUN_JSON));
    if (!keel_finds(&context->memory, KEEL_PATH(folder, KEEL_RUN_MODEL)) &&
        !keel_finds(&context->memory, KEEL_PATH(folder, KEEL_RUN_MODEL ".index.json")))
        return KEEL_FAIL(context, KEEL_ERROR_FILE, "%s: %s", folder,
                         is_run ? "the run has saved no weights yet; train it with --resume"
                                : "has no model.safetensors. Download that; or if there is only "
                                  "pytorch_model.bin, save the model again with transformers.");
    keel_dictionary *file = (is_run ? keel_load_verified : keel_load_safetensors)(context, folder);
    if (context->error.code == KEEL_ERROR_FORMAT) {
        keel_error cause = context->error;
        keel_clear_error(context);
        keel_raise(context, cause.code, "%s. %s", cause.message,
                   is_run ? "Train the run with --resume to write it again."
                          : "Delete the file, and download or copy it again.");
    }
    return file;
}

void keel_load_weights(keel_language_model *model, const char *folder, int64_t dtype) {
    keel_context *context = model->object.context;
    loading self = {context, folder, open_weights(context, folder), dtype};
    model->info.module =
        keel_object_take(keel_transformer_new(context, &model->config, load_weight, &self));
    check_all_used(&self);
    if (model->config.is_tied)
        check_tied_head(&self, model->config.is_llama);
    keel_dictionary_free(self.file);
    keel_vocabulary_free(&context->memory, &self.used);
}
