/* An xlsx or xlsm file: which of its sheets is to be read, and what that sheet's cells refer to. */
#ifndef KEEL_DATA_WORKBOOK_WORKBOOK_H
#define KEEL_DATA_WORKBOOK_WORKBOOK_H

#include "data/workbook/styles.h"

typedef struct keel_workbook {
    keel_archive archive;
    keel_text sheet, part; /* the name on its tab, and that in the archive */
    keel_text others;      /* the names of the first other sheets, in quotes; or empty */
    bool counts_from_1904;
    bool awaits_calculation; /* the results of its formulas may be stand-ins */
    keel_cell_styles styles;
    keel_text characters; /* of the shared strings, each with a zero after it */
    KEEL_ARRAY(int64_t) strings;
} keel_workbook;

/* Fills a zeroed struct, which must be closed even after a failure. `bytes` is as for
 * keel_archive_open. `sheet` is a name, a number from 1 among the tabs that show, or NULL. */
bool keel_workbook_open(keel_memory *memory, const char *path, keel_text bytes, const char *sheet,
                        keel_workbook *book);
void keel_workbook_close(keel_workbook *book);

#endif
