#include "models/pretrained.h"

#include "base/number.h"
#include "formats/run_files.h"
#include "formats/state.h"
#include "os/lookup.h"
#include "os/path.h"

#define HEAD "lm_head.weight"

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

static bool load_weight(loading *self, const char *name, keel_tensor *parameter) {
    const char *stored = stored_name(self, name);
    if (!keel_dictionary_has(self->file, stored))
        return KEEL_REFUSE(self->context, KEEL_ERROR_FORMAT,
                           "%s: the weights lack \"%s\", which its config.json calls for",
                           self->folder, name);
    keel_tensor *weight = keel_dictionary_get(self->file, stored);
    if (!weight || !keel_check_float(name, weight))
        return false;
    if (!keel_shape_equal(&parameter->view.shape, &weight->view.shape))
        return KEEL_REFUSE(self->context, KEEL_ERROR_SHAPE,
                           "%s: \"%s\" is %s, but its config.json calls for %s", self->folder,
                           stored, KEEL_SHOW(&weight->view.shape),
                           KEEL_SHOW(&parameter->view.shape));
    keel_vocabulary_add(&self->context->memory, &self->used, keel_span_of(stored));
    keel_dtype dtype = self->dtype == KEEL_AS_STORED ? weight->view.dtype : (keel_dtype)self->dtype;
    keel_materialize(parameter, weight, keel_rank(weight) == 1 ? keel_compute_dtype(dtype) : dtype);
    return keel_usable(self->context);
}

static void load_weights(loading *self, keel_module *model) {
    keel_members state = {0};
    bool goes_on = keel_list_state(model, "", &state);
    for (int64_t i = 0; goes_on && i < state.count; i++) {
        keel_scope scope = keel_scope_begin(self->context);
        goes_on = load_weight(self, state.items[i].name, state.items[i].tensor);
        keel_scope_end(scope);
    }
    keel_free(&self->context->memory, state.items);
}

static void check_all_used(const loading *self) {
    /* Masks and tables that follow from the config, and the copy of a tied head. */
    static const char *const derived[] = {"*.attn.bias", "*.attn.masked_bias",
                                          "*.rotary_emb.inv_freq", HEAD};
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
static void check_tied_head(const loading *self, const keel_transformer_names *names) {
    char name[128];
    keel_format(name, sizeof name, "%s.%s.weight", names->base, names->tokens);
    if (!keel_usable(self->context) || !keel_dictionary_has(self->file, HEAD))
        return;
    keel_scope scope = keel_scope_begin(self->context);
    keel_tensor *table = keel_contiguous(keel_dictionary_get(self->file, stored_name(self, name)));
    keel_tensor *head =
        table ? keel_contiguous(keel_cast(keel_dictionary_get(self->file, HEAD), table->view.dtype))
              : NULL;
    const void *values[] = {keel_data(table), keel_data(head)};
    if (head && values[0] && values[1] &&
        (!keel_shape_equal(&table->view.shape, &head->view.shape) ||
         memcmp(values[0], values[1],
                (size_t)keel_numel(head) * keel_dtype_size(head->view.dtype)) != 0))
        keel_raise(self->context, KEEL_ERROR_FORMAT,
                   "%s: its config.json ties \"" HEAD "\" to the embedding, but the two differ. "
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

static keel_module *new_without_values(keel_context *context, const keel_transformer_spec *spec) {
    bool skipped_init = keel_set_skip_init(context, true);
    keel_module *model = keel_transformer_new(context, spec);
    keel_set_skip_init(context, skipped_init);
    return model;
}

keel_module *keel_load_transformer(keel_context *context, const keel_transformer_spec *spec,
                                   const char *folder, int64_t dtype) {
    loading self = {.context = context,
                    .folder = folder,
                    .file = open_weights(context, folder),
                    .dtype = dtype};
    keel_module *model = new_without_values(context, spec);
    load_weights(&self, model);
    check_all_used(&self);
    if (spec->is_tied)
        check_tied_head(&self, spec->names);
    keel_dictionary_free(self.file);
    keel_vocabulary_free(&context->memory, &self.used);
    if (keel_usable(context))
        return model;
    keel_module_free(model);
    return NULL;
}

static void check_unreplaced(keel_module *root, const char *path, keel_module *expected,
                             void *model) {
    const keel_member *member = keel_find_member(model, path, NULL);
    keel_module *found = member ? member->child : NULL;
    if (!found || found->forward != expected->forward ||
        !keel_linear_bias(found) != !keel_linear_bias(expected) ||
        keel_is_contiguous(keel_linear_weight(found)) !=
            keel_is_contiguous(keel_linear_weight(expected)))
        keel_raise(keel_module_context(root), KEEL_ERROR_STATE,
                   "save_language_model: \"%s\" is now a module of another kind, which "
                   "transformers would not load. Put the old one back, or use keel_save_module.",
                   path);
}

bool keel_save_transformer(keel_module *model, const char *path) {
    keel_context *context = keel_module_context(model);
    keel_scope scope = keel_scope_begin(context);
    keel_module *expected = new_without_values(context, keel_transformer_spec_of(model));
    keel_visit_modules(expected, "*", check_unreplaced, model);
    keel_module_free(expected);
    keel_scope_end(scope);
    return keel_save_module(model, path);
}

/* A tied parameter is listed under its first name alone. */
bool keel_has_untied_head(keel_module *model) {
    const keel_members *parameters = keel_module_parameters(model);
    for (int64_t i = 0; parameters && i < parameters->count; i++)
        if (strcmp(parameters->items[i].name, HEAD) == 0)
            return keel_transformer_spec_of(model)->is_tied;
    return false;
}
