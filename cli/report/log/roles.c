#include "report/log/roles.h"

#include "base/spans.h"

#define LOSSES "|loss|losses|ppl|perplexity|nll|trl|tel|cost|mse|rmse|mae|xent|bpc|bpb|elbo|"
#define SCORES                                                                                     \
    "|acc|accuracy|f|auc|auroc|bleu|rouge|wer|cer|map|miou|iou|dice|psnr|precision|prec|recall|"   \
    "reward|top|err|objective|"
#define SETTINGS "|scale|scaler|weight|coef|coeff|factor|lambda|pct|best|type|mixed|"
#define VALIDATION "|valid|validation|validating|val|dev|eval|evaluation|test|testing|"

/* Whole names, in small letters, with _ for all that is no letter or digit. */
static const struct {
    keel_role role;
    const char *names;
} whole_names[] = {
    {KEEL_ROLE_STEP, "|step|global_step|globalstep|iteration|iter|iter_num|itr|num_updates|"},
    {KEEL_ROLE_MAYBE_STEP, "|s|it|steps|iters|iterations|update|updates|global_steps|episode|"},
    {KEEL_ROLE_BATCH, "|batch|batches|batch_idx|batch_id|minibatch|"},
    {KEEL_ROLE_EPOCH, "|epoch|ep|"},
    {KEEL_ROLE_CLOCK, "|seconds|elapsed|elapsed_time|elapsed_s|elapsed_ms|time_elapsed|wall|"
                      "wall_time|walltime|runtime|timestamp|total_time|"},
    {KEEL_ROLE_TIME, "|time|time_s|time_ms|epoch_time|"},
    {KEEL_ROLE_STEP_TIME, "|dt|dt_ms|step_ms|step_time|step_time_ms|batch_time|iter_time|ms_batch|"
                          "ms_step|ms_it|ms_iter|us_step|s_it|s_step|s_batch|s_iter|sec_step|"
                          "sec_batch|sec_iter|ms_per_step|time_per_step|iteration_ms|"},
    {KEEL_ROLE_STEP_RATE, "|it_s|it_sec|iter_s|iters_s|iters_sec|ups|step_s|steps_s|steps_sec|"
                          "steps_per_s|steps_per_sec|steps_per_second|global_step_sec|batch_s|"
                          "batches_s|batches_sec|"},
    {KEEL_ROLE_SAMPLE_RATE, "|samples_s|samples_sec|samples_per_s|samples_per_sec|"
                            "samples_per_second|examples_s|examples_sec|examples_per_second|img_s|"
                            "img_sec|imgs_s|images_s|images_sec|images_per_second|ips|"},
    {KEEL_ROLE_TOKEN_RATE, "|tok_s|tok_sec|toks_s|tokens_s|tokens_sec|tokens_per_s|tokens_per_sec|"
                           "tokens_per_second|wps|words_s|words_sec|"},
    {KEEL_ROLE_SAMPLES, "|samples|examples|num_samples|samples_seen|consumed_samples|"},
    {KEEL_ROLE_BATCH_SIZE, "|bsz|batch_size|batchsize|global_batch_size|"},
};

/* Takes the next run of letters off the front. */
static bool next_part(keel_span *rest, keel_span *part) {
    const char *at = rest->text, *end = at + rest->length;
    while (at < end && !keel_is_letter(*at))
        at++;
    const char *start = at;
    while (at < end && keel_is_letter(*at))
        at++;
    *part = keel_span_between(start, at);
    *rest = keel_span_between(at, end);
    return at > start;
}

static keel_role role_of_whole(keel_span name) {
    char plain[48];
    size_t length = 0;
    for (size_t i = 0; i < name.length && length < sizeof plain; i++) {
        if (keel_is_letter(name.text[i]) || keel_is_digit(name.text[i]) || name.text[i] & 0x80)
            plain[length++] = keel_small_letter(name.text[i]);
        else if (length > 0 && plain[length - 1] != '_')
            plain[length++] = '_';
    }
    keel_span rest = {plain, length - (length > 0 && plain[length - 1] == '_')};
    static const char *const prefixes[] = {"train_", "training_", "trainer_", "inner_"};
    for (int i = 0; i < KEEL_COUNT(prefixes); i++)
        if (keel_span_starts(rest, prefixes[i]))
            rest = keel_span_between(rest.text + strlen(prefixes[i]), rest.text + rest.length);
    for (int i = 0; i < KEEL_COUNT(whole_names); i++)
        if (keel_span_among(rest, whole_names[i].names))
            return whole_names[i].role;
    return KEEL_ROLE_NONE;
}

static bool ends_in_loss(keel_span part) {
    return part.length > 4 &&
           keel_span_among((keel_span){part.text + part.length - 4, 4}, "|loss|");
}

keel_role keel_role_of(keel_span name) {
    keel_role role = role_of_whole(name);
    if (role != KEEL_ROLE_NONE)
        return role;
    for (keel_span rest = name, part; next_part(&rest, &part);) {
        bool has_digit = rest.length > 0 && keel_is_digit(*rest.text);
        if (keel_span_among(part, SETTINGS))
            return KEEL_ROLE_NONE;
        if (keel_span_among(part, LOSSES) || ends_in_loss(part))
            role = KEEL_ROLE_LOSS;
        else if (role == KEEL_ROLE_NONE && keel_span_among(part, SCORES) &&
                 (has_digit || !keel_span_among(part, "|f|top|")))
            role = KEEL_ROLE_SCORE;
    }
    return role;
}

bool keel_names_validation(keel_span word) {
    return keel_span_among(word, VALIDATION);
}

bool keel_is_of_validation(keel_span name) {
    for (keel_span part; next_part(&name, &part);)
        if (keel_names_validation(part))
            return true;
    return false;
}

bool keel_names_data(keel_span word) {
    return keel_span_among(word, VALIDATION "train|training|train_inner|");
}

double keel_unit_in_name(keel_span name) {
    for (keel_span part; next_part(&name, &part);)
        if (keel_span_among(part, "|ms|us|"))
            return keel_small_letter(*part.text) == 'm' ? 1e-3 : 1e-6;
    return 1;
}
