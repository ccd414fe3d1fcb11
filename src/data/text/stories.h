/* Stories and their questions, in the layout of bAbI. */
#ifndef KEEL_DATA_TEXT_STORIES_H
#define KEEL_DATA_TEXT_STORIES_H

#include "data/text/lines.h"

typedef struct keel_story_settings {
    keel_vocabulary *vocabulary;
    bool adds_words;    /* to it; otherwise a word that it lacks is left out */
    bool needs_answers; /* and the numbers of the lines */
    int64_t most_memories;
    keel_decoding *decoding;
} keel_story_settings;

/* Sets `tensors` to the questions with their stories, as the memory network takes them, and to
 * their answers, of which one that is unknown or not needed is KEEL_UNKNOWN_CLASS. */
bool keel_read_stories(keel_context *context, const char *path, const keel_story_settings *settings,
                       keel_tensor *tensors[2]);

#endif
