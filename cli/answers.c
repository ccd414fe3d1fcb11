#include "answers.h"

#include <keel/hub.h>

#include <inttypes.h>
#include <string.h>

void keel_answer_request_init(keel_answer_request *request) {
    *request = (keel_answer_request){.weights = -1};
    keel_dataset_options_init(&request->options, sizeof request->options);
}

keel_predictor *keel_open_requested_model(keel_context *context,
                                          const keel_answer_request *request) {
    keel_encoder_options options;
    keel_encoder_options_init(&options, sizeof options);
    if (request->weights >= 0)
        options.weights = keel_chosen_weights(request->weights);
    options.max_length = request->max_length;
    options.prompt = request->prompt;
    keel_hub_options fetching;
    keel_hub_options_init(&fetching, sizeof fetching);
    fetching.wants_encoder = true;
    const char *folder = keel_fetch_model(context, request->model, &fetching);
    keel_predictor *predictor = request->weights >= 0 || request->max_length > 0 || request->prompt
                                    ? keel_open_encoder_run(context, folder, &options)
                                    : keel_open_run(context, folder);
    keel_set_default_device(context, "cpu");
    return predictor;
}

/* A run that keel_save_predictor wrote has no recipe. */
bool keel_check_predicts(keel_context *context, const char *name,
                         const keel_predictor_info *model) {
    const keel_encoder_info *encoder = keel_encoder_describe(model->encoder);
    if (encoder && encoder->head == KEEL_HEAD_NONE)
        return keel_set_errorf(
            context, KEEL_ERROR_FORMAT,
            "%s: has no head that gives classes, values or tags. Use keel embed, "
            "or give it one with keel train %s --from.",
            name, encoder->picture_rules ? "image" : "text");
    if (encoder || model->rank > 0 || strcmp(model->architecture, "memnn") == 0 ||
        strcmp(model->architecture, "tagger") == 0)
        return true;
    const keel_run_info *run = keel_read_run_info(context, name);
    return keel_set_errorf(context, KEEL_ERROR_FORMAT,
                           "%s: is a run of %s, which does not predict; use keel generate", name,
                           run && *run->recipe ? run->recipe : model->architecture);
}

keel_answers keel_open_answers(keel_predictor *predictor, const keel_answer_request *request,
                               bool embeds) {
    const keel_predictor_info *model = keel_predictor_describe(predictor);
    keel_context *context = keel_module_context(model->module);
    keel_answers self = {.predictor = predictor, .path = request->data, .embeds = embeds};
    bool takes_texts = model->encoder && !keel_encoder_describe(model->encoder)->picture_rules;
    if (request->options.paths && (takes_texts || !model->encoder))
        keel_set_errorf(context, KEEL_ERROR_ARGUMENT,
                        "%s: takes no table of pictures, so --paths does not apply",
                        request->model);
    if (takes_texts) {
        self.texts = keel_open_texts(context, request->data, keel_predictor_description(predictor),
                                     &request->options);
        return self;
    }
    if (request->options.text || request->max_length > 0)
        keel_set_errorf(context, KEEL_ERROR_ARGUMENT, "%s: takes no texts, so %s does not apply",
                        request->model, request->options.text ? "--text" : "--max-length");
    self.inputs = keel_open_inputs(predictor, request->data, &request->options);
    while (keel_inputs_name(self.inputs, self.file_count))
        self.file_count++;
    return self;
}

static keel_tensor *answer_for_texts(keel_answers *self) {
    const keel_text_rows *rows = self->text_rows = keel_texts_next(self->texts);
    return rows ? (self->embeds ? keel_embed_texts : keel_predict_texts)(
                      self->predictor, rows->count, rows->texts, rows->seconds, &self->cut)
                : NULL;
}

static keel_tensor *answer_for_inputs(const keel_answers *self) {
    keel_tensor *batch = keel_inputs_next(self->inputs);
    return batch ? (self->embeds ? keel_embed_pictures : keel_predict)(self->predictor, batch)
                 : NULL;
}

static void show_progress(const keel_answers *self, bool is_over) {
    double share = self->text_rows        ? self->text_rows->share
                   : self->file_count > 0 ? (double)self->end / (double)self->file_count
                                          : -1;
    keel_print_progress(self->texts            ? "texts"
                        : self->file_count > 0 ? "pictures"
                                               : "rows",
                        self->end, share, is_over || self->hides_progress);
}

keel_tensor *keel_next_answers(keel_answers *self) {
    if (self->end == 0)
        show_progress(self, false);
    keel_tensor *answers = self->texts ? answer_for_texts(self) : answer_for_inputs(self);
    self->first = self->end;
    self->end += answers ? keel_size(answers, 0) : 0;
    show_progress(self, !answers);
    const keel_predictor_info *model = keel_predictor_describe(self->predictor);
    keel_context *context = keel_module_context(model->module);
    if (!answers && self->cut > 0 && keel_ok(context))
        keel_note(context, "%s: %" PRId64 " of %" PRId64 " text%s cut to %" PRId64 " tokens",
                  self->path, self->cut, self->end,
                  self->end == 1   ? " was"
                  : self->cut == 1 ? "s was"
                                   : "s were",
                  keel_encoder_describe(model->encoder)->max_length);
    return answers;
}

const char *keel_file_of_answer(const keel_answers *self, int64_t row) {
    if (self->text_rows)
        return self->text_rows->names ? self->text_rows->names[row] : NULL;
    return keel_inputs_name(self->inputs, self->first + row);
}
