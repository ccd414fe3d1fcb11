/* Where a page of HTML may be written. */
#ifndef KEEL_CLI_PAGE_DESTINATION_H
#define KEEL_CLI_PAGE_DESTINATION_H

#include <keel/types.h>

/* The message of the usage error, for the page's path. */
#define KEEL_NO_PAGE "--html would replace %s, which is no page to write"

/* Whether two paths lead to one file or folder. A pipe never holds the same data twice. */
bool keel_is_same_file(const char *first, const char *second);

/* Whether `file` is one of the inputs under any name, or has content and not the name of a page. */
bool keel_page_would_replace(const char *file, const char *const *inputs, int64_t input_count);

/* Whether it is a file in a subfolder of `folder`, where a row of data may have any name. */
bool keel_lies_in_subfolder(const char *file, const char *folder);

/* Tries the place, so that long work is not lost to a mistyped folder. It leaves no file. */
bool keel_try_page_destination(keel_context *context, const char *file);

#endif
