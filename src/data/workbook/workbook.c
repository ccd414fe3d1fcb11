#include "data/workbook/workbook.h"

#include "base/vocabulary.h"
#include "data/messages.h"
#include "data/workbook/xml.h"
#include "features/cell.h"
#include "os/path.h"

enum {
    MOST_NAMED = 8
};

typedef struct tab {
    int64_t name, id, part; /* among the reading's words; a chart has no part, and so -1 */
    bool is_hidden;
} tab;

typedef struct reading {
    keel_memory *memory;
    keel_workbook *book;
    keel_path main; /* the part that lists the sheets */
    keel_vocabulary words;
    KEEL_ARRAY(tab) tabs;
    KEEL_ARRAY(int64_t) parts; /* of the sheets, by the word that is their id; or -1 */
    int64_t strings, styles;   /* those parts; or -1 */
} reading;

static int64_t add_word(reading *self, const char *word) {
    return keel_vocabulary_add(self->memory, &self->words, keel_span_of(word));
}

static const char *word_at(const reading *self, int64_t number) {
    return keel_vocabulary_text(&self->words, number);
}

/* A target is relative to its source's folder, unless it starts with a slash. */
static keel_path resolve(const char *source, const char *target) {
    keel_path folder = keel_folder_of(*target == '/' ? "" : source);
    for (; strncmp(target, "../", 3) == 0; target += 3)
        folder = keel_folder_of(folder.text);
    target += *target == '/' ? 1 : strncmp(target, "./", 2) == 0 ? 2 : 0;
    keel_path part;
    keel_format(part.text, sizeof part.text, "%s",
                strcmp(folder.text, ".") == 0 ? target : KEEL_PATH(folder.text, target));
    return part;
}

/* Strict OOXML has other addresses for the types, with the same endings. */
static bool has_type(const char **attributes, const char *ending) {
    return keel_has_ending(keel_xml_attribute(attributes, "Type"), ending);
}

static void find_main_part(keel_xml *xml, const char *name, const char **attributes) {
    reading *self = xml->user;
    if (has_type(attributes, "/officeDocument"))
        self->main = resolve("", keel_xml_attribute(attributes, "Target"));
}

static void list_tabs(keel_xml *xml, const char *name, const char **attributes) {
    reading *self = xml->user;
    if (strcmp(name, "sheet") == 0) {
        tab found = {.name = add_word(self, keel_xml_attribute(attributes, "name")),
                     .is_hidden = strstr(keel_xml_attribute(attributes, "state"), "idden") != NULL};
        found.id = add_word(self, keel_xml_attribute(attributes, "id"));
        (void)KEEL_PUSH(self->memory, &self->tabs, found);
    } else if (strcmp(name, "workbookPr") == 0) {
        self->book->counts_from_1904 |=
            keel_xml_is_true(keel_xml_attribute(attributes, "date1904"));
    } else if (strcmp(name, "calcPr") == 0) {
        self->book->awaits_calculation =
            keel_xml_is_true(keel_xml_attribute(attributes, "fullCalcOnLoad"));
    }
}

static void list_parts(keel_xml *xml, const char *name, const char **attributes) {
    reading *self = xml->user;
    int64_t id =
        keel_vocabulary_find(&self->words, keel_span_of(keel_xml_attribute(attributes, "Id")));
    int64_t *part = has_type(attributes, "/sharedStrings") ? &self->strings
                    : has_type(attributes, "/styles")      ? &self->styles
                    : has_type(attributes, "/worksheet") && id >= 0 && id < self->parts.count
                        ? &self->parts.items[id]
                        : NULL;
    if (part)
        *part =
            add_word(self, resolve(self->main.text, keel_xml_attribute(attributes, "Target")).text);
}

static bool refuse_archive(const reading *self) {
    const keel_archive *archive = &self->book->archive;
    return KEEL_BAD_DATA(self->memory, "%s: %s", archive->path,
                         keel_has_ending(self->main.text, ".bin")
                             ? "is a binary workbook; save it as xlsx or CSV"
                         : keel_archive_has(archive, "content.xml")
                             ? "is an OpenDocument file; save it as xlsx or CSV"
                         : keel_archive_has(archive, "Index/Document.iwa")
                             ? "is a file of Numbers; export it as xlsx or CSV"
                         : keel_archive_has(archive, self->main.text)
                             ? "is an Office document with no sheets; save its table as xlsx or CSV"
                             : "is a zip archive, but no workbook; unpack it first");
}

