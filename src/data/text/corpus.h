/* Tagged sentences, from the common layouts of corpora. */
#ifndef KEEL_DATA_TEXT_CORPUS_H
#define KEEL_DATA_TEXT_CORPUS_H

#include "base/vocabulary.h"
#include "data/text/lines.h"

typedef enum keel_corpus_format {
    KEEL_CORPUS_COLUMNS, /* a word on each line, as in CoNLL-2003 */
    KEEL_CORPUS_CONLLU,
    KEEL_CORPUS_ONTONOTES,
    KEEL_CORPUS_SLASHES, /* word/TAG: a sentence on each line, or a word */
    KEEL_CORPUS_PLAIN    /* a sentence on each line, with no tags */
} keel_corpus_format;

typedef struct keel_corpus_settings {
    int64_t word_column, tag_column; /* from 1; or 0 for the format's own */
    /* For a text that is to be tagged, and so need have no tags: the model's tags; else NULL. */
    const keel_vocabulary *known_tags;
    bool is_plain; /* whatever it looks like */
    /* The columns that the model was told of, or 0; and the format that they count in. */
    int64_t trained_column, trained_tag_column;
    keel_corpus_format trained_format;
    keel_decoding *decoding;
} keel_corpus_settings;

typedef struct keel_token {
    int32_t word, tag; /* in the corpus's vocabularies; the tag is -1 if there is none */
    int64_t line;      /* from 0 */
} keel_token;

typedef struct keel_corpus {
    keel_memory *memory;
    const char *path;
    keel_corpus_settings settings; /* with the columns filled in */
    keel_corpus_format format;
    bool has_tabs;
    bool is_indexed;             /* the first column counts the words */
    bool is_tokenized;           /* plain sentences have spaces around their punctuation */
    int64_t width;               /* the cells of a line */
    const char *header;          /* the line that names the columns, and may repeat; or NULL */
    int64_t title_lines;         /* above all else */
    keel_vocabulary later_cells; /* those of the first lines that follow another */

    keel_text characters;
    KEEL_ARRAY(int64_t) line_starts;
    keel_vocabulary words, tags;
    KEEL_ARRAY(keel_token) tokens;
    KEEL_ARRAY(int64_t) ends; /* of the sentences, among the tokens */
    KEEL_ARRAY(keel_span) cells;
} keel_corpus;

/* Each fills the struct, which must be cleared even after a failure. The second makes one plain
 * sentence. */
bool keel_read_corpus(keel_memory *memory, const char *path, keel_corpus_settings settings,
                      keel_corpus *corpus);
void keel_corpus_of_words(keel_memory *memory, int64_t count, const char *const *words,
                          keel_corpus *corpus);
void keel_corpus_clear(keel_corpus *corpus);

static inline const char *keel_corpus_line(const keel_corpus *corpus, int64_t line) {
    return corpus->characters.items + corpus->line_starts.items[line];
}

static inline int64_t keel_sentence_start(const keel_corpus *corpus, int64_t sentence) {
    return sentence > 0 ? corpus->ends.items[sentence - 1] : 0;
}

/* A run of format 1 knows no headers, typos or limit of tags, and takes more texts for columns. */
static inline bool keel_reads_as_format_1(const keel_corpus *corpus) {
    return corpus->settings.decoding && corpus->settings.decoding->format_version == 1;
}

static inline bool keel_is_header_line(const keel_corpus *corpus, int64_t line) {
    return corpus->header && strcmp(keel_corpus_line(corpus, line), corpus->header) == 0;
}

extern const char *const keel_corpus_formats[KEEL_CORPUS_PLAIN + 1]; /* their names */

/* Whether the line is CoNLL-U's for a range or an empty node, and so no token. */
bool keel_is_range_line(const keel_corpus *corpus, int64_t line);

/* Its stages. The first cuts a line into `cells`, at tabs if `at_tabs` and else at any white space,
 * and returns their count. The second sets the format, the width and the columns. */
int64_t keel_split_line(keel_corpus *corpus, int64_t line, bool at_tabs);
void keel_find_corpus_format(keel_corpus *corpus);

/* Whether a line of columns is a comment, and not the word # or a hashtag. It overwrites `cells`.
 */
bool keel_is_comment(keel_corpus *corpus, int64_t line, bool starts_sentence);

/* Where a word/TAG has its slash, or NULL. */
const char *keel_find_slash(keel_span token);

/* Whether it is 7, or in CoNLL-U's way 1-2 or 8.1. */
bool keel_is_token_id(keel_span cell, bool may_be_range);

#endif
