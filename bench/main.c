/* keel-bench: the median time of one step of a workload. */
#include "app/launcher.h"
#include "base/error.h"
#include "measure.h"
#include "workloads.h"

#include <stdio.h>
#include <string.h>

#define COMMAND "keel-bench"
#define FIELD(name) offsetof(bench_settings, name)

static const bench_workload *const workloads[] = {
    &bench_gemm,   &bench_small,   &bench_mlp,  &bench_cnn,    &bench_lstm, &bench_gpt2,
    &bench_resnet, &bench_resnext, &bench_vit,  &bench_bert,   &bench_lora, &bench_member,
    &bench_decode, &bench_prompt,  &bench_mask, &bench_predict};

static const keel_flag flags[] = {
    {"--dtype", KEEL_PRECISIONS, KEEL_FLAG_CHOICE, FIELD(dtype), "default f32"},
    {"--weights", KEEL_WEIGHTS_CHOICES, KEEL_FLAG_CHOICE, FIELD(weights),
     "of a language model; default: as a --model stores them, or else as --dtype"},
    {"--model", "MODEL", KEEL_FLAG_TEXT, FIELD(model),
     "for predict, a run; in place of the model of decode, prompt, lora, vit or bert"},
    {"--data", "PATH", KEEL_FLAG_PATH, FIELD(data),
     "for predict: a table with all the columns of the run's, to take one row at a time"},
    {"--device", "NAME", KEEL_FLAG_TEXT, FIELD(device), "cpu, cuda[:N] or opencl[:N]; default cpu"},
    {"--threads", "N", KEEL_FLAG_COUNT, FIELD(threads),
     "default: one for each physical core that it may use"},
    {"--eager", NULL, KEEL_FLAG_SWITCH, FIELD(eager),
     "run a training step op by op, with no capture"},
    {"--recheck", NULL, KEEL_FLAG_SWITCH, FIELD(recheck),
     "call a captured step's function on every step, which the recipes do not"},
    {"--gradient-dtype", "f32|bf16", KEEL_FLAG_CHOICE, FIELD(gradient_dtype),
     "between ranks, each of which takes a whole batch"},
    {"--shard", NULL, KEEL_FLAG_SWITCH, FIELD(shards), "divide the optimizer among the ranks"},
    {"--unchecked", NULL, KEEL_FLAG_SWITCH, FIELD(unchecked), "turn off the check for divergence"},
    {"--profile", NULL, KEEL_FLAG_SWITCH, FIELD(profile),
     "measure under the profiler, and print its table"},
    {"--shape", "M,N,K", KEEL_FLAG_COUNTS, FIELD(shape), "for gemm; default 2048,2048,2048"},
    {"--transpose", "nn|nt|tn|tt", KEEL_FLAG_CHOICE, FIELD(transposes),
     "for gemm: which operands are stored transposed"},
    {"--batch", "N", KEEL_FLAG_COUNT, FIELD(batch), "for mlp, cnn, lstm, resnet, resnext and vit"},
    {"--width", "N", KEEL_FLAG_COUNT, FIELD(width),
     "of the layers of mlp and lstm, or the first convolution of cnn"},
    {"--tokens", "ROWS,LENGTH", KEEL_FLAG_COUNTS, FIELD(tokens),
     "for gpt2, bert and lora; default 4,64, 8,128 and 2,256"},
    {"--recompute", NULL, KEEL_FLAG_SWITCH, FIELD(recompute), "for lora: run each block twice"},
    {"--tokenizer", "MODEL", KEEL_FLAG_TEXT, FIELD(tokenizer),
     "for mask; default openai-community/gpt2"},
    {"--seconds", "X", KEEL_FLAG_RATE, FIELD(seconds), "how long to measure; default 3"},
    {"--once", NULL, KEEL_FLAG_SWITCH, FIELD(once), "measure only the second step"},
    {"--json", NULL, KEEL_FLAG_SWITCH, FIELD(json), "print the result as one JSON object"},
    {0},
};

typedef struct bench {
    keel_context *context;
    const bench_workload *workload;
    void *state;
    bool profiles, once;
    keel_profiler *profiler;
    int64_t profiled_steps;
} bench;

static bool step(void *argument, int64_t number) {
    bench *self = argument;
    if (self->profiles && number == 1)
        self->profiler = keel_profiler_new(self->context, NULL);
    keel_scope scope = keel_scope_begin(self->context);
    self->workload->step(self->state, number);
    keel_scope_end(scope);
    bool ok = keel_synchronize(self->context);
    keel_profiler_step(self->profiler);
    self->profiled_steps += self->profiler != NULL;
    return ok && !(self->once && number == 1);
}

/* Each rank's clock would end the run at another step, so rank 0's decides. */
static bool is_early(void *argument, bool by_own_clock) {
    keel_context *context = ((const bench *)argument)->context;
    if (keel_rank_count(context) == 1)
        return by_own_clock;
    keel_scope scope = keel_scope_begin(context);
    bool answer = keel_item(keel_broadcast(
                      keel_full(context, by_own_clock, KEEL_BOOL, KEEL_SCALAR_SHAPE), 0)) == 1;
    keel_scope_end(scope);
    return answer;
}

/* A product includes the element-wise ops that are fused with it. Attention is left out, since its
 * arithmetic over packed texts does not follow from the shapes. */
