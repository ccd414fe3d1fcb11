/* A step's graph in Graphviz's language. Nodes are the traced tasks. After the passes, those that
 * were dropped are left out, and those that were fused lie in a cluster. */
#include "base/escape.h"
#include "graph/step.h"

#include <string.h>

#define WRITE(...) keel_text_append(&self->graph->context->memory, self->text, __VA_ARGS__)

typedef struct drawing {
    keel_graph *graph;
    keel_text *text;
    bool *shown;             /* by traced task */
    int64_t *earlier_writer; /* by traced task: who wrote to its result before it did; or -1 */
} drawing;

static void write_escaped(const drawing *self, const char *text) {
    keel_append_escaped(&self->graph->context->memory, self->text, text, KEEL_IN_DOT);
}

static void write_task(const drawing *self, int64_t index) {
    static const char *const colours[] = {"#dbeafe", "#fde7d0", "#dcfce7"};
    const keel_launch *launch = &self->graph->tasks.items[index]->launch;
    self->shown[index] = true;
    WRITE("  op%" PRId64 " [style=filled, fillcolor=\"%s\", label=\"", index,
          colours[launch->origin.pass]);
    write_escaped(self, launch->origin.op);
    WRITE("%s", launch->origin.pass == KEEL_PASS_BACKWARD ? " (backward)" : "");
    if (strcmp(launch->origin.op, keel_launch_name(launch)) != 0)
        WRITE(": %s", keel_launch_name(launch));
    if (*launch->origin.module) {
        WRITE("\\nin ");
        write_escaped(self, launch->origin.module);
    }
    if (launch->output_count > 0)
        WRITE("\\n%s %s", keel_dtype_name(launch->outputs->dtype),
              KEEL_SHOW(&launch->outputs->shape));
    WRITE("\"];\n");
}

static void write_group(const drawing *self, const keel_task *task, int64_t number) {
    bool fused = task->first_member != task->last_member;
    if (task->is_added)
        return;
    if (fused)
        WRITE("  subgraph cluster%" PRId64 " { label=\"kernel %" PRId64 "\"; style=rounded;\n",
              number, number + 1);
    for (int64_t member = task->first_member;; member = self->graph->next_member.items[member]) {
        write_task(self, member);
        if (member == task->last_member)
            break;
    }
    if (fused)
        WRITE("  }\n");
}

/* A value's `reads` is 1 here once it has its box. */
static void write_box(const drawing *self, keel_value *value, const keel_view *view) {
    if (value->reads++ > 0)
        return;
    const keel_storage *storage =
        value->kind == KEEL_VALUE_EXTERNAL ? value->source : &value->storage;
    WRITE("  value%" PRId64 " [shape=box, style=%s, label=\"", value->index,
          storage->is_parameter ? "bold" : "dashed");
    for (int64_t i = 0; i < self->graph->inputs.count; i++)
        if (self->graph->inputs.items[i] == value)
            WRITE("input %" PRId64, i);
    if (value->kind == KEEL_VALUE_EXTERNAL)
        write_escaped(self, storage->name ? storage->name : "tensor");
    WRITE("\\n%s %s\"];\n", keel_dtype_name(view->dtype), KEEL_SHOW(&storage->shape));
}

static void write_edges_to(const drawing *self, const char *kind, int64_t number,
                           const keel_view *view) {
    keel_value *value = keel_value_of(view);
    if (!value)
        return;
    if (keel_outlives_step(value)) {
        write_box(self, value, view);
        WRITE("  value%" PRId64 " -> %s%" PRId64 ";\n", value->index, kind, number);
        return;
    }
    for (int64_t writer = value->last_write; writer >= 0; writer = self->earlier_writer[writer])
        WRITE("  op%" PRId64 " -> %s%" PRId64 ";\n", writer, kind, number);
}

static void write_edges(const drawing *self) {
    keel_graph *graph = self->graph;
    keel_count_reads(graph, NULL);
    for (int64_t i = 0; i < graph->tasks.count; i++) {
        const keel_launch *launch = &graph->tasks.items[i]->launch;
        for (int operand = 0; self->shown[i] && operand < launch->input_count; operand++)
            write_edges_to(self, "op", i, &launch->inputs[operand]);
        /* From the last, since only a first output can have had an earlier writer. */
        for (int output = launch->output_count - 1; self->shown[i] && output >= 0; output--) {
            keel_value *value = keel_value_of(&launch->outputs[output]);
            self->earlier_writer[i] = value->last_write;
            value->last_write = i;
            if (keel_outlives_step(value)) {
                /* A write back to a box above must not decide the layout. */
                const char *ranks = value->reads > 0 ? "false" : "true";
                write_box(self, value, &launch->outputs[output]);
                WRITE("  op%" PRId64 " -> value%" PRId64 " [style=dashed, constraint=%s];\n", i,
                      value->index, ranks);
            }
        }
    }
    for (int64_t i = 0; i < graph->outputs.count; i++) {
        if (graph->outputs.items[i].storage)
            WRITE("  output%" PRId64 " [shape=plaintext, label=\"output %" PRId64 "\"];\n", i, i);
        write_edges_to(self, "output", i, &graph->outputs.items[i]);
    }
}

static void draw(const drawing *self, const keel_tasks *tasks) {
    WRITE(
        "strict digraph step {\n  newrank=true;\n  node [fontname=\"sans-serif\", fontsize=10];\n");
    for (int64_t i = 0; i < tasks->count; i++)
        write_group(self, tasks->items[i], i);
    write_edges(self);
    WRITE("}\n");
}

const char *keel_step_dot(keel_step *step, bool optimized) {
    keel_context *context = step ? step->object.context : NULL;
    if (!keel_usable(context) || !step->plans)
        return KEEL_FAIL(context, KEEL_ERROR_STATE,
                         "step_dot: the step has no plan; capture it with keel_step_run or "
                         "keel_step_prepare first");
    keel_plan *plan = step->plans->plan;
    size_t count = (size_t)plan->graph->tasks.count;
    drawing self = {plan->graph, &step->dot,
                    keel_allocate_zeroed(&context->memory, count, sizeof(bool)),
                    keel_allocate_zeroed(&context->memory, count, sizeof(int64_t))};
    step->dot.count = 0;
    if (self.shown && self.earlier_writer)
        draw(&self, optimized ? &plan->tasks : &plan->graph->tasks);
    keel_free(&context->memory, self.shown);
    keel_free(&context->memory, self.earlier_writer);
    return keel_usable(context) ? step->dot.items : NULL;
}
