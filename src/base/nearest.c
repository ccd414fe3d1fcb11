#include "base/nearest.h"

#include "base/integer.h"

#include <stdbool.h>
#include <string.h>

enum {
    LONGEST_WORD = 64
};

/* Levenshtein's distance, with a swap of neighbours as one edit. */
static int edit_distance(const char *a, const char *b) {
    int rows = (int)strnlen(a, LONGEST_WORD), columns = (int)strnlen(b, LONGEST_WORD);
    int edits[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (int i = 0; i <= rows; i++) {
        for (int j = 0; j <= columns; j++) {
            int64_t best = i + j;
            if (i > 0 && j > 0)
                best = keel_smaller(keel_smaller(edits[i - 1][j], edits[i][j - 1]) + 1,
                                    edits[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = keel_smaller(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = (int)best;
        }
    }
    return edits[rows][columns];
}

/* Whether `inner` is `outer` with letters left out, as "lr" is of "learning-rate". */
static bool abbreviates(const char *inner, const char *outer) {
    bool same_start = *inner == *outer;
    for (; *inner && *outer; outer++)
        inner += *inner == *outer;
    return same_start && !*inner;
}

void keel_consider(keel_nearest *nearest, const char *candidate) {
    const char *typed = nearest->word + strspn(nearest->word, "-"),
               *meant = candidate + strspn(candidate, "-");
    int distance = edit_distance(typed, meant);
    if (abbreviates(typed, meant) || abbreviates(meant, typed))
        distance = (int)keel_smaller(distance, 2);
    if (!nearest->best || distance < nearest->distance) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}
