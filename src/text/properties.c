/* Hugging Face's tokenizers have Unicode 16, and Debian's PCRE2 has 14. So each property comes with
 * the ranges that have joined it since. peers/split holds them to those of tokenizers. */
#include "text/properties.h"

#include "base/ascii.h"

typedef struct property {
    const char *name, *newer;
} property;

static const property categories[] = {
    {"Lu", "1C89 A7CB-A7CC A7DA A7DC 10D50-10D65"},
    {"Ll", "1C8A A7CD A7DB 10D70-10D85 1DF25-1DF2A"},
    {"Lt"},
    {"Lm", "10D4E 10D6F 16D40-16D42 16D6B-16D6C 1E030-1E06D 1E4EB"},
    {"Lo", "105C0-105F3 10D4A-10D4D 10D4F 10EC2-10EC4 1123F-11240 11380-11389 1138B 1138E "
           "11390-113B5 113B7 113D1 113D3 11BC0-11BE0 11F02 11F04-11F10 11F12-11F33 1342F "
           "13441-13446 13460-143FA 16100-1611D 16D43-16D6A 18CFF 1B132 1B155 1E4D0-1E4EA "
           "1E5D0-1E5ED 1E5F0 2B739 2EBF0-2EE5D 31350-323AF "},
    {"Mn", "897 ECE 10D69-10D6D 10EFC-10EFF 11241 113BB-113C0 113CE 113D0 113D2 113E1-113E2 "
           "11F00-11F01 11F36-11F3A 11F40 11F42 11F5A 13440 13447-13455 1611E-16129 1612D-1612F "
           "1E08F 1E4EC-1E4EF 1E5EE-1E5EF "},
    {"Mc", "CF3 113B8-113BA 113C2 113C5 113C7-113CA 113CC-113CD 113CF 1171E 11F03 11F34-11F35 "
           "11F3E-11F3F 11F41 1612A-1612C "},
    {"Me"},
    {"Nd", "10D40-10D49 116D0-116E3 11BF0-11BF9 11F50-11F59 16130-16139 16D70-16D79 1CCF0-1CCF9 "
           "1E4F0-1E4F9 1E5F1-1E5FA "},
    {"Nl"},
    {"No", "1D2C0-1D2D3"},
    {"Pc"},
    {"Pd", "10D6E"},
    {"Ps"},
    {"Pe"},
    {"Pi"},
    {"Pf"},
    {"Po", "1B4E-1B4F 1B7F 113D4-113D5 113D7-113D8 11B00-11B09 11BE1 11F43-11F4F 16D6D-16D6F "
           "1E5FF "},
    {"Sm", "10D8E-10D8F"},
    {"Sc"},
    {"Sk"},
    {"So", "2427-2429 2FFC-2FFF 31E4-31E5 31EF 1CC00-1CCEF 1CD00-1CEB3 1F6DC 1F774-1F776 "
           "1F77B-1F77F 1F7D9 1F8B2-1F8BB 1F8C0-1F8C1 1FA75-1FA77 1FA87-1FA89 1FA8F 1FAAD-1FAAF "
           "1FABB-1FABF 1FAC6 1FACE-1FACF 1FADA-1FADC 1FADF 1FAE8-1FAE9 1FAF7-1FAF8 1FBCB-1FBEF "},
    {"Zs"},
    {"Zl"},
    {"Zp"},
    {"Cc"},
    {"Cf", "13439-1343F"},
    {"Co"}};

static const property scripts[] = {{"Arabic", "897 10EC2-10EC4 10EFC-10EFF"},
                                   {"Bopomofo"},
                                   {"Cyrillic", "1C89-1C8A 1E030-1E06D 1E08F"},
                                   {"Devanagari", "11B00-11B09"},
                                   {"Greek"},
                                   {"Han", "2B739 2EBF0-2EE5D 31350-323AF"},
                                   {"Hangul"},
                                   {"Hebrew"},
                                   {"Hiragana", "1B132"},
                                   {"Katakana", "1B155"},
                                   {"Khmer"},
                                   {"Lao", "ECE"},
                                   {"Latin", "A7CB-A7CD A7DA-A7DC 1DF25-1DF2A"},
                                   {"Myanmar", "116D0-116E3"},
                                   {"Thai"}};

/* \w is Alphabetic, M, Nd and Pc. The first is L, Nl, some of M, and letters in rings and boxes. */
#define ENCLOSED_LETTERS "24B6-24E9 1F130-1F149 1F150-1F169 1F170-1F189"

static void append_ranges(keel_memory *memory, keel_text *members, const char *ranges) {
    while (ranges && *ranges) {
        int digits = (int)strcspn(ranges, " -");
        keel_text_append(memory, members, "\\x{%.*s}%s", digits, ranges,
                         ranges[digits] == '-' ? "-" : "");
        ranges += digits + (ranges[digits] != '\0');
    }
}

/* One letter names all the categories that start with it. C also has the unassigned. */
static bool append_category(keel_memory *memory, keel_text *members, const char *name) {
    size_t length = strlen(name);
    bool known = false;
    for (int i = 0; length > 0 && keel_strcasecmp(name, "C") != 0 && i < KEEL_COUNT(categories);
         i++) {
        if (keel_strncasecmp(categories[i].name, name, length) != 0)
            continue;
        if (!known)
            keel_text_append(memory, members, "\\p{%.*s}", (int)length, categories[i].name);
        append_ranges(memory, members, categories[i].newer);
        known = true;
    }
    return known;
}

bool keel_append_property(keel_memory *memory, keel_text *members, const char *name) {
    static const char *const synonyms[][2] = {{"Letter", "L"},      {"Mark", "M"},  {"Number", "N"},
                                              {"Punctuation", "P"}, {"Punct", "P"}, {"Symbol", "S"},
                                              {"Separator", "Z"},   {"Digit", "Nd"}};
    static const char *const word[] = {"L", "M", "Nd", "Nl", "Pc"};
    if (keel_strcasecmp(name, "Space") == 0 || keel_strcasecmp(name, "White_Space") == 0)
        return keel_text_append(memory, members, "\\t-\\r\\x{85}\\p{Z}");
    if (keel_strcasecmp(name, "XDigit") == 0)
        return keel_text_append(memory, members, "0-9A-Fa-f");
    if (strcmp(name, "\\w") == 0) {
        for (int i = 0; i < KEEL_COUNT(word); i++)
            append_category(memory, members, word[i]);
        append_ranges(memory, members, ENCLOSED_LETTERS);
        return true;
    }
    for (int i = 0; i < KEEL_COUNT(scripts); i++) {
        if (keel_strcasecmp(scripts[i].name, name) != 0)
            continue;
        /* With no prefix, PCRE2 adds the characters that the script shares with others. */
        keel_text_append(memory, members, "\\p{sc:%s}", scripts[i].name);
        append_ranges(memory, members, scripts[i].newer);
        return true;
    }
    for (int i = 0; i < KEEL_COUNT(synonyms); i++)
        name = keel_strcasecmp(synonyms[i][0], name) == 0 ? synonyms[i][1] : name;
    return append_category(memory, members, name);
}
