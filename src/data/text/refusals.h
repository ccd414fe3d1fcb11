/* Telling running text from JSON that holds it, of which a model would learn the braces. */
#ifndef KEEL_DATA_TEXT_REFUSALS_H
#define KEEL_DATA_TEXT_REFUSALS_H

#include "base/memory.h"

/* Raises an error if the text is JSON or JSON Lines of conversations, or of documents. */
void keel_refuse_records(keel_memory *memory, const char *path, const char *text);

#endif
