#include "base/number.h"
#include "models/gguf_model.h"

typedef struct renaming {
    keel_context *context;
    const keel_gguf_family *family;
    const keel_transformer_spec *spec;
    keel_dictionary *file, *renamed;
    keel_vocabulary used;
} renaming;

static bool check_layout(const renaming *self, const char *name, const keel_stored *stored,
                         int rank, int64_t head_rows) {
    if (stored->type->dtype < 0)
        return KEEL_REFUSE(self->context, KEEL_ERROR_DTYPE,
                           "%s: \"%s\" is of the type %s, which is not supported. Choose a file in "
                           "Q4_K_M, Q4_0, Q5_0, Q6_K, Q8_0 or floats.",
                           stored->source, name, stored->type->name);
    return (stored->shape.rank == rank && (rank == 2 || !stored->format) &&
            stored->shape.sizes[0] % keel_larger(head_rows, 1) == 0) ||
           KEEL_REFUSE(self->context, KEEL_ERROR_SHAPE,
                       "%s: \"%s\" is %s %s, which does not fit the metadata", stored->source, name,
                       stored->format ? stored->format->name : stored->type->name,
                       KEEL_SHOW(&stored->shape));
}

/* Gives whether the file has it. */
static bool rename_tensor(renaming *self, const keel_gguf_layer *layer, bool is_bias) {
    char name[KEEL_GGUF_NAME_SIZE], path[sizeof layer->path + sizeof ".weight"];
    keel_format(name, sizeof name, "%s.%s", layer->name, is_bias ? "bias" : "weight");
    keel_format(path, sizeof path, "%s.%s", layer->path, is_bias ? "bias" : "weight");
    const keel_item_record *record = keel_dictionary_find(self->file, name);
    bool is_norm = layer->part == KEEL_GGUF_PART_NORM;
    if (!record ||
        !check_layout(self, name, &record->stored, is_bias || is_norm ? 1 : 2, layer->head_rows))
        return record;
    keel_vocabulary_add(&self->context->memory, &self->used, keel_span_of(name));
    if (is_norm && self->family->offsets_norms) {
        keel_scope scope = keel_scope_begin(self->context);
        keel_dictionary_set(self->renamed, path,
                            keel_sub(keel_cast(keel_dictionary_get(self->file, name), KEEL_F32),
                                     keel_scalar(self->context, 1)));
        keel_scope_end(scope);
        return true;
    }
    keel_stored stored = record->stored;
    stored.head_rows = layer->head_rows;
    if (!is_bias && layer->part == KEEL_GGUF_PART_LINEAR && self->spec->block.is_transposed) {
        stored.column_major = true;
        stored.shape.sizes[0] = record->stored.shape.sizes[1];
        stored.shape.sizes[1] = record->stored.shape.sizes[0];
    }
    keel_dictionary_add_stored(self->renamed, path, &stored);
    return true;
}

static void check_all_used(const renaming *self) {
    for (int64_t i = 0; keel_usable(self->context) && i < keel_dictionary_count(self->file); i++) {
        const char *name = keel_vocabulary_text(&self->file->names, i);
        bool is_in_config =
            (self->family->takes_divisors && strcmp(name, KEEL_GGUF_DIVISORS) == 0) ||
            (self->family->takes_longrope && (strcmp(name, KEEL_GGUF_SHORT_DIVISORS) == 0 ||
                                              strcmp(name, KEEL_GGUF_LONG_DIVISORS) == 0));
        if (!is_in_config && keel_vocabulary_find(&self->used, keel_span_of(name)) < 0)
            keel_raise(self->context, KEEL_ERROR_FORMAT,
                       "%s: keel's %s has no place for the tensor \"%s\"", self->file->source,
                       self->family->architecture, name);
    }
}

static void rename_all(renaming *self) {
    self->renamed->source = self->file->source;
    keel_gguf_layer layer;
    for (int64_t cursor = 0; keel_usable(self->context) &&
                             keel_next_gguf_layer(self->family, self->spec, &cursor, &layer);) {
        if (!rename_tensor(self, &layer, false) &&
            !(layer.part == KEEL_GGUF_PART_HEAD && self->spec->is_tied))
            keel_raise(self->context, KEEL_ERROR_FORMAT,
                       "%s: lacks the tensor \"%s.weight\", which its metadata calls for",
                       self->file->source, layer.name);
        rename_tensor(self, &layer, true);
    }
    check_all_used(self);
}

keel_dictionary *keel_open_gguf_weights(keel_context *context, const char *path,
                                        const keel_transformer_spec *spec) {
    json_t *metadata;
    renaming self = {
        .context = context, .spec = spec, .file = keel_read_gguf(context, path, &metadata)};
    self.family = keel_gguf_family_named(keel_json_text(metadata, KEEL_GGUF_ARCHITECTURE_KEY));
    json_decref(metadata);
    if (!self.family)
        keel_raise(context, KEEL_ERROR_FILE, "%s: the file has changed since it was opened", path);
    self.renamed = keel_dictionary_new(context);
    if (self.renamed && self.family)
        rename_all(&self);
    keel_vocabulary_free(&context->memory, &self.used);
    keel_dictionary_free(self.file);
    return keel_dictionary_finish(self.renamed);
}
