#include "data/text/corpus.h"

#include "base/integer.h"
#include "data/messages.h"
#include "data/text/tags.h"
#include "data/text/word_tokenizer.h"
#include "features/cell.h"

#include <inttypes.h>

enum {
    MOST_TAGS = 4096 /* the CRF works on every pair of them */
};

void keel_corpus_clear(keel_corpus *corpus) {
    keel_memory *memory = corpus->memory;
    if (!memory)
        return;
    keel_free(memory, corpus->characters.items);
    keel_free(memory, corpus->line_starts.items);
    keel_free(memory, corpus->tokens.items);
    keel_free(memory, corpus->ends.items);
    keel_free(memory, corpus->cells.items);
    keel_vocabulary_free(memory, &corpus->words);
    keel_vocabulary_free(memory, &corpus->tags);
    keel_vocabulary_free(memory, &corpus->later_cells);
}

int64_t keel_split_line(keel_corpus *corpus, int64_t line, bool at_tabs) {
    keel_span rest = keel_span_of(keel_corpus_line(corpus, line)), cell;
    corpus->cells.count = 0;
    while (at_tabs ? rest.length > 0 : keel_next_word(&rest, &cell)) {
        if (at_tabs) {
            size_t length = strcspn(rest.text, "\t"), taken = length + (length < rest.length);
            cell = keel_trim((keel_span){rest.text, length});
            rest = (keel_span){rest.text + taken, rest.length - taken};
        }
        if (cell.length > 0 && !KEEL_PUSH(corpus->memory, &corpus->cells, cell))
            return 0;
    }
    return corpus->cells.count;
}

/* For a line that lacks cells or has too many: only the separator parts them, so that a word may be
 * or hold a no-break space, and a cell between tabs may be empty. */
static int64_t split_strictly(keel_corpus *corpus, int64_t line, bool at_tabs) {
    corpus->cells.count = 0;
    for (const char *at = keel_corpus_line(corpus, line); *at; at += *at != '\0') {
        keel_span cell = {at, strcspn(at, at_tabs ? "\t" : " \t")}, trimmed = keel_trim(cell);
        at += cell.length;
        if ((at_tabs || cell.length > 0) &&
            !KEEL_PUSH(corpus->memory, &corpus->cells,
                       at_tabs && trimmed.length > 0 ? trimmed : cell))
            return 0;
    }
    return corpus->cells.count;
}

static bool is_in_sentence(const keel_corpus *corpus) {
    return corpus->tokens.count > keel_sentence_start(corpus, corpus->ends.count);
}

static void end_sentence(keel_corpus *corpus) {
    if (is_in_sentence(corpus))
        (void)KEEL_PUSH(corpus->memory, &corpus->ends, corpus->tokens.count);
}

static void add_token(keel_corpus *corpus, int64_t line, keel_span word, keel_span tag) {
    keel_token token = {
        (int32_t)keel_vocabulary_add(corpus->memory, &corpus->words, word),
        tag.length > 0 ? (int32_t)keel_vocabulary_add(corpus->memory, &corpus->tags, tag) : -1,
        line};
    (void)KEEL_PUSH(corpus->memory, &corpus->tokens, token);
}

static void add_plain_word(keel_corpus *corpus, int64_t line, keel_span word) {
    size_t cut = keel_find_token_boundary(word);
    if (cut == 0) {
        add_token(corpus, line, word, (keel_span){0});
        return;
    }
    add_plain_word(corpus, line, (keel_span){word.text, cut});
    add_plain_word(corpus, line, (keel_span){word.text + cut, word.length - cut});
}

static void read_plain(keel_corpus *corpus, int64_t line) {
    keel_span rest = keel_span_of(keel_corpus_line(corpus, line));
    bool is_tokenized = corpus->is_tokenized || keel_looks_tokenized(rest) > 0;
    for (keel_span word; keel_next_word(&rest, &word);) {
        if (is_tokenized)
            add_token(corpus, line, word, (keel_span){0});
        else
            add_plain_word(corpus, line, word);
    }
    end_sentence(corpus);
}

static bool all_have_slashes(const keel_corpus *corpus) {
    for (int64_t i = 0; i < corpus->cells.count; i++)
        if (!keel_find_slash(corpus->cells.items[i]))
            return false;
    return true;
}

