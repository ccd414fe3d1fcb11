/* keel inspect: what a file of tensors, or a run, holds. */
#include "commands.h"
#include "data/messages.h"
#include "encoding_flag.h"
#include "formats/run_files.h"
#include "inspect/tree.h"
#include "os/contents.h"
#include "os/reader.h"

#include <keel/dataset.h>

#include <stdio.h>
#include <sys/stat.h>

#define COMMAND "keel inspect"

typedef struct request {
    const char *path, *encoding;
    bool dot, graph, json;
} request;

static const keel_flag flags[] = {
    {"--dot", NULL, KEEL_FLAG_SWITCH, offsetof(request, dot), "print the tree as Graphviz"},
    {"--graph", NULL, KEEL_FLAG_SWITCH, offsetof(request, graph),
     "print a run's computation graph as Graphviz"},
    KEEL_ENCODING_FLAG(offsetof(request, encoding)),
    {"--json", NULL, KEEL_FLAG_SWITCH, offsetof(request, json), "print one JSON object"},
    {0},
};

static void run_model(keel_tensor *const *inputs, keel_tensor **outputs, void *predictor) {
    const keel_predictor_info *info = keel_predictor_describe(predictor);
    outputs[0] = keel_forward(
        info->module, info->rank > 0 ? keel_prepare_inputs(predictor, inputs[0]) : inputs[0]);
}

/* The least that the model takes. */
static keel_tensor *make_input(keel_context *context, const keel_predictor_info *model) {
    const char *kind = model->architecture;
    if (strcmp(kind, "dcgan") == 0)
        return keel_zeros(
            context, KEEL_F32,
            KEEL_SHAPE(1, keel_size(keel_find_tensor(model->module, "generator.0.weight"), 1)));
    if (model->rank == 0)
        return keel_zeros(context, KEEL_I64,
                          strcmp(kind, "tagger") == 0 || strcmp(kind, "memnn") == 0 ? 3 : 2,
                          (int64_t[]){1, strcmp(kind, "memnn") == 0 ? 2 : 1, 1});
    int64_t shape[KEEL_MAX_RANK] = {1};
    memcpy(shape + 1, model->shape, (size_t)model->rank * sizeof *shape);
    return keel_zeros(context, KEEL_F32, (int)model->rank + 1, shape);
}

/* A run that was trained op by op has stored no graph, but its model's forward pass has one. */
static void print_forward_graph(keel_context *context, const char *folder) {
    keel_predictor *predictor = keel_open_run(context, folder);
    const keel_predictor_info *model = keel_predictor_describe(predictor);
    if (!model)
        return;
    keel_tensor *row = make_input(context, model);
    keel_set_grad_enabled(context, false);
    keel_step *step = keel_step_new(context, run_model, predictor, 1, 1, NULL);
    const char *dot = keel_step_prepare(step, &row) ? keel_step_dot(step, true) : NULL;
    fputs(dot ? dot : "", stdout);
}

static void print_graph(keel_context *context, const char *folder) {
    keel_memory *memory = keel_context_memory(context);
    json_decref(keel_load_run_json(memory, folder));
    if (!keel_exists(KEEL_PATH(folder, KEEL_RUN_GRAPH))) {
        print_forward_graph(context, folder);
        return;
    }
    keel_contents *graph = keel_contents_open(memory, KEEL_PATH(folder, KEEL_RUN_GRAPH), SIZE_MAX);
    if (graph)
        fwrite(graph->data, 1, graph->size, stdout);
    keel_contents_release(graph);
}

static void add_safetensors(keel_tree *tree, const char *path) {
    keel_dictionary *dictionary = keel_load_verified(tree->context, path);
    keel_tree_add_dictionary(tree, dictionary);
    keel_dictionary_free(dictionary);
}

