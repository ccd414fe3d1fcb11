/* Telling GPUs apart in rows that have no column for it. Each poll has a row for each, in order. */
#ifndef KEEL_CLI_REPORT_GPU_POLLS_H
#define KEEL_CLI_REPORT_GPU_POLLS_H

#include "report/gpu/samples.h"

/* Sets each row's `slot` in its poll, and returns the rows of a poll; or 0 if nothing tells.
 * `told` is that count, or 0 if the rows are to show it. */
int64_t keel_find_polls(keel_gpu_row *rows, int64_t count, int64_t told);

#endif
