#include "data/text_file.h"

#include "base/escape.h"
#include "base/number.h"
#include "base/spans.h"
#include "data/archive.h"
#include "data/format_1_text.h"
#include "data/messages.h"
#include "os/lookup.h"
#include "os/reader.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <math.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define CONVERT(function)                                                                          \
    "convert it with python -c \"import pandas; pandas." function                                  \
    "('FILE').to_csv('data.csv', index=False)\""
#define END_OF_TEXT '\x1A' /* with which DOS ended a file */

enum {
    PIECE_BYTES = 1 << 17,
    SAMPLE_BYTES = 1 << 23, /* in a long table, the words that tell may be far apart */
    LONGEST_CHARACTER = 4,
    LONGEST_DECODED = 16, /* for one byte */
    LONGEST_WORD_SHOWN = 40,
    MOST_TOLD = 3 /* of a folder's files */
};

struct keel_text_file {
    keel_memory *memory;
    const char *path;
    keel_decoding *decoding;
    keel_reader *reader;
    keel_error read_error;  /* held back until all that came before it is decoded */
    keel_encoding encoding; /* UTF-8 until it is settled */
    bool is_settled, is_told, has_converter, is_all_read, ended;
    bool is_unknown; /* uchardet had no better answer than UTF-8, which the bytes are not */
    bool is_format_1, keeps_characters;
    int64_t *replaced; /* or NULL */
    iconv_t converter;
    uint64_t position; /* of `next` in the file */
    int64_t lines;     /* that have ended before it */
    keel_text raw;
    int64_t next; /* the first byte of `raw` that is not decoded */
};

static bool is_utf8(const keel_text_file *file) {
    return strcmp(file->encoding.name, KEEL_UTF_8) == 0;
}

static void settle(keel_text_file *file, keel_encoding encoding) {
    file->encoding = encoding;
    file->is_settled = true;
    if (is_utf8(file) && !file->is_format_1)
        return;
    file->converter =
        iconv_open(KEEL_UTF_8, is_utf8(file) ? KEEL_FORMAT_1_STRAY_BYTES : encoding.name);
    file->has_converter = (intptr_t)file->converter != -1;
    if (!file->has_converter)
        (void)KEEL_BAD_DATA(file->memory,
                            "%s: this system knows no encoding \"%s\"; --encoding takes the names "
                            "that iconv -l lists",
                            file->path, encoding.name);
}

keel_text_file *keel_text_file_open(keel_memory *memory, const char *path,
                                    keel_decoding *decoding) {
    keel_reader *reader = keel_reader_open(memory, path);
    keel_text_file *file = reader ? keel_allocate(memory, sizeof *file) : NULL;
    if (!file) {
        keel_reader_close(reader);
        return NULL;
    }
    const char *named = decoding ? decoding->encoding : NULL;
    *file = (keel_text_file){memory,
                             path,
                             decoding,
                             reader,
                             .encoding = {KEEL_UTF_8},
                             .is_format_1 = decoding && !named && decoding->format_version == 1};
    if (named)
        settle(file, keel_encoding_named(named));
    if (keel_sound(memory))
        return file;
    keel_text_file_close(file);
    return NULL;
}

void keel_text_file_close(keel_text_file *file) {
    if (!file)
        return;
    if (file->has_converter)
        iconv_close(file->converter);
    keel_reader_close(file->reader);
    keel_free(file->memory, file->raw.items);
    keel_free(file->memory, file);
}

void keel_text_file_keep_characters(keel_text_file *file) {
    if (file)
        file->keeps_characters = true;
}

void keel_text_file_replace_invalid(keel_text_file *file, int64_t *count) {
    if (file)
        file->replaced = count;
}

void keel_text_file_note_held(keel_text_file *file, int64_t bytes) {
    if (file && file->position > 0)
        keel_reader_set_cost(file->reader, (double)bytes / (double)file->position);
}

void keel_text_file_note_all_held(keel_text_file *file) {
    if (file)
        keel_reader_set_cost(file->reader, 1);
}

static keel_span waiting(const keel_text_file *file) {
    return (keel_span){file->raw.items + file->next, (size_t)(file->raw.count - file->next)};
}

