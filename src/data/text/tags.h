/* What tags mean, and typos in typing them. */
#ifndef KEEL_DATA_TEXT_TAGS_H
#define KEEL_DATA_TEXT_TAGS_H

#include "data/text/corpus.h"

/* The capital that places a token in a span: B, I, M, E, L, S or U, or O for outside. Or 0. */
char keel_span_letter(const char *tag);

/* Whether the tags are those of spans, though some may be strays. */
bool keel_tags_mark_spans(const keel_vocabulary *tags);

/* Among tags of spans, gives a rare typo such as "o" or "b_PER" the usual spelling, with a note.
 * That is the one in `trained`, if it is not NULL. */
void keel_normalize_tags(keel_corpus *corpus, const keel_vocabulary *trained);

/* Sends a note on a tag that is none of a span, among those that are. */
void keel_note_on_stray_tags(const keel_corpus *corpus);

/* Whether the first token's tag is unlike all others, as that of a header would be. */
bool keel_starts_with_odd_tag(const keel_corpus *corpus);

#endif
