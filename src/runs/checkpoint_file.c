/* Saving and loading a checkpoint. Both list the state under the names that the file has. */
#include "base/number.h"
#include "base/options.h"
#include "formats/safetensors.h"
#include "loaders/loader.h"
#include "nn/shards.h"
#include "ops/finite.h"
#include "runs/checkpoint.h"

#define FORMAT_NOTE "keel.checkpoint"
#define FORMAT_VERSION "1"
#define FACT_OWNER "fact"
#define RANDOM_STATE "context/random"
#define LARGEST_COUNT ((int64_t)1 << 53) /* so that counting on cannot overflow */

static const keel_checkpoint_load_options default_options = {0};

typedef struct position {
    keel_loader *loader;
    int64_t epoch, batch;
} position;

/* A sharded state, and its part of the tensor that the file's is read into. */
typedef struct cut {
    keel_tensor *state, *values;
} cut;

typedef struct listing {
    keel_context *context;
    const keel_checkpoint *checkpoint;
    keel_dictionary *file; /* NULL when saving */
    bool keeps_rates;
    keel_members state;
    keel_members unsaved; /* an optimizer's, which it had not made when the file was saved */
    KEEL_ARRAY(cut) cuts;
    KEEL_ARRAY(position) positions; /* that the file has for the loaders */
    keel_members counts;            /* the integers of `state` that keel itself counts with */
} listing;

void keel_checkpoint_load_options_init(keel_checkpoint_load_options *options, size_t size) {
    keel_options_init(options, size, &default_options, sizeof default_options);
}

static const char *joined(const listing *self, const char *owner, char separator,
                          const char *name) {
    keel_context *context = self->context;
    const char *whole = keel_usable(context) ? keel_intern_joined(&context->memory, &context->names,
                                                                  owner, separator, name)
                                             : NULL;
    return whole ? whole : "";
}

static void list(listing *self, const char *owner, const char *name, keel_tensor *tensor) {
    if (tensor)
        (void)KEEL_PUSH(&self->context->memory, &self->state,
                        (keel_member){joined(self, owner, '/', name), tensor});
}

static keel_tensor *pair(keel_context *context, int64_t first, int64_t second) {
    return keel_from_data(context, (int64_t[]){first, second}, KEEL_I64, KEEL_SHAPE(2));
}

static void list_module(listing *self, const keel_holding *holding) {
    keel_members state = {0};
    keel_list_state(holding->module, "", &state);
    for (int64_t i = 0; i < state.count && keel_usable(self->context); i++) {
        keel_member member = state.items[i];
        if (self->checkpoint->omits_frozen && keel_is_frozen_member(&member))
            continue;
        member.name = joined(self, holding->name, '/', member.name);
        (void)KEEL_PUSH(&self->context->memory, &self->state, member);
    }
    keel_free(&self->context->memory, state.items);
}

static keel_tensor *state_to_save(const listing *self, const keel_optimizer *optimizer,
                                  const keel_slot *slot, int kind) {
    keel_tensor *state = slot->state[kind], *whole = slot->gathered[kind];
    if (!state || !keel_is_share(optimizer, slot, kind))
        return state;
    if (!whole || whole->view.storage->version < state->view.storage->version)
        return KEEL_FAIL(self->context, KEEL_ERROR_STATE,
                         "checkpoint_save: an optimizer is sharded; call keel_checkpoint_gather "
                         "on all ranks first");
    return whole;
}

static keel_tensor *state_to_load(listing *self, keel_optimizer *optimizer, int64_t index,
                                  int kind) {
    keel_slot *slot = &optimizer->slots[index];
    keel_tensor *parameter = optimizer->parameters[index];
    if (!keel_is_share(optimizer, slot, kind))
        return keel_slot_state(&(keel_update){optimizer, parameter, slot}, kind);
    keel_tensor *share = keel_own_share(parameter),
                *state =
                    share ? keel_slot_state(&(keel_update){optimizer, share, slot}, kind) : NULL,
                *whole =
                    state ? keel_filled(state, state->view.dtype, &parameter->view.shape, 0) : NULL;
    cut part = {state, keel_own_share(whole)};
    (void)KEEL_PUSH(&self->context->memory, &self->cuts, part);
    return whole;
}

static void list_slot(listing *self, const char *owner, keel_optimizer *optimizer, int64_t index) {
    keel_slot *slot = &optimizer->slots[index];
    for (int kind = 0; kind < KEEL_SLOT_STATES && optimizer->rule->states[kind].name; kind++) {
        const char *name = joined(self, slot->name, ':', optimizer->rule->states[kind].name);
        if (!self->file)
            list(self, owner, name, state_to_save(self, optimizer, slot, kind));
        else if (keel_dictionary_has(self->file, joined(self, owner, '/', name)))
            list(self, owner, name, state_to_load(self, optimizer, index, kind));
        else if (slot->state[kind])
            (void)KEEL_PUSH(&self->context->memory, &self->unsaved,
                            (keel_member){name, slot->state[kind]});
    }
}

