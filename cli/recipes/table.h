/* The parts of the recipe for tables. */
#ifndef KEEL_CLI_RECIPES_TABLE_H
#define KEEL_CLI_RECIPES_TABLE_H

#include "recipes/supervised.h"

/* table_folds.c. Which rows each network trains on, and which it holds out. */
typedef struct keel_table_folds {
    int64_t networks;
    int64_t count; /* of the folds; network i holds out fold i. It is 0 with --valid */
    keel_tensor *rows, *targets, *valid_rows, *valid_targets; /* on the CPU; the last two or NULL */
    /* The rows by fold, shuffled within each; and where each fold starts among those. */
    const int64_t *order, *starts;
} keel_table_folds;

/* How many folds so many rows get. */
int64_t keel_count_table_folds(int64_t rows, int64_t networks);

/* Fills `folds` with tensors of the context's, and sets the training's loaders, which read it.
 *
 * A batch to train on is rows [batch, networks, features], each for its own network, and their
 * targets [batch, networks]. A validation batch has such rows, or with --valid 1 in place of
 * `networks`. Folds differ in size, so it has a third tensor: the places of the rows that count,
 * which alone have targets. A test batch is the data set's own. */
bool keel_deal_table(keel_training *training, keel_dataset *data, int64_t networks,
                     keel_table_folds *folds);

/* table_schedule.c. The flags that say how large the model is, and how long it may train. */
typedef struct keel_table_size {
    keel_number_list hidden;
    int64_t networks, waves;
    double frequency, seconds;
} keel_table_size;

/* Gives those, the batch, the rate and the epochs the defaults that suit the data. It reads no
 * clock. */
void keel_plan_table(keel_training *training, const keel_dataset *data, keel_table_size *size);

/* Times a few steps of a trainer that is thrown away afterwards, and sets the steps that fit into
 * `seconds`. All ranks get the same. */
void keel_fit_into_seconds(keel_training *training, keel_trainer *trial, double seconds);

#endif
