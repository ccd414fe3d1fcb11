/* The flags of every recipe that reads a table's target. */
#ifndef KEEL_CLI_RECIPES_TABLE_FLAGS_H
#define KEEL_CLI_RECIPES_TABLE_FLAGS_H

#include "encoding_flag.h"

#include <keel/dataset.h>

#define KEEL_TABLE_FLAG(offset, name, choices, field, help)                                        \
    { name, choices, KEEL_FLAG_CHOICE, (offset) + offsetof(keel_dataset_options, field), help }

/* Rows of a table of flags, for the keel_dataset_options at that offset. */
#define KEEL_TABLE_FLAGS(offset)                                                                   \
    KEEL_TABLE_FLAG(offset, "--task", "auto|classify|regress", task,                               \
                    "default: as the target suggests"),                                            \
        KEEL_TABLE_FLAG(offset, "--target-gaps", "auto|drop|keep", target_gaps,                    \
                        "rows whose target, such as NA, may be missing or a class"),               \
        KEEL_TABLE_FLAG(offset, "--target-spellings", "auto|merge|keep", target_spellings,         \
                        "classes that differ only as Aa and AA do"),                               \
        KEEL_TABLE_FLAG(offset, "--header", "auto|yes|no", header,                                 \
                        "whether the table has a header"),                                         \
        KEEL_TABLE_FLAG(offset, "--decimal", "auto|point|comma", decimal,                          \
                        "the table's decimal mark"),                                               \
        KEEL_SHEET_FLAG((offset) + offsetof(keel_dataset_options, sheet))

#define KEEL_COLUMN_FLAG(offset, name, value, field, help)                                         \
    { name, value, KEEL_FLAG_TEXT, (offset) + offsetof(keel_dataset_options, field), help }

/* And of a recipe whose inputs are all the other columns. */
#define KEEL_COLUMN_FLAGS(offset)                                                                  \
    KEEL_COLUMN_FLAG(offset, "--target", "COLUMN", target,                                         \
                     "a name, or a number from 1; default the last"),                              \
        KEEL_COLUMN_FLAG(offset, "--ignore", "A,B", ignore, "columns to leave out"),               \
        KEEL_COLUMN_FLAG(offset, "--numbers", "A,B", numbers, "columns to take as numbers"),       \
        KEEL_COLUMN_FLAG(offset, "--categories", "A,B", categories,                                \
                         "columns to take as categories")

#define KEEL_DATE_ORDER_FLAG(offset)                                                               \
    KEEL_TABLE_FLAG(offset, "--date-order", "auto|dmy|mdy|ymd", date_order,                        \
                    "of day, month and year, in dates such as 10/11/12")

#endif