static void read_slashes(keel_corpus *corpus, int64_t line) {
    int64_t count = keel_split_line(corpus, line, false);
    if (!all_have_slashes(corpus) && !keel_reads_as_format_1(corpus))
        count = split_strictly(corpus, line, false);
    if (count > 0 && keel_span_equal(corpus->cells.items[0], keel_span_of("#")))
        return;
    for (int64_t i = 0; i < count; i++) {
        keel_span cell = corpus->cells.items[i];
        const char *slash = keel_find_slash(cell);
        if (slash)
            add_token(corpus, line, (keel_span){cell.text, (size_t)(slash - cell.text)},
                      (keel_span){slash + 1, (size_t)(cell.text + cell.length - slash - 1)});
        else if (corpus->settings.known_tags)
            add_token(corpus, line, cell, (keel_span){0});
        else
            (void)KEEL_BAD_DATA(corpus->memory,
                                "%s:%" PRId64 ": \"%.*s\" has no tag; each word must be word/TAG",
                                corpus->path, line + 1, (int)cell.length, cell.text);
    }
    if (count != 1 || corpus->width != 1)
        end_sentence(corpus);
}

static void refuse_line(const keel_corpus *corpus, int64_t line, int64_t needed) {
    (void)KEEL_BAD_DATA(
        corpus->memory,
        "%s:%" PRId64 ": the line has %" PRId64 " column%s, but needs %" PRId64
        ", with the word in column %" PRId64 " and its tag in column %" PRId64 ": %.100s",
        corpus->path, line + 1, corpus->cells.count, keel_plural(corpus->cells.count), needed,
        corpus->settings.word_column, corpus->settings.tag_column, keel_corpus_line(corpus, line));
}

/* Cuts the line again if that gives it the columns that it should have. */
static int64_t split_columns(keel_corpus *corpus, int64_t line) {
    const keel_corpus_settings *settings = &corpus->settings;
    int64_t count = keel_split_line(corpus, line, corpus->has_tabs);
    if (count == 0 || keel_reads_as_format_1(corpus))
        return count;
    if (corpus->format == KEEL_CORPUS_ONTONOTES && !corpus->has_tabs) {
        int64_t strict = split_strictly(corpus, line, false);
        return strict > count ? strict : keel_split_line(corpus, line, false);
    }
    if (count == corpus->width)
        return count;
    bool fits = split_strictly(corpus, line, corpus->has_tabs) == corpus->width;
    for (int64_t i = 1; fits && i <= corpus->width; i++)
        fits = i == settings->word_column  ? corpus->cells.items[i - 1].length > 0
               : i == settings->tag_column ? keel_trim(corpus->cells.items[i - 1]).length > 0
                                           : true;
    return fits ? corpus->width : keel_split_line(corpus, line, corpus->has_tabs);
}

static void read_token(keel_corpus *corpus, int64_t line) {
    const keel_corpus_settings *settings = &corpus->settings;
    if (keel_is_comment(corpus, line, !is_in_sentence(corpus)) || keel_is_range_line(corpus, line))
        return;
    int64_t count = split_columns(corpus, line),
            needed =
                keel_larger(settings->word_column, settings->known_tags ? 0 : settings->tag_column);
    const keel_span *cells = corpus->cells.items;
    if (count == 0 || keel_span_equal(cells[0], keel_span_of("-DOCSTART-")) ||
        keel_is_header_line(corpus, line)) {
        end_sentence(corpus);
        return;
    }
    bool is_conllu = corpus->format == KEEL_CORPUS_CONLLU,
         varies = corpus->format == KEEL_CORPUS_ONTONOTES;
    int64_t width = varies ? needed : keel_larger(needed, corpus->width);
    if (varies ? count < width : count != width) {
        refuse_line(corpus, line, width);
        return;
    }
    if (is_conllu && !keel_is_token_id(cells[0], false))
        (void)KEEL_BAD_DATA(corpus->memory, "%s:%" PRId64 ": \"%.*s\" is not a token's number",
                            corpus->path, line + 1, (int)cells[0].length, cells[0].text);
    else
        add_token(corpus, line, cells[settings->word_column - 1],
                  settings->tag_column <= count ? cells[settings->tag_column - 1] : (keel_span){0});
}

