#include "data/encoding.h"

#include "base/ascii.h"
#include "base/escape.h"
#include "base/number.h"

#include <uchardet.h>

enum {
    MOST_EVIDENCE = 1 << 18, /* uchardet is slow, and has made up its mind long before */
    CHARACTERS_FOR_A_STRAY_BYTE = 8
};

/* As in browsers, a standard's name stands for the superset that Windows saves under it: iconv's
 * own Shift-JIS turns a backslash into a yen sign, and its Latin-1 a euro sign into a control. */
keel_encoding keel_encoding_named(const char *name) {
    static const char *const meanings[][2] = {{"UTF-8", KEEL_UTF_8},
                                              {"UTF8", KEEL_UTF_8},
                                              {"UTF-8-SIG", KEEL_UTF_8},
                                              {"ISO-8859-1", "WINDOWS-1252"},
                                              {"LATIN1", "WINDOWS-1252"},
                                              {"LATIN-1", "WINDOWS-1252"},
                                              {"ISO-8859-9", "WINDOWS-1254"},
                                              {"SHIFT_JIS", "CP932"},
                                              {"SHIFT-JIS", "CP932"},
                                              {"SJIS", "CP932"},
                                              {"GB2312", "GB18030"},
                                              {"EUC-KR", "CP949"},
                                              {"TIS-620", "CP874"}};
    for (int i = 0; i < KEEL_COUNT(meanings); i++)
        name = keel_strcasecmp(name, meanings[i][0]) == 0 ? meanings[i][1] : name;
    keel_encoding encoding;
    keel_format(encoding.name, sizeof encoding.name, "%s", name);
    return encoding;
}

/* Whether it has more beyond ASCII than the euros, pounds and no-break spaces that Windows writes
 * beside a number. */
static bool has_letters(keel_span line) {
    for (size_t at = keel_count_ascii(line); at < line.length; at++)
        if (line.text[at] & 0x80 && (!strchr("\x80\xA0\xA3", line.text[at]) ||
                                     (at > 0 && keel_is_letter(line.text[at - 1])) ||
                                     (at + 1 < line.length && keel_is_letter(line.text[at + 1]))))
            return true;
    return false;
}

/* In ISO 8859 the byte of Windows's euro sign is a control character, which no text has. */
static const char *with_euro(const char *name) {
    static const char *const pages[][2] = {
        {"ISO-8859-2", "WINDOWS-1250"},  {"ISO-8859-4", "WINDOWS-1257"},
        {"ISO-8859-6", "WINDOWS-1256"},  {"ISO-8859-7", "WINDOWS-1253"},
        {"ISO-8859-8", "WINDOWS-1255"},  {"ISO-8859-9", "WINDOWS-1254"},
        {"ISO-8859-13", "WINDOWS-1257"}, {"ISO-8859-16", "WINDOWS-1250"}};
    for (int i = 0; i < KEEL_COUNT(pages); i++)
        if (strcmp(name, pages[i][0]) == 0)
            return pages[i][1];
    return keel_strncasecmp(name, "ISO-8859", 8) == 0 ? "WINDOWS-1252" : name;
}

/* Other lines than those tell nothing, and a column of prices would outvote the words. */
keel_encoding keel_detect_encoding(keel_span bytes) {
    uchardet_t detector = uchardet_new();
    const char *end = bytes.text + bytes.length;
    bool has_euro = memchr(bytes.text, 0x80, bytes.length);
    size_t given = 0;
    for (; bytes.text < end && given < MOST_EVIDENCE; bytes.text += bytes.length) {
        size_t most = end - bytes.text < MOST_EVIDENCE ? (size_t)(end - bytes.text) : MOST_EVIDENCE;
        const char *stop = memchr(bytes.text, '\n', most);
        bytes.length = stop ? (size_t)(stop + 1 - bytes.text) : most;
        if (has_letters(bytes)) {
            uchardet_handle_data(detector, bytes.text, bytes.length);
            given += bytes.length;
        }
    }
    uchardet_data_end(detector);
    const char *answer = given > 0 ? uchardet_get_charset(detector) : "WINDOWS-1252";
    answer = has_euro ? with_euro(answer) : answer;
    keel_encoding encoding = keel_encoding_named(*answer ? answer : KEEL_UTF_8);
    uchardet_delete(detector);
    return encoding;
}

bool keel_is_unicode(const keel_encoding *encoding) {
    return keel_strncasecmp(encoding->name, "UTF", 3) == 0 ||
           keel_strncasecmp(encoding->name, "UCS", 3) == 0;
}

size_t keel_count_ascii(keel_span bytes) {
    size_t done = 0;
    for (uint64_t word; done + sizeof word <= bytes.length; done += sizeof word) {
        memcpy(&word, bytes.text + done, sizeof word);
        if (word & 0x8080808080808080u)
            break;
    }
    while (done < bytes.length && (unsigned char)bytes.text[done] < 0x80)
        done++;
    return done;
}

/* Of the well-formed character at `at`; or 0. */
static size_t length_at(keel_span bytes, size_t at) {
    bool is_whole = false;
    int length = keel_character_start(bytes.text + at, bytes.length - at, &is_whole);
    return is_whole ? (size_t)length : 0;
}

size_t keel_count_utf8(keel_span bytes) {
    size_t done = 0;
    for (size_t length = 1; length > 0; done += length) {
        done += keel_count_ascii((keel_span){bytes.text + done, bytes.length - done});
        length = done < bytes.length ? length_at(bytes, done) : 0;
    }
    return done;
}

bool keel_looks_like_utf8(keel_span bytes) {
    size_t characters = 0, strays = 0;
    for (size_t at = 0; at < bytes.length;) {
        size_t length = length_at(bytes, at);
        characters += length > 1;
        strays += length == 0;
        at += length > 0 ? length : 1;
    }
    return strays * CHARACTERS_FOR_A_STRAY_BYTE <= characters;
}
