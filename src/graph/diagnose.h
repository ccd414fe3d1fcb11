/* After a KEEL_ERROR_DIVERGED: running the step again under inspection, and writing the report. The
 * error stands afterwards, with the report as its message, and nothing else has changed. */
#ifndef KEEL_GRAPH_DIAGNOSE_H
#define KEEL_GRAPH_DIAGNOSE_H

#include "graph/graph.h"
#include "graph/inspect.h"

/* For a replay, whose inputs are still bound. `fused` is tried if the traced tasks come out clean.
 */
void keel_diagnose_graph(keel_graph *graph, const keel_tasks *fused);

/* Clears the error's code, so that launches run again. */
keel_inspector keel_start_inspector(keel_context *context);

/* Sets the error and the context's report from the inspector's culprit. With none, `original`
 * stands. */
void keel_report_divergence(const keel_inspector *inspector, const keel_error *original);

#endif