static void sum_up_profile(const bench *self, keel_result *result) {
    static const char *const products[] = {"matmul", "convolve", "recurrent", "quantized"};
    double ms = 0, outside = 0, flops = 0;
    for (int64_t i = keel_profiler_summarize(self->profiler, false) - 1; i >= 0; i--) {
        const keel_profile_row *row = keel_profiler_row(self->profiler, i);
        bool is_product = false;
        for (int kind = 0; kind < KEEL_COUNT(products); kind++)
            is_product |= strncmp(row->name, products[kind], strlen(products[kind])) == 0;
        ms += row->ms;
        outside += is_product ? 0 : row->ms;
        flops += is_product ? row->flops : 0;
    }
    keel_result_measured(result, "gflop", 1e-9 * flops / (double)self->profiled_steps);
    keel_result_measured(result, "outside_products", outside / ms);
}

static int measure(const bench_workload *workload, const bench_settings *settings) {
    keel_context_options options;
    keel_context_options_init(&options, sizeof options);
    options.threads = settings->threads;
    options.device = settings->device;
    keel_error error = {0};
    options.communicator = keel_join_launched_ranks(&error);
    keel_context *context = keel_context_new(&options);
    if (error.code != KEEL_OK)
        keel_set_error(context, error.code, error.message);
    keel_set_gradient_exchange(context, (keel_dtype)settings->gradient_dtype, 0);
    keel_set_precision(context, (keel_dtype)settings->dtype);
    keel_set_divergence_check(context, !settings->unchecked);
    bench self = {.context = context,
                  .workload = workload,
                  .state = workload->prepare(context, settings),
                  .profiles = settings->profile,
                  .once = settings->once};
    double ms = bench_median_ms(step, is_early, &self, settings->once ? 0 : settings->seconds);
    const char *table = keel_profiler_table(self.profiler, false);
    if (table)
        keel_print_on_rank_0("%s\n", table);
    bool ok = keel_barrier(context);
    if (ok && keel_own_rank(context) == 0) {
        keel_result result = {.json = settings->json};
        keel_result_text(&result, "workload", workload->name);
        keel_result_text(&result, "dtype", keel_dtype_name(keel_precision(context)));
        if (workload->report)
            workload->report(self.state, &result);
        else
            keel_result_measured(&result, "ms", ms);
        if (workload->add_results)
            workload->add_results(self.state, ms, &result);
        if (self.profiler)
            sum_up_profile(&self, &result);
        keel_result_measured(&result, "peak_rss_mb", (double)keel_process_memory_peak() / 1e6);
        keel_result_text(&result, "isa", keel_context_isa(context));
        keel_result_integer(&result, "threads", keel_context_threads(context));
        keel_result_integer(&result, "ranks", keel_rank_count(context));
        keel_result_end(&result);
    } else if (!ok) {
        keel_print_on_rank_0(COMMAND ": %s\n", keel_error_message(context));
    }
    keel_context_free(context);
    return ok ? KEEL_EXIT_DONE : KEEL_EXIT_FAILED;
}

static int run(const keel_arguments *arguments) {
    bench_settings *settings = arguments->user;
    settings->weights = keel_chosen_weights(settings->weights);
    const char *typed = arguments->operands[0], *closest = NULL;
    if (!typed)
        return keel_usage_error(COMMAND, "a workload is needed, such as mlp");
    if (strcmp(typed, bench_lora.name) == 0 && !keel_has_flag(arguments, "--tokens"))
        settings->tokens = (keel_number_list){2, {2, 256}};
    if (strcmp(typed, bench_bert.name) == 0 && !keel_has_flag(arguments, "--tokens"))
        settings->tokens = (keel_number_list){2, {8, 128}};
    if (settings->shape.count != 3)
        return keel_usage_error(COMMAND, "--shape takes three sizes, not %d",
                                (int)settings->shape.count);
    if (settings->tokens.count != 2)
        return keel_usage_error(COMMAND, "--tokens takes two sizes, not %d",
                                (int)settings->tokens.count);
    for (int i = 0; i < KEEL_COUNT(workloads); i++) {
        if (strcmp(typed, workloads[i]->name) == 0)
            return measure(workloads[i], settings);
        closest = keel_closer_word(typed, closest, workloads[i]->name);
    }
    return keel_usage_error(COMMAND, "there is no workload \"%s\". Did you mean %s?", typed,
                            closest);
}

int main(int argc, char **argv) {
    bench_settings settings = {.tokenizer = "openai-community/gpt2",
                               .shape = {3, {2048, 2048, 2048}},
                               .tokens = {2, {4, 64}},
                               .weights = -1,
                               .seconds = 3};
    keel_command command;
    keel_command_init(&command, sizeof command);
    command.name = COMMAND;
    command.usage = "WORKLOAD [flags]";
    command.summary =
        "Prints the median time of one step of a workload: small, mlp, cnn, lstm, gpt2, resnet, "
        "resnext, vit, bert, lora, gemm, member, decode, prompt, mask or predict.";
    command.example = COMMAND " mlp --threads 2 --json";
    command.flags = flags;
    command.user = &settings;
    command.max_operands = 1;
    command.run = run;
    return keel_command_main(&command, argc, argv);
}