static void read_sentences(keel_corpus *corpus) {
    corpus->tokens.count = corpus->ends.count = 0;
    keel_vocabulary_free(corpus->memory, &corpus->tags);
    for (int64_t line = corpus->title_lines;
         line < corpus->line_starts.count && keel_sound(corpus->memory); line++)
        (corpus->format == KEEL_CORPUS_PLAIN     ? read_plain
         : corpus->format == KEEL_CORPUS_SLASHES ? read_slashes
                                                 : read_token)(corpus, line);
    end_sentence(corpus);
}

/* A header whose names are not known shows only once the tags are. */
static void check_tags(keel_corpus *corpus) {
    if (!corpus->header && corpus->format == KEEL_CORPUS_COLUMNS &&
        keel_starts_with_odd_tag(corpus)) {
        corpus->header = keel_corpus_line(corpus, corpus->tokens.items->line);
        read_sentences(corpus);
    }
    if (keel_vocabulary_count(&corpus->tags) > MOST_TAGS)
        (void)KEEL_BAD_DATA(corpus->memory,
                            "%s: has %" PRId64
                            " tags, and the limit is %d; --tag-column names another column",
                            corpus->path, keel_vocabulary_count(&corpus->tags), MOST_TAGS);
    if (corpus->title_lines > 0)
        keel_add_note(corpus->memory, "%s: all above line %" PRId64 " is a title", corpus->path,
                      corpus->title_lines + 1);
    if (corpus->header)
        keel_add_note(corpus->memory, "%s: the line \"%.100s\" is a header", corpus->path,
                      corpus->header);
}

/* A spreadsheet may quote every cell between tabs. A lone cell is more likely a quoted word. */
static bool is_all_quoted(const char *line) {
    for (const char *at = line;; at++) {
        size_t length = strcspn(at, "\t");
        if (length < 2 || at[0] != '"' || at[length - 1] != '"')
            return false;
        if (!at[length])
            return at > line || (line[1] == '#' && line[2] == ' ');
        at += length;
    }
}

static void drop_quotes(char *line) {
    char *out = line;
    for (const char *at = line; *at; at++) {
        const char *end = at + strcspn(at, "\t") - 1;
        for (at++; at < end; at += 1 + (at[0] == '"' && at[1] == '"' && at + 1 < end))
            *out++ = *at;
        if (end[1])
            *out++ = *++at;
    }
    *out = '\0';
}

bool keel_read_corpus(keel_memory *memory, const char *path, keel_corpus_settings settings,
                      keel_corpus *corpus) {
    *corpus = (keel_corpus){.memory = memory, .path = path, .settings = settings};
    keel_lines lines = keel_lines_open(memory, path, settings.decoding);
    keel_text_file_note_all_held(lines.file);
    while (keel_next_line(&lines) &&
           KEEL_PUSH(memory, &corpus->line_starts, corpus->characters.count) &&
           keel_text_add(memory, &corpus->characters, lines.line.text, lines.line.length))
        corpus->characters.count++;
    keel_lines_close(&lines);
    if (!keel_sound(memory))
        return false;
    for (int64_t line = 0; line < corpus->line_starts.count && !keel_reads_as_format_1(corpus);
         line++)
        if (is_all_quoted(keel_corpus_line(corpus, line)))
            drop_quotes(corpus->characters.items + corpus->line_starts.items[line]);
    keel_find_corpus_format(corpus);
    read_sentences(corpus);
    if (keel_sound(memory) && !settings.known_tags && !keel_reads_as_format_1(corpus))
        check_tags(corpus);
    keel_error_blame_file(memory->error, path);
    return keel_sound(memory) && (corpus->tokens.count > 0 || settings.known_tags ||
                                  KEEL_BAD_DATA(memory, "%s: has no sentences", path));
}

void keel_corpus_of_words(keel_memory *memory, int64_t count, const char *const *words,
                          keel_corpus *corpus) {
    *corpus = (keel_corpus){.memory = memory, .format = KEEL_CORPUS_PLAIN};
    for (int64_t i = 0; i < count; i++)
        add_token(corpus, 0, keel_span_of(words[i]), (keel_span){0});
    end_sentence(corpus);
}
