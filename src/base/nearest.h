/* "Did you mean": the candidate that takes the fewest edits to reach from a mistyped word. */
#ifndef KEEL_BASE_NEAREST_H
#define KEEL_BASE_NEAREST_H

typedef struct keel_nearest {
    const char *word, *best;
    int distance;
} keel_nearest;

/* Leading hyphens do not count, and an abbreviation is at most two edits away. */
void keel_consider(keel_nearest *nearest, const char *candidate);

#endif
