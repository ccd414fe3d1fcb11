/* Whether a log's "1,024" has a decimal comma or a group of thousands, and so for "1.024". */
#ifndef KEEL_CLI_REPORT_LOG_DECIMAL_MARKS_H
#define KEEL_CLI_REPORT_LOG_DECIMAL_MARKS_H

#include "report/log/history.h"

/* Gives each number that has two readings the one that the whole log points to, or that `mark`
 * names if it is not 0. Returns a series for which nothing told; or -1. */
int64_t keel_settle_decimal_marks(keel_log_history *history, char mark);

#endif
