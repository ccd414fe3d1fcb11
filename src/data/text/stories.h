/* Stories to score a model on. */
#ifndef KEEL_DATA_TEXT_STORIES_H
#define KEEL_DATA_TEXT_STORIES_H

#include "data/dataset.h"

typedef KEEL_ARRAY(int64_t) keel_line_list;

/* A loader of the questions and their answers, by the words that the data set describes. It adds
 * each question's line to the list. */
keel_loader *keel_load_scored_stories(keel_dataset *dataset, const char *path,
                                      keel_line_list *lines);

#endif
