/* The recipes of `keel train`. Each fills in a recipe that has been through its init function. */
#ifndef KEEL_CLI_RECIPES_RECIPES_H
#define KEEL_CLI_RECIPES_RECIPES_H

#include <keel/app.h>
#include <keel/dataset.h>

#include <jansson.h>

void keel_table_recipe(keel_recipe *recipe);
void keel_mlp_recipe(keel_recipe *recipe);
void keel_cnn_recipe(keel_recipe *recipe);
void keel_image_recipe(keel_recipe *recipe);
void keel_dcgan_recipe(keel_recipe *recipe);
void keel_lstm_recipe(keel_recipe *recipe);
void keel_tagger_recipe(keel_recipe *recipe);
void keel_memnn_recipe(keel_recipe *recipe);
void keel_gpt_recipe(keel_recipe *recipe);
void keel_chat_recipe(keel_recipe *recipe);
void keel_text_recipe(keel_recipe *recipe);

/* Opens --data, --valid and --test with those options, which have been through their init function.
 */
keel_dataset *keel_open_training_data(const keel_training *training, keel_dataset_options options);

/* Sets the training's loaders, once its batch size is settled. The first gives their options. */
keel_loader_options keel_batch_options(const keel_training *training);
void keel_use_dataset(keel_training *training, keel_dataset *data);

/* Describes the run by the data's transforms and by `model`, which it takes over. The second also
 * builds from that. */
void keel_describe_model(keel_training *training, const keel_dataset *data, json_t *model);
keel_predictor *keel_build_model(keel_training *training, const keel_dataset *data, json_t *model);

/* For an encoder: the data's classes, or its one value. */
keel_head_options keel_head_for_data(const keel_dataset_info *data);

/* A JSON array of the numbers. */
json_t *keel_json_list(const keel_number_list *list);

/* AdamW at the training's learning rate, which falls to 0 on a cosine. It needs `train_data`. */
keel_optimizer *keel_usual_optimizer(const keel_training *training, keel_module *model);

/* Gives up to 10,000 rows smaller batches and more epochs, unless the flags say otherwise. */
enum {
    KEEL_MOST_ROWS_OF_SMALL_SET = 10000
};
void keel_suit_small_set(keel_training *training, int64_t rows);

/* keel_report_predictions for a classifier's logits. It does nothing in a training step. */
void keel_report_logits(keel_trainer *trainer, keel_tensor *logits, keel_tensor *classes);

/* Of a clock that never goes back. */
double keel_clock_seconds(void);

/* For keel_derive_metric. */
double keel_perplexity(const keel_trainer *trainer, void *user);

#endif
