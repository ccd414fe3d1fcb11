/* A flag's text in run.json. A path is any bytes, and JSON holds only UTF-8, so other text is kept
 * as {"bytes": [...]}. */
#ifndef KEEL_APP_STORED_TEXT_H
#define KEEL_APP_STORED_TEXT_H

#include "base/json.h"

#include <keel/app.h>

/* A path that exists is made absolute. It keeps its last name, which tells the file's format, even
 * if that is a link's. */
json_t *keel_store_text(const keel_flag *flag, const char *text);

/* The text of that member, which `flags` owns; NULL if it has none. */
const char *keel_stored_text(json_t *flags, const char *name);

#endif