double keel_text_file_share(const keel_text_file *file, int64_t unused) {
    double share = keel_reader_share(file->reader), decoded = (double)file->position;
    return share <= 0 ? share
                      : share * fmax(decoded - (double)unused, 0) /
                            fmax(decoded + (double)waiting(file).length, 1);
}

/* Reads until that many bytes wait, or there are no more. */
static bool read_ahead(keel_text_file *file, size_t bytes) {
    keel_text *raw = &file->raw;
    while (raw->count - file->next < (int64_t)bytes && !file->is_all_read) {
        if (!KEEL_RESERVE(file->memory, raw, raw->count - file->next + PIECE_BYTES))
            return false;
        if (file->next > 0)
            memmove(raw->items, raw->items + file->next, (size_t)(raw->count -= file->next));
        file->next = 0;
        size_t got = keel_reader_read(file->reader, raw->items + raw->count, PIECE_BYTES);
        raw->count += (int64_t)got;
        file->is_all_read = got < PIECE_BYTES;
        file->read_error = *file->memory->error;
        file->memory->error->code = KEEL_OK;
    }
    return true;
}

bool keel_text_file_is_zip(keel_text_file *file) {
    return file && file->position == 0 && keel_sound(file->memory) && read_ahead(file, 1) &&
           keel_span_starts(waiting(file), KEEL_ZIP_START);
}

keel_text keel_text_file_take_archive(keel_text_file *file) {
    keel_file_status status = keel_look_up(file->memory, file->path);
    if (status.kind == KEEL_PLAIN_FILE && keel_reader_limit(file->reader) == (uint64_t)status.size)
        return (keel_text){0};
    keel_text_file_note_all_held(file);
    if (read_ahead(file, INT64_MAX) && file->read_error.code != KEEL_OK)
        *file->memory->error = file->read_error;
    keel_text bytes = file->raw;
    file->raw = (keel_text){0};
    return bytes;
}

bool keel_text_file_rewind(keel_text_file *file) {
    keel_reader *reader = keel_reader_open(file->memory, file->path);
    if (!reader)
        return false;
    keel_reader_close(file->reader);
    file->reader = reader;
    file->is_all_read = file->ended = false;
    file->raw.count = file->next = file->lines = 0;
    file->position = 0;
    if (file->has_converter) {
        iconv_close(file->converter);
        settle(file, file->encoding);
    }
    return keel_sound(file->memory);
}

/* ASCII leaves the choice open. A few rows to predict for tell less than the training data did. */
static void choose_encoding(keel_text_file *file) {
    keel_span bytes = waiting(file);
    if (file->is_format_1) {
        settle(file, keel_format_1_encoding(bytes));
    } else if (keel_count_ascii(bytes) == bytes.length) {
        return;
    } else if (keel_looks_like_utf8(bytes) ||
               (read_ahead(file, SAMPLE_BYTES) && keel_looks_like_utf8(waiting(file)))) {
        settle(file, file->encoding);
    } else {
        keel_encoding found = keel_detect_encoding(waiting(file));
        bool is_marked = keel_is_unicode(&found) && strcmp(found.name, KEEL_UTF_8) != 0;
        settle(file, !is_marked && file->decoding && *file->decoding->of_training
                         ? keel_encoding_named(file->decoding->of_training)
                         : found);
        file->is_unknown = is_utf8(file);
    }
}

/* Returns how many of the bytes it took, which is up to the first that is no whole character. */
static size_t convert(keel_text_file *file, keel_span bytes, keel_text *text) {
    char *in = (char *)bytes.text;
    size_t left = bytes.length;
    for (bool is_full = true;
         is_full &&
         KEEL_RESERVE(file->memory, text, text->count + 2 * (int64_t)left + LONGEST_DECODED + 1);) {
        char *out = text->items + text->count;
        size_t room = (size_t)(text->capacity - text->count - 1);
        is_full = iconv(file->converter, in ? &in : NULL, &left, &out, &room) == (size_t)-1 &&
                  errno == E2BIG;
        text->count = out - text->items;
    }
    return bytes.length - left;
}

