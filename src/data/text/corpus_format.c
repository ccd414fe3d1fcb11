/* Telling a corpus's layout from its first lines. */
#include "base/ascii.h"
#include "base/integer.h"
#include "base/spans.h"
#include "data/text/corpus.h"
#include "data/text/word_tokenizer.h"

#define NAMES_OF_WORDS "|word|words|token|tokens|form|text|wordform|word_form|char|character|"
#define NAMES_OF_TAGS                                                                              \
    "|tag|tags|label|labels|class|pos|upos|xpos|postag|pos_tag|pos_tags|ner|ner_tag|ner_tags|"     \
    "entity|chunk|bio|iob|"

enum {
    MOST_LINES = 400,
    MOST_TITLE_LINES = 5,
    MOST_COLUMNS = 64,
    CONLLU_COLUMNS = 10
};

/* How many of the lines studied have each trait. */
typedef struct traits {
    int64_t lines, with_tabs, numbered, like_ontonotes, slashed;
    int64_t starting_block, starting_at_one, starting_at_word_zero;
    int64_t ending_in_label, ending_in_stop, tokenized; /* the last is less those that are not */
    int64_t starting_with_label, ending_in_number, with_lemma;
    int64_t widths[MOST_COLUMNS + 1], widest; /* the last counts all that are as wide or wider */
    int64_t named_words, named_tags, header_width; /* the header's columns, from 1 */
    /* By column: a tag of the model's; and one that is no punctuation, as sentences have too. */
    int64_t tags[MOST_COLUMNS], lettered_tags[MOST_COLUMNS];
} traits;

const char *const keel_corpus_formats[] = {"columns", "CoNLL-U", "OntoNotes columns",
                                           "word/TAG sentences", "plain sentences"};

const char *keel_find_slash(keel_span token) {
    return token.length > 2 ? memrchr(token.text + 1, '/', token.length - 2) : NULL;
}

bool keel_is_token_id(keel_span cell, bool may_be_range) {
    size_t digits = 0;
    while (digits < cell.length && (unsigned)(cell.text[digits] - '0') < 10)
        digits++;
    if (digits == 0 || digits == cell.length)
        return digits > 0;
    return may_be_range && strchr("-.", cell.text[digits]) &&
           keel_is_token_id((keel_span){cell.text + digits + 1, cell.length - digits - 1}, false);
}

bool keel_is_range_line(const keel_corpus *corpus, int64_t line) {
    keel_span rest = keel_span_of(keel_corpus_line(corpus, line)), first;
    return corpus->is_indexed && corpus->settings.word_column > 1 &&
           keel_next_word(&rest, &first) && keel_is_token_id(first, true) &&
           !keel_is_token_id(first, false);
}

static bool is_tag(const keel_corpus *corpus, keel_span cell) {
    return !corpus->settings.known_tags ||
           keel_vocabulary_find(corpus->settings.known_tags, cell) >= 0;
}

static bool has_any(keel_span cell, char first, char last) {
    for (size_t i = 0; i < cell.length; i++)
        if (cell.text[i] >= first && cell.text[i] <= last)
            return true;
    return false;
}

/* Whether it looks like NNP, O or B-person, or is the _ of an empty cell. */
static bool is_label(keel_span cell) {
    return keel_span_equal(cell, keel_span_of("_")) ||
           (cell.length > 2 && strchr("BI", *cell.text) && cell.text[1] == '-') ||
           (has_any(cell, 'A', 'Z') && !has_any(cell, 'a', 'z'));
}

bool keel_is_comment(keel_corpus *corpus, int64_t line, bool starts_sentence) {
    keel_span rest = keel_span_of(keel_corpus_line(corpus, line)), first, cell;
    if (!keel_next_word(&rest, &first) || *first.text != '#')
        return false;
    if (corpus->format != KEEL_CORPUS_COLUMNS ||
        (corpus->is_indexed && corpus->settings.word_column > 1))
        return true;
    bool is_hashtag = strspn(first.text, "#") < first.length;
    if (keel_split_line(corpus, line, corpus->has_tabs) == corpus->width &&
        (corpus->has_tabs || corpus->width == 1 || is_hashtag || !starts_sentence))
        return false;
    if (keel_split_line(corpus, line, false) == 1)
        return starts_sentence && !is_hashtag;
    while (keel_next_word(&rest, &cell))
        if (!is_label(cell) && !keel_span_equal(cell, first) &&
            keel_vocabulary_find(&corpus->later_cells, cell) < 0)
            return true;
    return false;
}

