/* libkeel-data: tagging words with a run of `keel train tagger` or a Hugging Face tagger, and
 * scoring spans of tags. */
#ifndef KEEL_TAGGER_H
#define KEEL_TAGGER_H

#include <keel/predict.h>
#include <keel/train.h>

KEEL_BEGIN_DECLARATIONS

typedef struct keel_tagger keel_tagger;

/* It keeps the predictor alive. One that gives no tags is a KEEL_ERROR_STATE. */
KEEL_API keel_tagger *keel_tagger_new(keel_predictor *predictor);

/* Frees a tagger before its context would. */
KEEL_API void keel_tagger_free(keel_tagger *tagger);

/* Tags one sentence of words in UTF-8. */
KEEL_API const keel_tagging *keel_tag_words(keel_tagger *tagger, int64_t count,
                                            const char *const *words);

typedef struct keel_tagging_options {
    uint32_t size, marker; /* set by the init function */
    const char *encoding;  /* such as "gbk"; NULL to detect it */
    int64_t word_column;   /* from 1; 0, the default, for the run's or the format's own */
    int64_t plain;         /* nonzero for a sentence on each line, whatever the file looks like */
    int64_t probabilities; /* nonzero, the default, to work them out */
    int64_t all_probabilities; /* nonzero for those of every tag too; default 0 */
} keel_tagging_options;

KEEL_API void keel_tagging_options_init(keel_tagging_options *options, size_t size);

/* Tags a file as `keel predict` does. It may have any layout that training takes, with tags or
 * without; or a plain sentence on each line, which is cut into words as corpora are. Of a folder,
 * it takes the file for testing. A note says how it was read. */
KEEL_API const keel_tagging *keel_tag_file(keel_tagger *tagger, const char *path,
                                           const keel_tagging_options *options);

/* What was last tagged, a line at a time and without line ends: a file of columns as it came, with
 * the tag as a new last column; or else a word and its tag on each line, and an empty line after
 * each sentence. A line lasts until the next call. NULL at the end, and on an error. */
KEEL_API const char *keel_next_tagged_line(keel_tagger *tagger);

/* Scores spans by the rules of conlleval, in the BIO, BIOES, BILOU and BMES schemes. */
typedef struct keel_span_metrics keel_span_metrics;

/* Adds the metrics "f1", "precision" and "recall" to the trainer, if these tags mark spans. A stray
 * tag among them is outside any span. The result lasts as long as the context. */
KEEL_API keel_span_metrics *keel_span_metrics_new(keel_trainer *trainer, int64_t count,
                                                  const char *const *tags);

/* For the loss function, when it evaluates. Both sets of tags are i64 [batch, time], as a data set
 * of sentences has them, and `words` is the count that it gives keel_report_count. It does nothing
 * if the tags mark no spans. */
KEEL_API void keel_report_spans(keel_trainer *trainer, const keel_span_metrics *metrics,
                                keel_tensor *predicted, keel_tensor *targets, keel_tensor *words);

/* For a function of keel_derive_metric: the F1 of that evaluation; or NaN if it had no spans
 * reported. */
KEEL_API double keel_span_f1(const keel_trainer *trainer);

KEEL_END_DECLARATIONS

#endif
