/* The memory profile, in pprof's format. A sample's stack is its device, its kind, the modules
 * around it and its own name. Each string stands for a function and a location of its number too.
 */
#include "base/compress.h"
#include "base/vocabulary.h"
#include "observe/protobuf.h"
#include "os/clock.h"
#include "os/writer.h"
#include "tensor/tensor.h"

#include <keel/memory.h>

/* The numbers of the fields in profile.proto. */
/* clang-format off */
enum {
    PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE = 2, PROFILE_LOCATION = 4, PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6, PROFILE_TIME = 9,
    TYPE_NAME = 1, TYPE_UNIT = 2,
    SAMPLE_LOCATION = 1, SAMPLE_VALUE = 2, SAMPLE_LABEL = 3,
    LABEL_KEY = 1, LABEL_TEXT = 2,
    LOCATION_ID = 1, LOCATION_LINE = 4, LINE_FUNCTION = 1,
    FUNCTION_ID = 1, FUNCTION_NAME = 2
};
/* clang-format on */

typedef struct profile {
    keel_message message;
    keel_vocabulary strings;
} profile;

static void put_string(profile *self, int field, keel_span text) {
    keel_put_integer(&self->message, field,
                     keel_vocabulary_add(self->message.memory, &self->strings, text));
}

static void put_pair(profile *self, int field, const char *first, keel_span second) {
    int64_t start = keel_begin_field(&self->message, field);
    put_string(self, field == SAMPLE_LABEL ? LABEL_KEY : TYPE_NAME, keel_span_of(first));
    put_string(self, field == SAMPLE_LABEL ? LABEL_TEXT : TYPE_UNIT, second);
    keel_end_field(&self->message, start);
}

static keel_span parent_of(keel_span path) {
    const char *dot = memrchr(path.text, '.', path.length);
    return (keel_span){path.text, dot ? (size_t)(dot - path.text) : 0};
}

static void put_sample(profile *self, const keel_device *device, keel_portion portion,
                       int64_t count) {
    static const char *const kinds[] = {"data",      "activation", "gradient", "optimiser",
                                        "parameter", "workspace",  "cache"};
    if (portion.bytes <= 0)
        return;
    /* The optimizer works for one parameter at a time, and knows it by that one's name. */
    keel_span module = keel_span_of(portion.module);
    if (portion.purpose == KEEL_FOR_OPTIMIZER)
        module = parent_of(module);
    int64_t start = keel_begin_field(&self->message, PROFILE_SAMPLE);
    if (portion.name && *portion.name)
        put_string(self, SAMPLE_LOCATION, keel_span_of(portion.name));
    for (keel_span path = module; path.length > 0; path = parent_of(path))
        put_string(self, SAMPLE_LOCATION, path);
    put_string(self, SAMPLE_LOCATION, keel_span_of(kinds[portion.purpose]));
    put_string(self, SAMPLE_LOCATION, keel_span_of(device->name));
    keel_put_integer(&self->message, SAMPLE_VALUE, count);
    keel_put_integer(&self->message, SAMPLE_VALUE, portion.bytes);
    put_pair(self, SAMPLE_LABEL, "device", keel_span_of(device->name));
    put_pair(self, SAMPLE_LABEL, "kind", keel_span_of(kinds[portion.purpose]));
    put_pair(self, SAMPLE_LABEL, "module", module.length > 0 ? module : keel_span_of("(none)"));
    keel_end_field(&self->message, start);
}

static void put_storage(profile *self, const keel_storage *storage) {
    keel_portion rest = {storage->purpose, storage->module, storage->name, (int64_t)storage->bytes};
    if (storage->purpose == KEEL_FOR_DATA && storage->recorded)
        rest.purpose = KEEL_FOR_ACTIVATION;
    for (int64_t i = 0; storage->portions && i < storage->portions->count; i++) {
        put_sample(self, storage->device, storage->portions->items[i], 1);
        rest.bytes -= storage->portions->items[i].bytes;
    }
    put_sample(self, storage->device, rest, 1);
}

