/* run.json: what a run trains, on which data, and how. */
#include "app/runner.h"
#include "base/number.h"

#include <zlib.h>

/* A source with more rows than this makes them up as it goes, and cannot be read to its end. */
#define ENDLESS_ROWS ((int64_t)1 << 32)
#define MOST_TENSORS 16 /* in a loader's batch */

/* How much of the data a checksum covers. */
typedef struct reach {
    int64_t rows, bytes;
} reach;

static const reach everything = {INT64_MAX, INT64_MAX}, first_batch = {1, INT64_MAX},
                   beginning = {(int64_t)1 << 22, (int64_t)1 << 30};

bool keel_describe_run(keel_training *training, const char *description) {
    keel_runner *runner = (keel_runner *)training;
    if (!runner || !description || !keel_runner_ok(runner))
        return false;
    keel_error error = {0};
    json_decref(runner->description);
    runner->description =
        keel_json_parse(&error, "the description", description, strlen(description));
    if (!runner->description)
        keel_set_error(training->context, error.code, error.message);
    return runner->description != NULL;
}

/* Returns its bytes. */
static int64_t add_tensor(keel_tensor *tensor, uLong *crc) {
    size_t size = (size_t)keel_numel(tensor) * keel_dtype_size(keel_tensor_dtype(tensor));
    const void *values = keel_data(keel_contiguous(tensor));
    *crc = values ? crc32_z(*crc, values, size) : *crc;
    return (int64_t)size;
}

void keel_require_frozen(const keel_training *training) {
    keel_module *model = keel_trainer_model(training->trainer);
    uLong crc = 0;
    for (int64_t i = 0; i < keel_parameter_count(model); i++) {
        keel_scope scope = keel_scope_begin(training->context);
        if (!keel_requires_grad(keel_parameter_at(model, i)))
            add_tensor(keel_to_device(keel_parameter_at(model, i), "cpu"), &crc);
        keel_scope_end(scope);
    }
    char digits[16];
    keel_format(digits, sizeof digits, "%08lx", crc);
    keel_checkpoint_require(keel_trainer_checkpoint(training->trainer), "app.base_model", digits);
}

/* Returns the rows that it covered. */
static int64_t add_batches(keel_context *context, keel_loader *data, reach most, uLong *crc) {
    int64_t bytes = 0, rows = 0;
    keel_tensor *batch[MOST_TENSORS];
    const char *device = keel_set_default_device(context, "cpu");
    keel_loader_seek(data, 0, 0);
    while (bytes < most.bytes && rows < most.rows && keel_loader_next(data, batch)) {
        keel_scope scope = keel_scope_begin(context);
        for (int i = 0; i < keel_loader_tensor_count(data); i++)
            bytes += add_tensor(batch[i], crc);
        rows += keel_size(batch[0], 0);
        keel_scope_end(scope);
    }
    keel_loader_seek(data, 0, 0);
    keel_set_default_device(context, device);
    return rows;
}

/* A shuffled pass would be many times slower than one in the source's own order. So of a loader
 * that shuffles, the first batch stands for the order. Format 1 covers only the beginning of the
 * source, whichever rows are chosen from it. */
static json_t *checksum_data(const keel_training *training, keel_loader *data, bool shuffles) {
    if (!data)
        return json_null();
    keel_context *context = training->context;
    bool is_whole = training->format_version > 1 && keel_loader_row_count(data) <= ENDLESS_ROWS;
    reach most = is_whole ? everything : beginning;
    uint64_t digest = shuffles ? training->train_digest : training->valid_digest;
    uLong crc = digest ? crc32_z(0, (const Bytef *)&digest, sizeof digest) : 0;
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.shuffle = false;
    options.batch_size = add_batches(context, data, shuffles || digest ? first_batch : most, &crc);
    if (shuffles && !digest && options.batch_size > 0) {
        options.rows = is_whole ? keel_loader_rows(data) : NULL;
        keel_loader *in_order = keel_loader_over(data, &options);
        add_batches(context, in_order, most, &crc);
        keel_loader_free(in_order);
    }
    char digits[16];
    keel_format(digits, sizeof digits, "%08lx", crc);
    return json_pack("{sI ss}", "rows", (json_int_t)keel_loader_row_count(data), "checksum",
                     digits);
}

json_t *keel_make_record(keel_runner *runner) {
    const keel_training *training = &runner->training;
    keel_context *context = training->context;
    json_t *settings = json_pack(
        "{sI sI sI sI sf ss ss ss si sb sI ss sb}", "seed", (json_int_t)training->seed, "batch",
        (json_int_t)training->batch, "steps", (json_int_t)keel_total_steps(training), "accumulate",
        (json_int_t)training->accumulate, "lr", training->learning_rate, "dtype",
        keel_dtype_name((keel_dtype)runner->dtype), "device", keel_context_device(context), "isa",
        keel_context_isa(context), "threads", keel_context_threads(context), "eager", runner->eager,
        "ranks", (json_int_t)keel_rank_count(context), "gradient_dtype",
        keel_dtype_name((keel_dtype)runner->gradient_dtype), "sharded", runner->shards);
    json_t *trained_on = checksum_data(training, training->train_data, true);
    json_t *record = json_pack(
        "{sI ss so sO so so s{so so} sO?}", "format_version", (json_int_t)training->format_version,
        "keel_version", keel_version(), "recipe", keel_json_string(runner->recipe.name), "flags",
        runner->parser.given, "resolved", keel_resolved_flags(runner), "settings", settings, "data",
        "train", trained_on, "valid", checksum_data(training, training->valid_data, false),
        "description", runner->description);
    if (!record)
        keel_error_set(&runner->error, KEEL_ERROR_MEMORY, "out of memory for the run's settings");
    return record;
}