static void study_cells(keel_corpus *corpus, traits *found) {
    int64_t slashed = 0;
    for (int64_t i = 0; i < corpus->cells.count; i++) {
        keel_span cell = corpus->cells.items[i];
        const char *slash = keel_find_slash(cell);
        slashed +=
            slash &&
            is_tag(corpus, (keel_span){slash + 1, (size_t)(cell.text + cell.length - slash - 1)});
        keel_span first = corpus->cells.items[0];
        size_t stem = first.length < cell.length ? first.length : cell.length;
        found->with_lemma +=
            i == 1 && (stem > 2 || first.length == cell.length) &&
            keel_strncasecmp(first.text, cell.text, stem > 4 ? stem - 1 : stem) == 0;
        if (i > 0 && i < MOST_COLUMNS)
            keel_vocabulary_add(corpus->memory, &corpus->later_cells, cell);
        if (i < MOST_COLUMNS && is_tag(corpus, cell)) {
            found->tags[i]++;
            found->lettered_tags[i] +=
                has_any(cell, 'A', 'Z') || has_any(cell, 'a', 'z') || has_any(cell, '0', '9');
        }
    }
    found->slashed += 2 * slashed > corpus->cells.count;
}

static void study(keel_corpus *corpus, int64_t line, bool starts_block, traits *found) {
    bool has_tab = keel_split_line(corpus, line, true) > 1;
    int64_t count = keel_split_line(corpus, line, has_tab);
    if (count == 0)
        return;
    const keel_span *cells = corpus->cells.items, last = cells[count - 1];
    bool like_ontonotes = count >= 5 && !keel_is_token_id(cells[0], true) &&
                          keel_is_token_id(cells[1], false) && keel_is_token_id(cells[2], false);
    study_cells(corpus, found);
    found->lines++;
    found->with_tabs += has_tab;
    found->numbered += count > 1 && keel_is_token_id(cells[0], true);
    found->like_ontonotes += like_ontonotes;
    found->starting_block += starts_block;
    found->starting_at_one +=
        starts_block && strchr("01", *cells[0].text) && strspn(cells[0].text, "0123456789") == 1;
    found->starting_at_word_zero += starts_block && like_ontonotes && *cells[2].text == '0';
    found->ending_in_stop += strchr(".?!", last.text[last.length - 1]) != NULL;
    found->ending_in_label += is_label(last);
    found->starting_with_label += is_label(cells[0]);
    found->ending_in_number += keel_is_token_id(last, false);
    found->widest = keel_larger(found->widest, count);
    found->tokenized += keel_looks_tokenized(keel_span_of(keel_corpus_line(corpus, line)));
    found->widths[keel_smaller(count, MOST_COLUMNS)]++;
}

/* With only spaces to go by, a text to tag may be columns, or sentences that are equally long. */
static bool looks_like_columns(const keel_corpus *corpus, const traits *found) {
    int64_t most = found->lines / 2 + 1;
    if (found->lines < 2)
        return false;
    if (found->like_ontonotes >= most && found->starting_at_word_zero > 0)
        return true;
    if (10 * found->widths[corpus->width] < 9 * found->lines)
        return false;
    for (int64_t i = corpus->settings.trained_column > 1 ? 0 : 1; i < corpus->width; i++)
        if (found->tags[i] >= most && found->lettered_tags[i] > 0)
            return true;
    bool has_blocks = found->starting_block > 1 && found->lines > found->starting_block;
    bool has_labels = found->ending_in_label >= most;
    /* Sentences come in paragraphs too, so blocks need a column that no sentences would have. */
    if (!keel_reads_as_format_1(corpus)) {
        has_labels &= found->starting_with_label < found->ending_in_label;
        has_blocks &=
            found->with_lemma >= most || found->ending_in_number >= most ||
            (found->numbered == found->lines && found->starting_at_one == found->starting_block);
    }
    return corpus->width == 1 || (found->ending_in_stop < most && (has_blocks || has_labels));
}

static keel_corpus_format choose_format(const keel_corpus *corpus, const traits *found) {
    const keel_corpus_settings *settings = &corpus->settings;
    int64_t most = found->lines / 2 + 1;
    bool is_told = settings->word_column || settings->tag_column,
         may_be_columns = is_told || !settings->known_tags || corpus->has_tabs ||
                          found->header_width == corpus->width || looks_like_columns(corpus, found);
    if (may_be_columns && found->like_ontonotes >= most)
        return KEEL_CORPUS_ONTONOTES;
    if (may_be_columns && found->numbered >= most && corpus->width == CONLLU_COLUMNS)
        return KEEL_CORPUS_CONLLU;
    if (!is_told && found->slashed >= most)
        return KEEL_CORPUS_SLASHES;
    return may_be_columns ? KEEL_CORPUS_COLUMNS : KEEL_CORPUS_PLAIN;
}