/* Memory that is wrapped is its owner's, but a model's weights are wanted wherever they lie. */
static void put_device(profile *self, const keel_context *context, const keel_device *device) {
    keel_usage usage = keel_device_usage(context, device);
    int64_t rest = (int64_t)usage.used;
    for (const keel_storage *storage = context->storages; storage; storage = storage->next) {
        if (storage->device != device ||
            (storage->wrapped && storage->purpose != KEEL_FOR_PARAMETER))
            continue;
        put_storage(self, storage);
        rest -= storage->wrapped ? 0 : (int64_t)storage->bytes;
    }
    put_sample(self, device, (keel_portion){KEEL_FOR_WORKSPACE, "", "scratch and slack", rest}, 0);
    put_sample(self, device, (keel_portion){KEEL_FOR_CACHE, "", NULL, (int64_t)usage.cached}, 0);
}

static void put_tables(profile *self) {
    keel_message *message = &self->message;
    for (int64_t i = 1; i < keel_vocabulary_count(&self->strings); i++) {
        int64_t location = keel_begin_field(message, PROFILE_LOCATION);
        keel_put_integer(message, LOCATION_ID, i);
        int64_t line = keel_begin_field(message, LOCATION_LINE);
        keel_put_integer(message, LINE_FUNCTION, i);
        keel_end_field(message, line);
        keel_end_field(message, location);
        int64_t function = keel_begin_field(message, PROFILE_FUNCTION);
        keel_put_integer(message, FUNCTION_ID, i);
        keel_put_integer(message, FUNCTION_NAME, i);
        keel_end_field(message, function);
    }
    for (int64_t i = 0; i < keel_vocabulary_count(&self->strings); i++)
        keel_put_utf8(message, PROFILE_STRING, keel_vocabulary_text(&self->strings, i));
}

/* With memory of its own, so that it leaves what it measures as it is. It is not synced, since the
 * next one is a second away. */
static bool save(const keel_context *context, const char *path, keel_error *error) {
    keel_memory memory = keel_memory_beside(&context->memory, error);
    profile self = {{&memory}};
    keel_vocabulary_add(&memory, &self.strings, keel_span_of(""));
    put_pair(&self, PROFILE_SAMPLE_TYPE, "allocations", keel_span_of("count"));
    put_pair(&self, PROFILE_SAMPLE_TYPE, "space", keel_span_of("bytes"));
    put_device(&self, context, context->cpu);
    if (context->gpu)
        put_device(&self, context, context->gpu);
    put_tables(&self);
    keel_put_integer(&self.message, PROFILE_TIME, (int64_t)(1e9 * keel_unix_seconds()));
    keel_text packed = {0}, *bytes = &self.message.bytes;
    if (error->code == KEEL_OK)
        keel_append_deflated(&memory, &packed, (keel_span){bytes->items, (size_t)bytes->count},
                             true);
    keel_writer writer;
    keel_writer_open(&writer, error, path);
    writer.skips_sync = true;
    keel_writer_append(&writer, packed.items, (size_t)packed.count);
    keel_free(&memory, packed.items);
    keel_free(&memory, bytes->items);
    keel_vocabulary_free(&memory, &self.strings);
    keel_memory_trim(&memory);
    return keel_writer_close(&writer);
}

bool keel_save_memory_profile(keel_context *context, const char *path) {
    if (!keel_usable(context) || !path)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "memory profile: the path is NULL");
    return save(context, path, &context->error);
}

static void save_if_due(keel_context *context) {
    double now = keel_seconds();
    if (now < context->follower.due)
        return;
    context->follower.due = now + context->follower.seconds;
    save(context, context->follower.path, &(keel_error){0});
}

bool keel_follow_memory(keel_context *context, const char *path, double seconds) {
    if (context)
        context->follower.poll = NULL;
    if (!keel_usable(context) || !path)
        return keel_usable(context);
    if (!(seconds >= 0))
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           "follow_memory: %g seconds is no time between writes", seconds);
    path = keel_intern(&context->memory, &context->names, path);
    if (path && save(context, path, &context->error))
        context->follower = (keel_follower){save_if_due, path, seconds, keel_seconds() + seconds};
    return keel_usable(context);
}