static void add_run(keel_tree *tree, const char *folder) {
    json_t *run = keel_load_run_json(tree->memory, folder);
    if (!keel_exists(KEEL_PATH(folder, KEEL_RUN_MODEL)))
        (void)KEEL_BAD_DATA(tree->memory,
                            "%s: the run has saved no weights yet; train it with --resume", folder);
    keel_json_set(tree->memory->error, tree->notes, "recipe",
                  keel_json_string(keel_json_text(run, "recipe")));
    add_safetensors(tree, KEEL_PATH(folder, KEEL_RUN_MODEL));
    json_decref(run);
}

static void add_arrays(keel_tree *tree, const char *path) {
    keel_dictionary *arrays = keel_load_arrays(tree->context, path);
    keel_tree_add_dictionary(tree, arrays);
    keel_dictionary_free(arrays);
}

/* safetensors starts with its header's length, whose upper bytes are zero, and then a brace. */
static bool is_json(keel_memory *memory, const char *path) {
    char start[10] = "";
    if (keel_is_folder(path) || keel_has_ending(path, ".safetensors") ||
        keel_has_ending(path, ".safetensors.index.json"))
        return false;
    struct stat status;
    if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
        return keel_has_ending(path, ".json") ||
               KEEL_BAD_DATA(memory, "%s: is a pipe, whose format is not known; save it to a file",
                             path);
    keel_reader *reader = keel_reader_open(memory, path);
    size_t got = reader ? keel_reader_read(reader, start, sizeof start - 1) : 0;
    keel_reader_close(reader);
    if (got > 8 && start[8] == '{' && start[6] == 0 && start[7] == 0)
        return false;
    return keel_has_ending(path, ".json") ||
           strchr("{\xEF\xFF\xFE", start[strspn(start, " \t\r\n")]) ||
           KEEL_BAD_DATA(memory, "%s: is not safetensors, npy, npz, a JSON object or a run folder",
                         path);
}

static void inspect(keel_context *context, const request *self) {
    keel_tree tree;
    if (!keel_tree_init(&tree, context, self->path)) {
        keel_tree_clear(&tree);
        return;
    }
    tree.encoding = self->encoding;
    if (keel_exists(KEEL_PATH(self->path, KEEL_RUN_JSON)))
        add_run(&tree, self->path);
    else if (keel_kind_of_data(context, self->path) == KEEL_DATA_ARRAYS &&
             !keel_has_ending(self->path, ".safetensors"))
        add_arrays(&tree, self->path);
    else if (is_json(tree.memory, self->path))
        keel_tree_add_json(&tree, self->path);
    else
        add_safetensors(&tree, self->path);
    if (keel_ok(context))
        (self->json  ? keel_print_tree_json
         : self->dot ? keel_print_tree_dot
                     : keel_print_tree)(&tree);
    keel_tree_clear(&tree);
}

static int run(const keel_arguments *arguments) {
    request self = *(request *)arguments->user;
    self.path = arguments->operands[0];
    if (!self.path)
        return keel_usage_error(COMMAND, "a file or a run's folder is needed");
    if (self.json && (self.dot || self.graph))
        return keel_usage_error(COMMAND,
                                "--json does not go with --dot or --graph, which print Graphviz");
    keel_context *context = keel_context_new(NULL);
    keel_print_notes(context);
    if (keel_ok(context) && self.graph)
        print_graph(context, self.path);
    else if (keel_ok(context))
        inspect(context, &self);
    return keel_end_command(COMMAND, context);
}

void keel_inspect_command(keel_command *command) {
    static request self;
    command->name = COMMAND;
    command->usage = "FILE|RUN [flags]";
    command->summary =
        "Prints the tree of names in safetensors, npy, npz, a nested JSON object or a run,\n"
        "with each tensor's dtype, shape, range and count of NaN.";
    command->example = COMMAND " runs/penguins --dot | dot -Tsvg > weights.svg";
    command->flags = flags;
    command->user = &self;
    command->max_operands = 1;
    command->run = run;
}