/* Stops at damage, and before the last few bytes if more are to come. */
static size_t decode(keel_text_file *file, keel_span bytes, keel_text *text) {
    for (keel_span rest = bytes;; rest.text++, rest.length--) {
        size_t taken = is_utf8(file) ? keel_count_utf8(rest) : convert(file, rest, text);
        if (is_utf8(file))
            keel_text_add(file->memory, text, rest.text, taken);
        rest = (keel_span){rest.text + taken, rest.length - taken};
        bool mends = file->replaced || (file->is_format_1 && is_utf8(file));
        if (rest.length < (file->ended ? 1 : LONGEST_CHARACTER) || !mends ||
            !keel_sound(file->memory))
            return bytes.length - rest.length;
        if (file->replaced)
            ++*file->replaced;
        if (!file->is_format_1 || convert(file, (keel_span){rest.text, 1}, text) == 0)
            keel_text_add(file->memory, text, KEEL_REPLACEMENT, 3);
    }
}

/* Files that were joined have a mark each. */
static void drop_marks(const keel_text_file *file, keel_text *text, int64_t start) {
    char *first = text->items + start, *end = text->items + text->count;
    char *kept = memchr(first, *BYTE_ORDER_MARK, (size_t)(end - first)); /* which is far faster */
    kept = kept ? memmem(kept, (size_t)(end - kept), BYTE_ORDER_MARK, 3) : NULL;
    if (!kept || (file->keeps_characters && (file->position > 0 || kept > first)))
        return;
    for (char *at = kept + 3; at < end;) {
        if (!file->keeps_characters && end - at >= 3 && memcmp(at, BYTE_ORDER_MARK, 3) == 0)
            at += 3;
        else
            *kept++ = *at++;
    }
    text->count = kept - text->items;
}

static const char *explain_binary(const keel_text_file *file) {
    static const char picture[] = "it is a picture",
                      unread[] = "it is a picture, but no PNG, JPEG or WebP; convert it to one",
                      feather[] = "it is a Feather or Arrow file; " CONVERT("read_feather"),
                      archive[] = "it is an archive; unpack it";
    static const struct {
        int64_t place;
        const char *bytes, *cause;
    } marks[] = {
        {0, "\xD0\xCF\x11\xE0",
         "it is an old Excel workbook, or one with a password; save it as xlsx or CSV, with none"},
        {0, "PK\3\4", "it is a zip archive or a workbook; unpack it, or save it as CSV"},
        {0, "PAR1", "it is a Parquet file; " CONVERT("read_parquet")},
        {0, "ARROW1", feather},
        {0, "FEA1", feather},
        {0, "\xFF\xFF\xFF\xFF", "it is an Arrow stream; export it as CSV or JSON Lines"},
        {0, "SQLite format 3",
         "it is an SQLite database; export a table with sqlite3 -csv -header"},
        {0, "%PDF-", "it is a PDF; save its text as a plain file"},
        {0, "\xFF\xD8\xFF", picture},
        {0, "\x89PNG", picture},
        {8, "WEBP", picture},
        {0, "GIF8", unread},
        {0, "BM", unread},
        {0, "II*", unread},
        {4, "ftyphei", unread},
        {4, "ftypavif", unread},
        {257, "ustar", archive},
        {0, "7z\xBC\xAF", archive},
        {0, "Rar!", archive}};
    for (int i = 0; i < KEEL_COUNT(marks) && file->position == 0; i++) {
        size_t length = strlen(marks[i].bytes);
        if (file->raw.count >= marks[i].place + (int64_t)length &&
            memcmp(file->raw.items + marks[i].place, marks[i].bytes, length) == 0)
            return marks[i].cause;
    }
    return "it holds zero bytes, so it is binary or damaged; if it is UTF-16 with no mark, give "
           "--encoding utf-16le or utf-16be";
}

static void refuse_binary(const keel_text_file *file) {
    (void)KEEL_BAD_DATA(file->memory, "%s: is not text: %s", file->path, explain_binary(file));
}

static void refuse_damage(const keel_text_file *file, keel_span bytes, size_t taken) {
    bool is_wide = keel_is_unicode(&file->encoding) && !is_utf8(file);
    if (!is_wide && memchr(bytes.text, 0, bytes.length))
        refuse_binary(file);
    if (file->is_unknown)
        (void)KEEL_BAD_DATA(file->memory,
                            "%s: line %" PRId64 " is not UTF-8, and the encoding could not be "
                            "told; name it with --encoding, as in --encoding windows-1251",
                            file->path, file->lines + 1);
    (void)KEEL_BAD_DATA(file->memory,
                        "%s: the %s text is damaged or cut off at byte %" PRIu64
                        ", in line %" PRId64
                        "; if it has another encoding, name that with --encoding",
                        file->path, file->encoding.name, file->position + taken, file->lines + 1);
}

