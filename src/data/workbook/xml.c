#include "data/workbook/xml.h"

#include "base/escape.h"
#include "data/messages.h"
#include "os/memory_limit.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    PIECE_BYTES = 1 << 16,
    LONGEST_TOKEN = 1 << 20, /* a tag, a comment or an element's text */
    MOST_DEPTH = 64,
    HIGHEST_RATIO = 200, /* a sheet of one repeated number packs to about a twentieth */
    LONGEST_WORD = 32,
    ESCAPE_BYTES = 7
};

static bool refuse(const keel_xml *xml, const char *cause) {
    return KEEL_BAD_DATA(xml->archive->memory, "%s: its part %.200s is damaged: %s",
                         xml->archive->path, xml->part, cause);
}

static const char *without_prefix(const char *name) {
    for (const char *at = name; *at; at++)
        if (*at == ':')
            return at + 1;
    return name;
}

const char *keel_xml_attribute(const char **attributes, const char *name) {
    for (; *attributes; attributes += 2)
        if (strcmp(without_prefix(*attributes), name) == 0 &&
            strncmp(*attributes, "xmlns:", 6) != 0)
            return attributes[1];
    return "";
}

/* After an error expat goes on to the end of its piece, and no handler hears of that. */
static void open_element(void *user, const char *name, const char **attributes) {
    keel_xml *xml = user;
    xml->last_event = xml->done;
    if (++xml->depth > MOST_DEPTH)
        refuse(xml, "it is nested deeper than the limit of 64");
    if (xml->skips || !xml->opens || !keel_sound(xml->archive->memory))
        return;
    xml->skipped_depth = xml->depth;
    xml->opens(xml, without_prefix(name), attributes);
}

static void close_element(void *user, const char *name) {
    keel_xml *xml = user;
    xml->text = NULL;
    if (xml->skips)
        xml->skips = xml->depth > xml->skipped_depth;
    else if (xml->closes && keel_sound(xml->archive->memory))
        xml->closes(xml, without_prefix(name));
    xml->depth--;
}

static void add_text(void *user, const char *text, int length) {
    keel_xml *xml = user;
    if (xml->text)
        keel_text_add(xml->archive->memory, xml->text, text, (size_t)length);
}

/* No workbook has one, and only there can entities be declared. */
static void refuse_doctype(void *user, const char *name, const char *system, const char *public,
                           int has_subset) {
    keel_xml *xml = user;
    refuse(xml, "it has a DOCTYPE");
    XML_StopParser(xml->parser, XML_FALSE);
}

void keel_xml_close(keel_xml *xml) {
    if (xml->member)
        zip_fclose(xml->member);
    XML_ParserFree(xml->parser);
    *xml = (keel_xml){xml->archive, xml->part, xml->opens, xml->closes, xml->user};
}

bool keel_xml_open(keel_xml *xml) {
    const keel_archive *archive = xml->archive;
    keel_xml_close(xml);
    zip_stat_t status;
    if (!keel_sound(archive->memory))
        return false;
    if (zip_stat(archive->zip, xml->part, ZIP_FL_NOCASE, &status) != 0)
        return KEEL_BAD_DATA(archive->memory, "%s: is damaged: it lacks its part %.200s",
                             archive->path, xml->part);
    if (status.size > KEEL_UNCHECKED_BYTES &&
        (status.comp_size > archive->size || status.size / HIGHEST_RATIO > status.comp_size))
        return KEEL_BAD_DATA(archive->memory,
                             "%s: its part %.200s unpacks to %" PRIu64
                             " bytes, more than the limit of %d times its size",
                             archive->path, xml->part, status.size, HIGHEST_RATIO);
    xml->size = status.size;
    xml->member = zip_fopen_index(archive->zip, status.index, 0);
    if (!xml->member)
        return refuse(xml, zip_strerror(archive->zip));
    xml->parser = XML_ParserCreate(NULL);
    if (!xml->parser)
        return keel_error_set(archive->memory->error, KEEL_ERROR_MEMORY, "out of memory for XML");
    XML_SetUserData(xml->parser, xml);
    XML_SetElementHandler(xml->parser, open_element, close_element);
    XML_SetCharacterDataHandler(xml->parser, add_text);
    XML_SetStartDoctypeDeclHandler(xml->parser, refuse_doctype);
    return true;
}

