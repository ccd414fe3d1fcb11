/* Every command and recipe as one list, from which the man page and completion are written. */
#ifndef KEEL_CLI_MANUAL_TOPICS_H
#define KEEL_CLI_MANUAL_TOPICS_H

#include <keel/command.h>

typedef struct keel_topic {
    const char *word;
    const char *parent; /* "train" for a recipe, and NULL for a command */
    char summary[256];  /* one line */
    bool has_recipes;
    keel_command command; /* with only its own flags; a recipe also takes its parent's */
} keel_topic;

/* Counted from 0, with the recipes straight after their command. False past the last. */
bool keel_topic_at(int index, keel_topic *topic);

/* What a shell can offer for a flag's value or for an operand. */
typedef enum keel_offer_kind {
    KEEL_OFFER_NOTHING,
    KEEL_OFFER_FILES,
    KEEL_OFFER_WORDS,
    KEEL_OFFER_COMMAND /* and its arguments, after "--" */
} keel_offer_kind;

typedef struct keel_offer {
    keel_offer_kind kind;
    char words[256]; /* with spaces between */
} keel_offer;

keel_offer keel_offer_for_flag(const keel_flag *flag);
keel_offer keel_offer_for_operand(const keel_topic *topic);

#endif
