/* A traced graph: the launches of a step, in order, over values of its own. */
#ifndef KEEL_GRAPH_GRAPH_H
#define KEEL_GRAPH_GRAPH_H

#include "tensor/tensor.h"

typedef enum keel_value_kind {
    KEEL_VALUE_TEMPORARY, /* lives in the plan's arena */
    KEEL_VALUE_OUTPUT,    /* gets new storage on each run */
    KEEL_VALUE_INPUT,     /* is bound to the caller's storage on each run */
    KEEL_VALUE_EXTERNAL   /* lives longer than the step, as a weight does */
} keel_value_kind;

/* One piece of storage. The graph's views point to `storage`, which a run fills in. */
typedef struct keel_value {
    keel_storage storage;
    keel_value_kind kind;
    int64_t index;
    keel_storage *source; /* what it stands for: held if external, else set during a run */
    bool written;
    bool trained; /* a gradient is computed for it */
    bool varies;  /* its source has changed since the trace, or a view of it has moved */
    int input;    /* which one, if it is an input */

    /* Each pass sets and uses these as it needs. */
    int64_t reads, last_read, last_write;
} keel_value;

/* A launch with its operands and program in the same block. */
typedef struct keel_task {
    keel_launch launch;
    /* The traced tasks that it does the work of: a list through the graph's `next_member`. */
    int64_t first_member, last_member;
    bool is_added; /* by a pass; its member is the task that it serves */
    bool varies;   /* its numbers have changed since the trace, so no recording holds it */
} keel_task;

/* A pass may leave holes, and closes them before it ends. */
typedef KEEL_ARRAY(keel_task *) keel_tasks;

/* A leaf whose gradient the step uses. It has a gradient wherever its kinds are not 0. Between runs
 * that lies in its `kept`, unless the caller has it too, and may write to it. */
typedef struct keel_leaf_state {
    keel_tensor *leaf;
    unsigned kinds_before, kinds_after;
    keel_tensor *before;   /* held while the step is traced */
    bool is_used_in_place; /* the gradient before the step is the caller's */
    bool stays;            /* and is also the one after it */
    int64_t output;        /* which of the step's outputs is the gradient after it; or -1 */
} keel_leaf_state;

typedef KEEL_ARRAY(keel_leaf_state) keel_leaf_states;

typedef struct keel_graph {
    keel_context *context;
    uint64_t id; /* the clock when tracing began */
    KEEL_ARRAY(keel_value *) values;
    keel_tasks tasks;
    KEEL_ARRAY(int64_t) next_member;
    KEEL_ARRAY(keel_value *) inputs;  /* NULL for one that the function was given as it is */
    KEEL_ARRAY(keel_view) outputs;    /* with no storage for one left NULL */
    KEEL_ARRAY(keel_value *) lasting; /* the values that outlive the step */
    int64_t written;                  /* how many of those it changes; they come first */
    keel_leaf_states leaves;
    uint64_t random_streams;
    uintptr_t stack;     /* where it stood before the step's function was called */
    bool serves_one_run; /* the step is traced again before the next */
    bool has_aliases;    /* as keel_find_aliases said of the inputs that it was traced with */
} keel_graph;

static inline keel_value *keel_value_of(const keel_view *view) {
    return (keel_value *)view->storage;
}

static inline bool keel_outlives_step(const keel_value *value) {
    return value->kind >= KEEL_VALUE_INPUT;
}

/* Operand i of the inputs and then the outputs, which lie together in a task. */
static inline int keel_operand_count(const keel_launch *launch) {
    return launch->input_count + launch->output_count;
}

static inline keel_device *keel_task_device(const keel_task *task) {
    const keel_launch *launch = &task->launch;
    return (launch->output_count > 0 ? launch->outputs : launch->inputs)->storage->device;
}

/* Whether the task changes anything that outlives the step. */
bool keel_is_effect(const keel_task *task);

/* The value is like the storage, and holds it if it is external. */
keel_value *keel_add_value(keel_graph *graph, keel_storage *storage, keel_value_kind kind);

keel_task *keel_task_new(keel_context *context, const keel_launch *launch);
void keel_tasks_close_holes(keel_tasks *tasks);
void keel_tasks_free(keel_context *context, keel_tasks *tasks);

/* Sets every value's `reads` to its count among the tasks' inputs, and its positions to -1. */
void keel_count_reads(const keel_graph *graph, const keel_tasks *tasks);

/* Notes in the task's values that it runs at `position`. */
void keel_note_position(const keel_task *task, int64_t position);

/* Whether, with these inputs, memory that the step writes is also that of another value. The passes
 * take different values for different memory, so such a graph has to run as it was traced. */
bool keel_find_aliases(const keel_graph *graph, keel_tensor *const *inputs);

void keel_graph_free(keel_graph *graph);

#endif