/* 0 at the end, where the checksum is tested, and after an error. */
static int read_piece(keel_xml *xml, char *piece) {
    zip_int64_t got = zip_fread(xml->member, piece, PIECE_BYTES);
    if (got < 0)
        return refuse(xml, zip_file_strerror(xml->member));
    xml->done += (uint64_t)got;
    return xml->done > xml->size ? refuse(xml, "it is longer than its archive says") : (int)got;
}

static bool refuse_syntax(const keel_xml *xml) {
    enum XML_Error code = XML_GetErrorCode(xml->parser);
    return code == XML_ERROR_NO_MEMORY
               ? keel_error_set(xml->archive->memory->error, KEEL_ERROR_MEMORY,
                                "out of memory for XML")
               : KEEL_BAD_DATA(xml->archive->memory,
                               "%s: its part %.200s is damaged at byte %ld: %s", xml->archive->path,
                               xml->part, (long)XML_GetCurrentByteIndex(xml->parser),
                               XML_ErrorString(code));
}

bool keel_xml_run(keel_xml *xml) {
    while (keel_sound(xml->archive->memory)) {
        XML_ParsingStatus state;
        XML_GetParsingStatus(xml->parser, &state);
        if (state.parsing == XML_FINISHED)
            return false;
        if (xml->done - xml->last_event > LONGEST_TOKEN)
            return refuse(xml, "a tag or a text is longer than the limit of 1 MiB");
        enum XML_Status status = XML_STATUS_ERROR;
        if (state.parsing == XML_SUSPENDED) {
            status = XML_ResumeParser(xml->parser);
        } else {
            char *piece = XML_GetBuffer(xml->parser, PIECE_BYTES);
            int got = piece ? read_piece(xml, piece) : 0;
            status = piece ? XML_ParseBuffer(xml->parser, got, got == 0) : status;
        }
        if (status != XML_STATUS_OK)
            return status == XML_STATUS_SUSPENDED ? keel_sound(xml->archive->memory)
                                                  : refuse_syntax(xml);
    }
    return false;
}

void keel_xml_pause(keel_xml *xml) {
    XML_StopParser(xml->parser, XML_TRUE);
}

bool keel_xml_read(keel_xml xml) {
    if (keel_xml_open(&xml))
        keel_xml_run(&xml);
    keel_xml_close(&xml);
    return keel_sound(xml.archive->memory);
}

bool keel_xml_mentions(keel_xml xml, const char *word) {
    char window[LONGEST_WORD + PIECE_BYTES] = "";
    bool is_open = keel_xml_open(&xml), is_there = false;
    for (int got; is_open && !is_there && (got = read_piece(&xml, window + LONGEST_WORD)) > 0;) {
        is_there = memmem(window, (size_t)got + LONGEST_WORD, word, strlen(word)) != NULL;
        memmove(window, window + got, LONGEST_WORD);
    }
    keel_xml_close(&xml);
    return is_there;
}

void keel_xml_take_string(keel_xml *xml, const char *name, keel_text *text) {
    if (strcmp(name, "t") == 0)
        xml->text = text;
    xml->skips = strcmp(name, "rPh") == 0;
}

/* The UTF-16 unit of an escape; or -1. */
static int32_t read_escape(const char *at, const char *end) {
    return end - at >= ESCAPE_BYTES && at[0] == '_' && at[1] == 'x' && at[6] == '_' &&
                   strspn(at + 2, "0123456789ABCDEFabcdef") == 4
               ? (int32_t)strtol(at + 2, NULL, 16)
               : -1;
}

void keel_unescape_string(keel_text *text, int64_t start) {
    if (text->count == start)
        return;
    char *out = text->items + start;
    for (const char *at = out, *end = text->items + text->count; at < end;) {
        int32_t point = read_escape(at, end);
        if (point < 0) {
            *out++ = *at++;
            continue;
        }
        int32_t low = read_escape(at += ESCAPE_BYTES, end);
        if (point >= 0xD800 && point < 0xDC00 && low >= 0xDC00 && low < 0xE000) {
            point = 0x10000 + ((point & 0x3FF) << 10 | (low & 0x3FF));
            at += ESCAPE_BYTES;
        } else if (point == 0 || (point >= 0xD800 && point < 0xE000)) {
            point = 0xFFFD;
        }
        out += keel_write_character((uint32_t)point, out);
    }
    *out = '\0';
    text->count = out - text->items;
}
