#include "data/text/word_tokenizer.h"

#include "data/text/lines.h"

enum {
    LONGEST_CUT_WORD = 256
};

/* Each list ends with NULL. */
static const char *const openers[] = {"(", "[", "{", "\"", "“", "„", "«", "¿", "¡", NULL};
static const char *const closers[] = {")", "]", "}", "\"", "”", "“", "»", "…", ",", ";", ":", NULL};
static const char *const clitics[] = {"n't", "'s",  "'re", "'ve", "'ll", "'d", "'m", "n’t",
                                      "’s",  "’re", "’ve", "’ll", "’d",  "’m", NULL};
static const char *const abbreviations[] = {
    "Mr.",  "Mrs.",  "Ms.",  "Dr.",  "Prof.", "St.",  "Jr.",   "Sr.",  "Mt.",  "Gen.",
    "Gov.", "Sen.",  "Rep.", "Rev.", "Inc.",  "Co.",  "Corp.", "Ltd.", "Jan.", "Feb.",
    "Aug.", "Sept.", "Oct.", "Nov.", "Dec.",  "etc.", "vs.",   NULL};

/* The length of the first of the texts that the word starts or ends with, or 0. */
static size_t match(keel_span word, const char *const *texts, bool at_end) {
    for (; *texts; texts++) {
        size_t length = strlen(*texts);
        if (length <= word.length &&
            memcmp(word.text + (at_end ? word.length - length : 0), *texts, length) == 0)
            return length;
    }
    return 0;
}

/* Any character outside ASCII may be a letter. */
static bool has_letter_or_digit(keel_span word) {
    for (size_t i = 0; i < word.length; i++) {
        unsigned byte = (unsigned char)word.text[i];
        if (byte >= 0x80 || (byte | 0x20) - 'a' < 26 || byte - '0' < 10)
            return true;
    }
    return false;
}

/* It is in the list, or an initial, or like U.S. and e.g. in having a point before its last letter.
 */
static bool is_abbreviation(keel_span word) {
    const char *end = word.text + word.length;
    return match(word, abbreviations, false) == word.length ||
           (word.length == 2 && (unsigned)(*word.text - 'A') < 26) ||
           (word.length > 3 && end[-3] == '.' && (unsigned)((end[-2] | 0x20) - 'a') < 26);
}

int keel_looks_tokenized(keel_span line) {
    int verdict = 0;
    for (keel_span word; keel_next_word(&line, &word);) {
        if (word.length == 1 && strchr(".,", *word.text))
            return 1;
        verdict = strchr(".?!", word.text[word.length - 1]) && keel_find_token_boundary(word) > 0
                      ? -1
                      : 0;
    }
    return verdict;
}

size_t keel_find_token_boundary(keel_span word) {
    if (word.length > LONGEST_CUT_WORD || !has_letter_or_digit(word))
        return 0;
    size_t opener = match(word, openers, false), ending = 0;
    if (opener > 0)
        return opener < word.length ? opener : 0;
    while (ending < word.length && strchr(".?!", word.text[word.length - 1 - ending]))
        ending++;
    if (ending == 1 && word.text[word.length - 1] == '.' && is_abbreviation(word))
        return 0;
    ending = ending ? ending : match(word, closers, true);
    ending = ending ? ending : match(word, clitics, true);
    return ending ? word.length - ending : 0;
}