static void list_optimizer(listing *self, const char *owner, keel_optimizer *optimizer) {
    list(self, owner, "steps", optimizer->steps);
    list(self, owner, "loss_scale", optimizer->scaler.scale);
    list(self, owner, "clean_steps", optimizer->scaler.clean_steps);
    list(self, owner, "skipped_steps", optimizer->scaler.skipped);
    for (int64_t group = 0; group < optimizer->groups.count; group++) {
        char name[32];
        keel_format(name, sizeof name, "rate.%" PRId64, group);
        keel_tensor *rate = optimizer->groups.items[group].base_rate;
        list(self, owner, name, self->keeps_rates ? keel_clone(rate) : rate);
    }
    for (int64_t i = 0; i < optimizer->count; i++)
        list_slot(self, owner, optimizer, i);
}

/* Of the names that are registered, only those of the trainer's own fields have a slash. */
static void note_counts(listing *self, const keel_holding *holding, int64_t first) {
    if (!holding->optimizer && !holding->loader && !strchr(holding->name, '/'))
        return;
    for (int64_t i = first; i < self->state.count; i++)
        if (self->state.items[i].tensor->view.dtype == KEEL_I64)
            (void)KEEL_PUSH(&self->context->memory, &self->counts, self->state.items[i]);
}

static bool list_all(listing *self) {
    keel_context *context = self->context;
    list(self, "", RANDOM_STATE,
         pair(context, (int64_t)context->random.seed, (int64_t)context->random.next_stream));
    for (int64_t i = 0; i < self->checkpoint->holdings.count && keel_usable(context); i++) {
        const keel_holding *holding = &self->checkpoint->holdings.items[i];
        int64_t first = self->state.count;
        if (holding->module)
            list_module(self, holding);
        else if (holding->optimizer)
            list_optimizer(self, holding->name, holding->optimizer);
        else if (holding->loader)
            list(self, "", holding->name,
                 pair(context, holding->loader->epoch, holding->loader->next_batch));
        else
            list(self, "", holding->name, holding->tensor);
        note_counts(self, holding, first);
    }
    return keel_usable(context);
}

/* Saving notes the fact, and loading checks it. */
static void settle_fact(const listing *self, keel_dictionary *file, const char *fact,
                        const char *text) {
    const char *key = joined(self, FACT_OWNER, '/', fact), *saved = keel_dictionary_note(file, key);
    if (!self->file)
        keel_dictionary_set_note(file, key, text);
    else if (!saved || strcmp(saved, text) != 0)
        keel_raise(self->context, KEEL_ERROR_FORMAT,
                   "%s: is of another run: \"%s\" is %s there, and %s here", file->source, fact,
                   saved ? saved : "absent", text);
}

static bool settle_facts(const listing *self, keel_dictionary *file) {
    const char *fact;
    json_t *text;
    json_object_foreach(self->checkpoint->facts, fact, text) {
        settle_fact(self, file, fact, json_string_value(text));
    }
    for (int64_t i = 0; i < self->checkpoint->holdings.count; i++) {
        const keel_holding *holding = &self->checkpoint->holdings.items[i];
        if (holding->optimizer)
            settle_fact(self, file, joined(self, holding->name, '/', "rule"),
                        holding->optimizer->rule->name);
    }
    return keel_usable(self->context);
}

/* A step checks the weights that it starts from, but nothing has yet checked those of the last. */
static void check_finite(const listing *self, const char *path) {
    for (int64_t i = 0; i < self->state.count && self->context->checks_divergence; i++) {
        const keel_member *member = &self->state.items[i];
        if (member->is_parameter && keel_item(keel_any_nonfinite(keel_detach(member->tensor))) > 0)
            keel_raise(self->context, KEEL_ERROR_DIVERGED,
                       "training diverged: \"%s\" is no longer finite, so %s was not replaced. "
                       "Lower the learning rate.",
                       member->name, path);
    }
}

static keel_context *begin(const char *call, const keel_checkpoint *checkpoint, const char *path) {
    keel_context *context = checkpoint ? checkpoint->object.context : NULL;
    if (!keel_check_not_tracing(context, call, "Call it between steps.") || !path)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "%s: the path is NULL", call);
    return keel_synchronize(context) ? context : NULL;
}

static bool end(listing *self, keel_scope scope, keel_dictionary *file) {
    keel_dictionary_free(file);
    keel_free(&self->context->memory, self->state.items);
    keel_free(&self->context->memory, self->unsaved.items);
    keel_free(&self->context->memory, self->cuts.items);
    keel_free(&self->context->memory, self->positions.items);
    keel_free(&self->context->memory, self->counts.items);
    keel_scope_end(scope);
    return keel_usable(self->context);
}

bool keel_checkpoint_save(keel_checkpoint *checkpoint, const char *path) {
    listing self = {begin("checkpoint_save", checkpoint, path), checkpoint};
    if (!self.context || keel_own_rank(self.context) > 0)
        return self.context != NULL;
    keel_scope scope = keel_scope_begin(self.context);
    keel_dictionary *file = keel_dictionary_new(self.context);
    if (keel_dictionary_set_note(file, FORMAT_NOTE, FORMAT_VERSION) && settle_facts(&self, file) &&
        list_all(&self)) {
        check_finite(&self, path);
        keel_store_state(file, &self.state);
        keel_save_verified(file, path);
    }
    return end(&self, scope, file);
}

