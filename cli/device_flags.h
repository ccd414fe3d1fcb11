/* --device and --threads, for the commands that run a model. */
#ifndef KEEL_CLI_DEVICE_FLAGS_H
#define KEEL_CLI_DEVICE_FLAGS_H

#include <keel/app.h>

typedef struct keel_device_request {
    const char *name;
    int64_t threads;
} keel_device_request;

/* Rows of a table of flags, for the request at that offset. */
#define KEEL_DEVICE_FLAGS(offset)                                                                  \
    {"--device", "NAME", KEEL_FLAG_TEXT, (offset) + offsetof(keel_device_request, name),           \
     "cpu, cuda[:N] or opencl[:N]; default cpu"},                                                  \
    {                                                                                              \
        "--threads", "N", KEEL_FLAG_COUNT, (offset) + offsetof(keel_device_request, threads),      \
            "default: one for each physical core that it may use"                                  \
    }

/* A context that prints its notes, for keel_end_command to free. */
static inline keel_context *keel_command_context(const keel_device_request *request,
                                                 uint64_t seed) {
    keel_context_options options;
    keel_context_options_init(&options, sizeof options);
    options.seed = seed;
    options.threads = request->threads;
    options.device = request->name;
    keel_context *context = keel_context_new(&options);
    keel_print_notes(context);
    return context;
}

#endif
