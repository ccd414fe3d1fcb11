/* A text file as UTF-8, a piece at a time. It may be gzipped, and in any encoding that iconv
 * knows; one that is not UTF-8 gets a note. Byte order marks are dropped. */
#ifndef KEEL_DATA_TEXT_FILE_H
#define KEEL_DATA_TEXT_FILE_H

#include "base/text.h"
#include "data/decoding.h"

typedef struct keel_text_file keel_text_file;

/* `path` and `decoding` must outlive the file. `decoding` may be NULL. */
keel_text_file *keel_text_file_open(keel_memory *memory, const char *path, keel_decoding *decoding);
void keel_text_file_close(keel_text_file *file);

/* Appends the next piece. False at the end, or after an error. */
bool keel_text_file_read(keel_text_file *file, keel_text *text);

/* Before the first read: whether it is a zip archive, and so no text. It accepts NULL. The second
 * then gives all its bytes, for the caller to free, unless they can be read from its path. */
bool keel_text_file_is_zip(keel_text_file *file);
keel_text keel_text_file_take_archive(keel_text_file *file);

/* Goes back to the start, in the encoding that it had. A pipe cannot. */
bool keel_text_file_rewind(keel_text_file *file);

/* How much of it has been used, from 0 to 1, if the caller has so many bytes left over; or -1 for
 * a pipe. */
double keel_text_file_share(const keel_text_file *file, int64_t unused);

/* Says how much memory the caller holds for what it has read so far, or that it keeps all of the
 * text. A gzipped file that would at that rate not fit is refused early. Both accept NULL. */
void keel_text_file_note_held(keel_text_file *file, int64_t bytes);
void keel_text_file_note_all_held(keel_text_file *file);

/* Makes it drop only a mark at the very start, and keep DOS's end of text. It accepts NULL. */
void keel_text_file_keep_characters(keel_text_file *file);

/* Makes it put U+FFFD for a byte that is no character, and count those. It accepts NULL. */
void keel_text_file_replace_invalid(keel_text_file *file, int64_t *count);

#endif
