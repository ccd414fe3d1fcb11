/* The flags of every command and recipe that reads text, or a table. */
#ifndef KEEL_CLI_ENCODING_FLAG_H
#define KEEL_CLI_ENCODING_FLAG_H

#include <keel/app.h>

/* A row of a table of flags, for the `const char *` at that offset. */
#define KEEL_ENCODING_FLAG(offset)                                                                 \
    { "--encoding", "NAME", KEEL_FLAG_TEXT, offset, "of the text, such as gbk; default: detected" }

/* The same. */
#define KEEL_SHEET_FLAG(offset)                                                                    \
    { "--sheet", "NAME|N", KEEL_FLAG_TEXT, offset, "of an xlsx workbook; default: the first" }

#endif