static bool read_tabs(reading *self) {
    const keel_archive *archive = &self->book->archive;
    if (keel_archive_has(archive, "_rels/.rels") &&
        !keel_xml_read((keel_xml){archive, "_rels/.rels", find_main_part, .user = self}))
        return false;
    if (keel_has_ending(self->main.text, ".xml") && keel_archive_has(archive, self->main.text))
        keel_xml_read((keel_xml){archive, self->main.text, list_tabs, .user = self});
    if (self->tabs.count == 0)
        return refuse_archive(self);
    while (self->parts.count < keel_vocabulary_count(&self->words) &&
           KEEL_PUSH(self->memory, &self->parts, -1))
        continue;
    keel_path list;
    keel_format(list.text, sizeof list.text, "_rels/%s.rels", keel_name_of(self->main.text));
    list = resolve(self->main.text, list.text);
    if (!keel_xml_read((keel_xml){archive, list.text, list_parts, .user = self}))
        return false;
    for (tab *each = self->tabs.items; each < self->tabs.items + self->tabs.count; each++)
        each->part = self->parts.items[each->id];
    return true;
}

static const tab *find_tab(const reading *self, const char *wanted) {
    const tab *first = self->tabs.items, *end = first + self->tabs.count;
    for (const tab *each = first; each < end; each++)
        if (wanted ? keel_same_name(word_at(self, each->name), wanted, false)
                   : !each->is_hidden && each->part >= 0)
            return each;
    int64_t number;
    for (const tab *each = wanted && keel_parse_integer(wanted, &number) && number > 0 ? first
                                                                                       : end;
         each < end; each++)
        if (!each->is_hidden && --number == 0)
            return each;
    return NULL;
}

static bool choose_sheet(reading *self, const char *wanted) {
    keel_workbook *book = self->book;
    const tab *chosen = find_tab(self, wanted);
    int named = 0;
    keel_text_add(self->memory, &book->others, "", 0);
    for (const tab *each = self->tabs.items; each < self->tabs.items + self->tabs.count; each++)
        if (each != chosen && each->part >= 0 && (!each->is_hidden || !chosen) &&
            named++ <= MOST_NAMED)
            keel_text_append(self->memory, &book->others,
                             named > MOST_NAMED ? "%s..." : "%s\"%.100s\"", named > 1 ? ", " : "",
                             word_at(self, each->name));
    if (!keel_sound(self->memory))
        return false;
    if (!chosen && wanted)
        return KEEL_BAD_DATA(self->memory, "%s: has no sheet \"%.100s\" for --sheet; it has %s",
                             book->archive.path, wanted, named ? book->others.items : "none");
    if (!chosen)
        return KEEL_BAD_DATA(self->memory, "%s: has only charts or hidden sheets%s%s",
                             book->archive.path, named ? "; --sheet may name " : "",
                             book->others.items);
    if (chosen->part < 0)
        return KEEL_BAD_DATA(self->memory, "%s: sheet \"%.100s\" is a chart, and has no cells",
                             book->archive.path, word_at(self, chosen->name));
    return keel_text_append(self->memory, &book->sheet, "%.100s", word_at(self, chosen->name)) &&
           keel_text_append(self->memory, &book->part, "%s", word_at(self, chosen->part));
}

static void open_string(keel_xml *xml, const char *name, const char **attributes) {
    keel_workbook *book = xml->user;
    if (xml->depth == 2)
        (void)KEEL_PUSH(book->archive.memory, &book->strings, book->characters.count);
    else if (xml->depth > 2)
        keel_xml_take_string(xml, name, &book->characters);
}

static void close_string(keel_xml *xml, const char *name) {
    keel_workbook *book = xml->user;
    if (xml->depth != 2)
        return;
    keel_unescape_string(&book->characters, book->strings.items[book->strings.count - 1]);
    (void)KEEL_PUSH(book->archive.memory, &book->characters, '\0');
}

/* Some programs list a part that they had no need to write. */
static bool has_part(const reading *self, int64_t part) {
    return part >= 0 && keel_archive_has(&self->book->archive, word_at(self, part));
}

bool keel_workbook_open(keel_memory *memory, const char *path, keel_text bytes, const char *sheet,
                        keel_workbook *book) {
    reading self = {memory, book, {"xl/workbook.xml"}, .strings = -1, .styles = -1};
    const keel_archive *archive = &book->archive;
    if (keel_archive_open(memory, path, bytes, &book->archive) && read_tabs(&self) &&
        choose_sheet(&self, sheet)) {
        if (has_part(&self, self.styles))
            keel_read_styles(archive, word_at(&self, self.styles), &book->styles);
        if (has_part(&self, self.strings))
            keel_xml_read(
                (keel_xml){archive, word_at(&self, self.strings), open_string, close_string, book});
    }
    keel_vocabulary_free(memory, &self.words);
    keel_free(memory, self.tabs.items);
    keel_free(memory, self.parts.items);
    return keel_sound(memory);
}

void keel_workbook_close(keel_workbook *book) {
    keel_memory *memory = book->archive.memory;
    keel_free(memory, book->sheet.items);
    keel_free(memory, book->part.items);
    keel_free(memory, book->others.items);
    keel_free(memory, book->styles.items);
    keel_free(memory, book->characters.items);
    keel_free(memory, book->strings.items);
    keel_archive_close(&book->archive);
}
