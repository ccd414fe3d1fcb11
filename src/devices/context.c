/* Making and freeing a context, which opens and closes its devices. */
#include "base/options.h"
#include "devices/cpu/cpu.h"
#include "devices/registry.h"
#include "os/cores.h"
#include "os/pages.h"
#include "tensor/tensor.h"

static const keel_context_options default_options = {0};

void keel_context_options_init(keel_context_options *options, size_t size) {
    keel_options_init(options, size, &default_options, sizeof default_options);
}

static size_t context_bytes(void) {
    return (sizeof(keel_context) + KEEL_ALIGNMENT - 1) / KEEL_ALIGNMENT * KEEL_ALIGNMENT;
}

static bool read_options(keel_error *error, keel_context_options *settings,
                         const keel_context_options *options) {
    if (!keel_options_read(error, "keel_context_options", settings, sizeof *settings, options))
        return false;
    if (!settings->allocate != !settings->release)
        return keel_error_set(error, KEEL_ERROR_ARGUMENT,
                              "context: give both allocate and release, or neither");
    if (settings->threads < 0 || settings->threads > KEEL_MAX_THREADS)
        return keel_error_set(error, KEEL_ERROR_ARGUMENT,
                              "context: %" PRId64 " threads is not between 0 and %d",
                              settings->threads, KEEL_MAX_THREADS);
    return true;
}

static void start(keel_context *context, const keel_context_options *settings) {
    int64_t cores = context->ranks.link.cores;
    int64_t threads = settings->threads > 0 ? settings->threads
                      : cores > 0           ? cores
                                            : keel_usable_cores();
    context->pool = keel_pool_new(&context->memory, (int)keel_smaller(threads, KEEL_MAX_THREADS));
    if (context->pool)
        context->device = context->cpu =
            keel_cpu_open(settings->isa, &context->memory, context->pool);
    if (!context->cpu)
        return;
    context->random.seed = settings->seed;
    context->random.cpu_state = keel_new_random_state(context, context->cpu);
    context->device = keel_find_device(context, settings->device);
}

keel_context *keel_context_new(const keel_context_options *options) {
    keel_error error = {0};
    keel_context_options settings = default_options;
    bool valid = read_options(&error, &settings, options);
    if (!valid || !settings.allocate) {
        settings.allocate = keel_system_allocate;
        settings.release = keel_system_release;
    }
    keel_context *context =
        settings.allocate(settings.allocator_user, context_bytes(), KEEL_ALIGNMENT);
    if (!context)
        return NULL;
    *context = (keel_context){
        .error = error,
        .memory = {settings.allocate, settings.release, settings.allocator_user, &context->error},
        .grad_enabled = true,
        .checks_divergence = true,
        .origin = {.module = ""},
    };
    context->memory.files = &context->memory_files;
    keel_start_ranks(context, settings.communicator);
    if (keel_usable(context))
        start(context, &settings);
    context->unusable = !keel_usable(context);
    return context;
}

void keel_context_free(keel_context *context) {
    if (!context)
        return;
    keel_synchronize(context);
    keel_leave_ranks(context);
    while (context->objects)
        keel_object_disown(context->objects);
    while (context->retained)
        keel_drop(context->retained);
    keel_scopes_unwind(context, 0);
    keel_release(context->random.cpu_state);
    keel_release(context->random.gpu_state);
    if (context->gpu)
        context->gpu->interface->close(context->gpu);
    if (context->cpu)
        context->cpu->interface->close(context->cpu);
    keel_pool_free(context->pool);
    keel_clear_memory_files(&context->memory);
    keel_free(&context->memory, context->scopes.items);
    keel_free(&context->memory, context->report);
    keel_names_free(&context->memory, &context->names);
    keel_memory_trim(&context->memory);
    context->memory.release(context->memory.user, context, context_bytes());
}
