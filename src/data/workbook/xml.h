/* A part of a workbook, which expat parses a piece at a time. Names come without their prefixes. */
#ifndef KEEL_DATA_WORKBOOK_XML_H
#define KEEL_DATA_WORKBOOK_XML_H

#include "data/archive.h"

#include <expat.h>

typedef struct keel_xml {
    /* The caller sets these. Either function may be NULL. */
    const keel_archive *archive;
    const char *part;
    void (*opens)(struct keel_xml *xml, const char *name, const char **attributes);
    void (*closes)(struct keel_xml *xml, const char *name);
    void *user;

    /* `opens` may set these: where the element's text is added, or that it is passed over whole. */
    keel_text *text;
    bool skips;

    uint64_t size, done; /* unpacked bytes */
    uint64_t last_event;
    int depth, skipped_depth;
    zip_file_t *member;
    XML_Parser parser;
} keel_xml;

/* Starts the part, or starts it again. It must be closed even after a failure. */
bool keel_xml_open(keel_xml *xml);
void keel_xml_close(keel_xml *xml);

/* Parses until a handler calls the second. False at the end, or after an error. */
bool keel_xml_run(keel_xml *xml);
void keel_xml_pause(keel_xml *xml);

/* All three, for a part that is read in one go. */
bool keel_xml_read(keel_xml xml);

/* Whether a word of at most 32 bytes is anywhere in the part. It is far faster than parsing. */
bool keel_xml_mentions(keel_xml xml, const char *word);

/* Its value, or "". */
const char *keel_xml_attribute(const char **attributes, const char *name);

static inline bool keel_xml_is_true(const char *value) {
    return strcmp(value, "1") == 0 || strcmp(value, "true") == 0;
}

/* For `opens`: adds the runs of a string to `text`, without their phonetic guides. */
void keel_xml_take_string(keel_xml *xml, const char *name, keel_text *text);

/* Turns escapes such as _x000D_ into their characters, from `start` on. */
void keel_unescape_string(keel_text *text, int64_t start);

#endif