bool keel_checkpoint_gather(keel_checkpoint *checkpoint) {
    if (!checkpoint)
        return false;
    keel_context *context = checkpoint->object.context;
    if (keel_check_not_tracing(context, "checkpoint_gather", "Call it between steps."))
        for (int64_t i = 0; i < checkpoint->holdings.count; i++)
            if (checkpoint->holdings.items[i].optimizer)
                keel_gather_state(checkpoint->holdings.items[i].optimizer);
    return keel_barrier(context);
}

static bool check_format(const keel_dictionary *file) {
    const char *version = keel_dictionary_note(file, FORMAT_NOTE);
    if (!version || !keel_dictionary_note(file, KEEL_CHECKSUM_NOTE))
        return KEEL_REFUSE(
            file->object.context, KEEL_ERROR_FORMAT,
            "%s: is damaged, or is no checkpoint of keel's: it lacks its version or its checksum",
            file->source);
    return strcmp(version, FORMAT_VERSION) == 0 ||
           KEEL_REFUSE(file->object.context, KEEL_ERROR_FORMAT,
                       "%s: has version %s of the format, which needs a newer keel", file->source,
                       version);
}

static bool read_pair(const listing *self, const char *name, int64_t values[2]) {
    return keel_read(keel_dictionary_get(self->file, name), values, KEEL_I64, 2);
}

static bool read_positions(listing *self) {
    for (int64_t i = 0; i < self->checkpoint->holdings.count; i++) {
        const keel_holding *holding = &self->checkpoint->holdings.items[i];
        int64_t saved[2];
        if (!holding->loader || !read_pair(self, holding->name, saved))
            continue;
        if (saved[0] < 0 || saved[1] < 0 || saved[1] > keel_loader_batch_count(holding->loader))
            keel_raise(self->context, KEEL_ERROR_FORMAT,
                       "%s: \"%s\" is at batch %" PRId64 " there, but an epoch has %" PRId64
                       " here",
                       self->file->source, holding->name, saved[1],
                       keel_loader_batch_count(holding->loader));
        (void)KEEL_PUSH(&self->context->memory, &self->positions,
                        (position){holding->loader, saved[0], saved[1]});
    }
    return keel_usable(self->context);
}

static bool check_counts(const listing *self) {
    for (int64_t i = 0; i < self->counts.count; i++) {
        const char *name = self->counts.items[i].name;
        keel_tensor *stored = keel_cast(keel_dictionary_get(self->file, name), KEEL_I64);
        const int64_t *values = keel_data(stored);
        for (int64_t j = 0; values && j < keel_numel(stored); j++)
            if (values[j] < 0 || values[j] > LARGEST_COUNT)
                return KEEL_REFUSE(self->context, KEEL_ERROR_FORMAT,
                                   "%s: is damaged: the count \"%s\" is %" PRId64,
                                   self->file->source, name, values[j]);
    }
    return keel_usable(self->context);
}

/* Nothing asks for memory once the first value has been copied. */
static void restore(listing *self) {
    keel_context *context = self->context;
    keel_tensor *zero = keel_integer(context, 0);
    int64_t random[2];
    if (!check_format(self->file) || !settle_facts(self, self->file) || !list_all(self) ||
        !keel_match_state(self->file, &self->state, true) || !read_positions(self) ||
        !check_counts(self) || !read_pair(self, RANDOM_STATE, random) ||
        !keel_copy_state(self->file, &self->state))
        return;
    for (int64_t i = 0; i < self->cuts.count; i++)
        keel_assign(self->cuts.items[i].state, self->cuts.items[i].values);
    for (int64_t i = 0; i < self->unsaved.count; i++)
        keel_assign(self->unsaved.items[i].tensor, zero);
    for (int64_t i = 0; i < self->positions.count; i++) {
        const position *saved = &self->positions.items[i];
        keel_loader_seek(saved->loader, saved->epoch, saved->batch);
    }
    context->random.seed = (uint64_t)random[0];
    context->random.next_stream = (uint64_t)random[1];
    keel_publish_random_state(context);
}

bool keel_checkpoint_load(keel_checkpoint *checkpoint, const char *path,
                          const keel_checkpoint_load_options *options) {
    keel_context *context = begin("checkpoint_load", checkpoint, path);
    keel_checkpoint_load_options settings = default_options;
    if (!context || !keel_options_read(&context->error, "keel_checkpoint_load_options", &settings,
                                       sizeof settings, options))
        return false;
    keel_scope scope = keel_scope_begin(context);
    listing self = {context, checkpoint, keel_load_verified(context, path),
                    settings.keep_rates != 0};
    if (self.file)
        restore(&self);
    return end(&self, scope, self.file);
}