static bool is_in_word(char byte) {
    return byte & 0x80 || (unsigned)((byte | 0x20) - 'a') < 26;
}

/* Where the first control character beyond ASCII is, which is what a wrong encoding often makes of
 * a letter; or else the first character beyond ASCII. */
static size_t find_telling_character(keel_span decoded) {
    for (const char *at = decoded.text; (at = strchr(at, '\xC2')); at++)
        if ((unsigned char)at[1] < 0xA0)
            return (size_t)(at - decoded.text);
    return keel_count_ascii(decoded);
}

/* One word shows whether the encoding is right. */
static void tell_encoding(keel_text_file *file, keel_span decoded) {
    size_t start = find_telling_character(decoded);
    if (start == decoded.length && !keel_is_unicode(&file->encoding))
        return;
    for (start = start < decoded.length ? start : 0;
         start < decoded.length && !is_in_word(decoded.text[start]);)
        start++;
    size_t end = start;
    while (start > 0 && end - start < LONGEST_WORD_SHOWN / 2 && is_in_word(decoded.text[start - 1]))
        start--;
    while (end - start < LONGEST_WORD_SHOWN && is_in_word(decoded.text[end]))
        end++;
    if (!file->decoding || !file->decoding->is_of_folder || file->decoding->told++ < MOST_TOLD)
        keel_add_note(file->memory, "%s: read as %s, as in \"%.*s\"; --encoding names another",
                      file->path, file->encoding.name,
                      (int)keel_count_utf8((keel_span){decoded.text + start, end - start}),
                      decoded.text + start);
    file->is_told = true;
    if (file->decoding && !*file->decoding->of_training && !keel_is_unicode(&file->encoding))
        keel_format(file->decoding->of_training, sizeof file->decoding->of_training, "%s",
                    file->encoding.name);
}

static void decode_piece(keel_text_file *file, keel_text *text) {
    keel_span bytes = waiting(file);
    file->ended = file->is_all_read && bytes.length <= PIECE_BYTES;
    bytes.length = bytes.length < PIECE_BYTES ? bytes.length : PIECE_BYTES;
    int64_t start = text->count;
    size_t taken = decode(file, bytes, text);
    if (file->ended && !is_utf8(file)) /* some hold a letter back, in case an accent follows */
        convert(file, (keel_span){0}, text);
    drop_marks(file, text, start);
    if (file->ended && !file->keeps_characters && text->count > start &&
        text->items[text->count - 1] == END_OF_TEXT)
        text->count--;
    text->items[text->count] = '\0';
    keel_span decoded = {text->items + start, (size_t)(text->count - start)};
    for (const char *at = decoded.text; (at = strchr(at, '\n')); at++)
        file->lines++;
    if (memchr(decoded.text, 0, decoded.length))
        refuse_binary(file);
    /* From UCS-4, iconv passes on numbers that are beyond Unicode. */
    if (bytes.length - taken >= (file->ended ? 1 : LONGEST_CHARACTER) ||
        (!is_utf8(file) && keel_count_utf8(decoded) < decoded.length))
        refuse_damage(file, bytes, taken);
    if (!file->is_told && !file->is_format_1 && !is_utf8(file) && keel_sound(file->memory))
        tell_encoding(file, decoded);
    file->position += taken;
    file->next += (int64_t)taken;
}

/* What was read before a failure is still decoded, for a caller that makes the best of it. */
bool keel_text_file_read(keel_text_file *file, keel_text *text) {
    if (!file || file->ended || !keel_sound(file->memory) ||
        !keel_text_add(file->memory, text, "", 0) || !read_ahead(file, PIECE_BYTES + 1))
        return false;
    if (!file->is_settled)
        choose_encoding(file);
    if (keel_sound(file->memory))
        decode_piece(file, text);
    if (file->ended && file->read_error.code != KEEL_OK)
        *file->memory->error = file->read_error;
    return keel_sound(file->memory);
}
