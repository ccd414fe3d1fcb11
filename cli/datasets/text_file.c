#include "datasets/text_file.h"

#include "base/escape.h"
#include "base/reader.h"
#include "datasets/messages.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define END_OF_TEXT '\x1A' /* with which DOS ended a file */

enum {
    PIECE_BYTES = 1 << 17,
    LONGEST_CHARACTER = 4
};

struct keel_text_file {
    keel_memory *memory;
    const char *path;
    keel_reader *reader;
    const char *wide_encoding; /* or NULL, for UTF-8 and Windows-1252 */
    bool has_converter, started, ended, keeps_characters;
    iconv_t converter;
    uint64_t position; /* of the start of `raw` in the file */
    size_t waiting;    /* bytes of `raw` that are not decoded yet */
    char raw[PIECE_BYTES + LONGEST_CHARACTER + 1];
};

keel_text_file *keel_text_file_open(keel_memory *memory, const char *path,
                                    keel_decoding *decoding) {
    keel_reader *reader = keel_reader_open(memory, path);
    keel_text_file *file = reader ? keel_allocate_zeroed(memory, 1, sizeof *file) : NULL;
    if (!file) {
        keel_reader_close(reader);
        return NULL;
    }
    file->memory = memory;
    file->path = path;
    file->reader = reader;
    file->wide_encoding = decoding ? decoding->encoding : NULL;
    return file;
}

void keel_text_file_close(keel_text_file *file) {
    if (!file)
        return;
    if (file->has_converter)
        iconv_close(file->converter);
    keel_reader_close(file->reader);
    keel_free(file->memory, file);
}

void keel_text_file_keep_characters(keel_text_file *file) {
    if (file)
        file->keeps_characters = true;
}

void keel_text_file_note_held(keel_text_file *file, int64_t bytes) {
    if (file && file->position > 0)
        keel_reader_set_cost(file->reader, (double)bytes / (double)file->position);
}

void keel_text_file_note_all_held(keel_text_file *file) {
    if (file)
        keel_reader_set_cost(file->reader, 1);
}

static bool starts_with(const keel_text_file *file, const char *bytes, size_t count) {
    return file->waiting >= count && memcmp(file->raw, bytes, count) == 0;
}

/* With no mark, UTF-16 shows in the zero bytes of its digits and separators, all on one side. */
static const char *find_wide_encoding(const keel_text_file *file) {
    static const struct {
        const char *mark;
        size_t length;
        const char *encoding;
    } marks[] = {{"\xFF\xFE\0\0", 4, "UTF-32LE"},
                 {"\0\0\xFE\xFF", 4, "UTF-32BE"},
                 {"\xFF\xFE", 2, "UTF-16LE"},
                 {"\xFE\xFF", 2, "UTF-16BE"}};
    for (int i = 0; i < KEEL_COUNT(marks); i++)
        if (starts_with(file, marks[i].mark, marks[i].length))
            return marks[i].encoding;
    size_t zeros[2] = {0}, count = file->waiting < 4096 ? file->waiting : 4096;
    for (size_t i = 0; i < count; i++)
        zeros[i % 2] += file->raw[i] == 0;
    return zeros[1] > count / 8 + 8 * zeros[0]   ? "UTF-16LE"
           : zeros[0] > count / 8 + 8 * zeros[1] ? "UTF-16BE"
                                                 : NULL;
}

static bool open_converter(keel_text_file *file) {
    const char *encoding = file->wide_encoding ? file->wide_encoding : "WINDOWS-1252";
    if (!file->has_converter)
        file->converter = iconv_open("UTF-8", encoding);
    file->has_converter = (intptr_t)file->converter != -1;
    return file->has_converter ||
           KEEL_BAD_DATA(file->memory, "%s: this system cannot convert from %s; save it as UTF-8",
                         file->path, encoding);
}

/* Returns the bytes that it took. `text` has the room. */
static size_t convert(keel_text_file *file, char *bytes, size_t count, keel_text *text) {
    char *out = text->items + text->count;
    size_t left = count, room = (size_t)(text->capacity - text->count);
    if (open_converter(file))
        iconv(file->converter, &bytes, &left, &out, &room);
    text->count = out - text->items;
    return count - left;
}