static void choose_columns(keel_corpus *corpus, const traits *found) {
    keel_corpus_settings *settings = &corpus->settings;
    int64_t trained = settings->trained_column;
    bool has_trained =
        trained > 0 && trained <= corpus->width && corpus->format == settings->trained_format &&
        (trained > MOST_COLUMNS || 2 * found->lettered_tags[trained - 1] <= found->lines);
    if (!settings->tag_column && corpus->format == settings->trained_format &&
        settings->trained_tag_column <= corpus->width)
        settings->tag_column = settings->trained_tag_column;
    if (found->header_width == corpus->width && !settings->word_column) {
        settings->word_column = found->named_words;
        if (!settings->tag_column && corpus->format == KEEL_CORPUS_COLUMNS)
            settings->tag_column = found->named_tags;
    }
    if (!settings->word_column)
        settings->word_column = has_trained                               ? trained
                                : corpus->format == KEEL_CORPUS_ONTONOTES ? 4
                                : corpus->is_indexed                      ? 2
                                                                          : 1;
    if (!settings->tag_column)
        settings->tag_column = corpus->format == KEEL_CORPUS_ONTONOTES ? 5
                               : corpus->format == KEEL_CORPUS_CONLLU
                                   ? 4
                                   : keel_larger(corpus->width, 2);
}

static void look_for_header(keel_corpus *corpus, int64_t line, traits *found) {
    bool has_tabs = keel_split_line(corpus, line, true) > 1;
    int64_t count = keel_split_line(corpus, line, has_tabs), words = 0, tags = 0, others = 0;
    for (int64_t i = 0; i < count; i++) {
        keel_span cell = corpus->cells.items[i];
        if (keel_is_token_id(cell, true))
            return;
        words = !words && keel_span_among(cell, NAMES_OF_WORDS) ? i + 1 : words;
        tags = keel_span_among(cell, NAMES_OF_TAGS) ? i + 1 : tags;
        others += !keel_span_among(cell, NAMES_OF_WORDS NAMES_OF_TAGS "id|lemma|");
    }
    bool may_be_sentence = corpus->settings.known_tags && !has_tabs && others > 0;
    bool follows_token = found->widths[keel_smaller(count, MOST_COLUMNS)] > 0;
    if (!words || !tags || may_be_sentence || follows_token || keel_reads_as_format_1(corpus))
        return;
    corpus->header = keel_corpus_line(corpus, line);
    found->header_width = count;
    found->named_words = words;
    found->named_tags = words == count ? tags : count;
}

/* A title has other columns than the tokens, and ends at an empty line or the header. */
static int64_t count_title_lines(keel_corpus *corpus) {
    int64_t count = 0, others = 0;
    for (int64_t line = 0; line < corpus->line_starts.count && others <= MOST_TITLE_LINES; line++) {
        int64_t width = keel_split_line(corpus, line, corpus->has_tabs);
        if (others > 0 && (width == 0 || keel_is_header_line(corpus, line)))
            count = line;
        if (width == corpus->width)
            return count;
        others += width > 0 && !strchr("#-", *corpus->cells.items->text);
    }
    return 0;
}

void keel_find_corpus_format(keel_corpus *corpus) {
    traits found = {.header_width = -1};
    bool starts_block = true;
    for (int64_t line = 0; line < corpus->line_starts.count && found.lines < MOST_LINES; line++) {
        if (keel_split_line(corpus, line, false) == 0) {
            starts_block = true;
        } else if (*corpus->cells.items->text != '#' &&
                   strncmp(corpus->cells.items->text, "-DOCSTART-", 10) != 0) {
            if (found.lines <= MOST_TITLE_LINES && !corpus->header)
                look_for_header(corpus, line, &found);
            if (!keel_is_header_line(corpus, line))
                study(corpus, line, starts_block, &found);
            starts_block = keel_is_header_line(corpus, line);
        }
    }
    for (int64_t width = 1; width <= MOST_COLUMNS; width++)
        corpus->width = found.widths[width] > found.widths[corpus->width] ? width : corpus->width;
    corpus->has_tabs = 2 * found.with_tabs > found.lines;
    corpus->is_tokenized = found.tokenized > 0;
    corpus->format = corpus->settings.is_plain ? KEEL_CORPUS_PLAIN : choose_format(corpus, &found);
    corpus->is_indexed =
        corpus->format == KEEL_CORPUS_CONLLU ||
        (10 * found.numbered >= 9 * found.lines && found.starting_at_one > 0 && corpus->width > 2);
    /* In word/TAG sentences, lines of one word may be the commonest and still be sentences. */
    if (corpus->format == KEEL_CORPUS_SLASHES && found.widths[1] < found.lines)
        corpus->width = 0;
    if (corpus->width == MOST_COLUMNS)
        corpus->width = found.widest;
    if (corpus->format <= KEEL_CORPUS_CONLLU && !corpus->settings.known_tags &&
        !keel_reads_as_format_1(corpus))
        corpus->title_lines = count_title_lines(corpus);
    choose_columns(corpus, &found);
}
