/* After a KEEL_ERROR_DIVERGED: running the step again under inspection, and writing the report. The
 * error stands afterwards, with the report as its message, and nothing else has changed. */
#ifndef KEEL_GRAPH_DIAGNOSE_H
#define KEEL_GRAPH_DIAGNOSE_H

#include "graph/graph.h"
#include "graph/inspect.h"

/* For a replay, whose inputs are still bound. `fused` is tried if the traced tasks come out clean.
 */
void keel_diagnose_graph(keel_graph *graph, const keel_tasks *fused);

/* For an eager step. The tape under `loss`, which may be NULL, shows the forward pass, and `repeat`
 * does again the work that failed. */
void keel_diagnose_tape(keel_context *context, keel_tensor *loss, void (*repeat)(void *argument),
                        void *argument);

/* Sets the error and the context's report from the inspector's culprit. With none, `original`
 * stands. */
void keel_report_divergence(const keel_inspector *inspector, const keel_error *original);

#endif