static size_t decode_wide(keel_text_file *file, keel_text *text) {
    char *start = text->items + text->count;
    size_t taken = convert(file, file->raw, file->waiting, text);
    if (file->waiting - taken >= (file->ended ? 1 : LONGEST_CHARACTER))
        (void)KEEL_BAD_DATA(file->memory, "%s: the %s text is %s at byte %" PRIu64, file->path,
                            file->wide_encoding, errno == EILSEQ ? "damaged" : "cut off",
                            file->position + taken);
    for (char *mark;
         (mark = memmem(start, (size_t)(text->items + text->count - start), BYTE_ORDER_MARK, 3));) {
        if (file->keeps_characters && (file->position > 0 || mark > start))
            break;
        text->count -= 3;
        memmove(mark, mark + 3, (size_t)(text->items + text->count - mark));
        start = mark;
    }
    return taken;
}

static size_t count_ascii(const char *bytes, size_t count) {
    size_t done = 0;
    for (uint64_t word; done + sizeof word <= count; done += sizeof word) {
        memcpy(&word, bytes + done, sizeof word);
        if (word & 0x8080808080808080u)
            break;
    }
    while (done < count && (unsigned char)bytes[done] < 0x80)
        done++;
    return done;
}

/* Text in Windows-1252 is almost never well-formed UTF-8 by chance. So each character can be judged
 * alone, which also reads files that were joined from both. */
static size_t decode_narrow(keel_text_file *file, keel_text *text) {
    size_t done = 0;
    file->raw[file->waiting] = '\0';
    while (keel_sound(file->memory)) {
        size_t plain = count_ascii(file->raw + done, file->waiting - done);
        memcpy(text->items + text->count, file->raw + done, plain);
        text->count += (int64_t)plain;
        done += plain;
        if (file->waiting - done < (file->ended ? 1 : LONGEST_CHARACTER))
            break;
        size_t length = (size_t)keel_character_length(file->raw + done);
        if (length == 0 && convert(file, file->raw + done, 1, text) == 0)
            keel_text_add(file->memory, text, KEEL_REPLACEMENT, 3);
        else if (length != 3 || (file->keeps_characters && file->position + done > 0) ||
                 memcmp(file->raw + done, BYTE_ORDER_MARK, 3) != 0)
            keel_text_add(file->memory, text, file->raw + done, length);
        done += length ? length : 1;
    }
    return done;
}

static void refuse_binary(const keel_text_file *file) {
    bool is_workbook = file->position == 0 && starts_with(file, "\xD0\xCF\x11\xE0", 4);
    bool is_parquet = file->position == 0 && starts_with(file, "PAR1", 4);
    (void)KEEL_BAD_DATA(file->memory, "%s: is not text: %s", file->path,
                        is_workbook  ? "it is an Excel workbook; save it as CSV"
                        : is_parquet ? "it is a Parquet file; export it as CSV"
                                     : "it holds zero bytes, so it is binary or damaged");
}

static bool decode_piece(keel_text_file *file, size_t got, keel_text *text) {
    file->ended = got < PIECE_BYTES;
    file->waiting += got;
    if (!file->started && !file->wide_encoding)
        file->wide_encoding = find_wide_encoding(file);
    file->started = true;
    int64_t start = text->count;
    if (!KEEL_RESERVE(file->memory, text, start + 3 * (int64_t)file->waiting + 1))
        return false;
    size_t taken = file->wide_encoding ? decode_wide(file, text) : decode_narrow(file, text);
    if (memchr(text->items + start, 0, (size_t)(text->count - start)))
        refuse_binary(file);
    if (file->ended && !file->keeps_characters && text->count > start &&
        text->items[text->count - 1] == END_OF_TEXT)
        text->count--;
    text->items[text->count] = '\0';
    file->position += taken;
    file->waiting -= taken;
    memmove(file->raw, file->raw + taken, file->waiting);
    return keel_sound(file->memory);
}

/* What was read before a failure is still decoded, for a caller that makes the best of it. */
bool keel_text_file_read(keel_text_file *file, keel_text *text) {
    if (!file || file->ended || !keel_sound(file->memory))
        return false;
    size_t got = keel_reader_read(file->reader, file->raw + file->waiting, PIECE_BYTES);
    keel_error failure = *file->memory->error;
    file->memory->error->code = KEEL_OK;
    bool is_decoded = decode_piece(file, got, text);
    if (failure.code != KEEL_OK)
        *file->memory->error = failure;
    return is_decoded && failure.code == KEEL_OK;
}
