/* Making a trainer, and its settings. */
#include "train/trainer.h"

#include <math.h>

#define OWNER "trainer"

static void drop_steps(keel_trainer *trainer) {
    for (int phase = 0; phase < trainer->phase_count; phase++) {
        for (int role = 0; role < KEEL_ROLES; role++) {
            keel_duty *duty = &trainer->phases[phase].duties[role];
            keel_object_release(duty->step);
            duty->step = NULL;
        }
    }
    keel_storage_release(trainer->object.context, trainer->arena);
    trainer->arena = NULL;
}

static void clear_trainer(keel_object *object) {
    keel_trainer *trainer = (keel_trainer *)object;
    drop_steps(trainer);
    for (int i = 0; i < trainer->phase_count; i++) {
        keel_object_release(trainer->phases[i].optimizer);
        keel_statistics_free(object->context, &trainer->phases[i].statistics);
    }
    for (int i = 0; i < trainer->carry_count; i++)
        keel_release(trainer->carries[i]);
    keel_release(trainer->fraction);
    keel_release(trainer->own_rows);
    keel_object_release(trainer->scorer);
    keel_object_release(trainer->model);
    keel_object_release(trainer->checkpoint);
    keel_free(&object->context->memory, trainer->metrics.items);
    keel_free(&object->context->memory, trainer->derivations.items);
}

int keel_find_figure(keel_trainer *trainer, const char *call, const char *name) {
    keel_context *context = keel_usable_trainer(trainer);
    name = context && name ? keel_intern(&context->memory, &context->names, name) : NULL;
    if (!name)
        return -1;
    int figure = KEEL_FIGURE_LOSS;
    while (figure < trainer->figure_count && trainer->figure_names[figure] != name)
        figure++;
    if (figure == KEEL_MAX_FIGURES) {
        keel_raise(context, KEEL_ERROR_ARGUMENT,
                   "%s: \"%s\" is one more than the %d metrics that a trainer keeps", call, name,
                   KEEL_MAX_FIGURES - KEEL_FIGURE_LOSS - 1);
        return -1;
    }
    trainer->figure_names[figure] = name;
    trainer->figure_count += figure == trainer->figure_count;
    return figure;
}

static bool add_phase(keel_trainer *trainer, const char *name, const char *loss_name,
                      keel_optimizer *optimizer, keel_loss_function loss, void *user) {
    if (!loss || trainer->phase_count == KEEL_MAX_PHASES)
        return KEEL_REFUSE(trainer->object.context, KEEL_ERROR_ARGUMENT,
                           "trainer: takes up to %d optimizers, each with a loss function",
                           KEEL_MAX_PHASES);
    keel_checkpoint_add_optimizer(trainer->checkpoint, name, optimizer);
    int figure = keel_find_figure(trainer, "add_optimizer", loss_name);
    if (figure < 0 || !keel_checkpoint_add_field(trainer->checkpoint, name, "tally",
                                                 &trainer->tallies[figure], KEEL_F64, 2))
        return false;
    keel_phase *phase = &trainer->phases[trainer->phase_count++];
    *phase = (keel_phase){trainer, optimizer, loss, user, figure};
    for (keel_role role = 0; role < KEEL_ROLES; role++)
        phase->duties[role] = (keel_duty){phase, role};
    keel_object_hold(optimizer);
    return true;
}

static void register_progress(keel_trainer *trainer) {
    keel_checkpoint *checkpoint = trainer->checkpoint;
    keel_progress *progress = &trainer->progress;
    keel_checkpoint_add_field(checkpoint, OWNER, "step", &progress->step, KEEL_I64, 1);
    keel_checkpoint_add_field(checkpoint, OWNER, "samples", &progress->samples, KEEL_I64, 1);
    keel_checkpoint_add_field(checkpoint, OWNER, "train_loss", &progress->train_loss, KEEL_F64, 1);
    keel_checkpoint_add_field(checkpoint, OWNER, "evaluated_at", &trainer->evaluated_at, KEEL_I64,
                              1);
}

keel_trainer *keel_trainer_new(keel_module *model, keel_optimizer *optimizer,
                               keel_loss_function loss, void *user) {
    keel_context *context = keel_usable_module(model);
    if (!context || keel_usable_optimizer(optimizer) != context || !loss)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "trainer: needs a loss function, and an optimizer of the model's context");
    keel_trainer *trainer = keel_object_new(context, sizeof *trainer, clear_trainer);
    if (!trainer)
        return NULL;
    keel_object_hold(trainer->model = model);
    trainer->checkpoint = keel_object_take(keel_checkpoint_new(context));
    trainer->parts = 1;
    trainer->rechecks = true;
    trainer->figure_count = KEEL_FIGURE_LOSS;
    trainer->progress = (keel_progress){.train_loss = NAN, .loss = NAN, .loss_scale = 1};
    keel_checkpoint_add_module(trainer->checkpoint, "model", model);
    keel_scope scope = keel_scope_begin(context);
    trainer->fraction =
        keel_hold(keel_named(keel_zeros(context, KEEL_F32, KEEL_SCALAR_SHAPE), "fraction"));
    keel_scope_end(scope);
    register_progress(trainer);
    if (add_phase(trainer, "optimizer", "loss", optimizer, loss, user))
        return trainer;
    keel_trainer_free(trainer);
    return NULL;
}

void keel_trainer_free(keel_trainer *trainer) {
    keel_object_disown(trainer);
}

/* The context, unless an error stands or a loss function is running. */
static keel_context *begin_change(const char *call, const keel_trainer *trainer) {
    keel_context *context = keel_usable_trainer(trainer);
    return context && trainer->reported
               ? KEEL_FAIL(context, KEEL_ERROR_STATE, "%s: a loss function may not call it", call)
               : context;
}

bool keel_trainer_add_optimizer(keel_trainer *trainer, const char *name, keel_optimizer *optimizer,
                                keel_loss_function loss, void *user) {
    keel_context *context = begin_change("add_optimizer", trainer);
    return context && add_phase(trainer, name,
                                keel_intern_joined(&context->memory, &context->names,
                                                   name ? name : "", '_', "loss"),
                                optimizer, loss, user);
}

bool keel_trainer_carry(keel_trainer *trainer, const char *name, keel_tensor *state) {
    keel_context *context = begin_change("trainer_carry", trainer);
    if (!context || keel_rank(state) == 0 || keel_requires_grad(state) ||
        trainer->carry_count == KEEL_MAX_CARRIES)
        return KEEL_REFUSE(
            context, KEEL_ERROR_ARGUMENT,
            "trainer_carry: takes up to %d tensors, each with an axis of rows and no gradient",
            KEEL_MAX_CARRIES);
    if (!keel_checkpoint_add_tensor(trainer->checkpoint, name, state))
        return false;
    trainer->carries[trainer->carry_count++] = keel_hold(state);
    drop_steps(trainer);
    return true;
}

void keel_trainer_set_eager(keel_trainer *trainer, bool eager) {
    if (!trainer || trainer->eager == eager || trainer->reported)
        return;
    trainer->eager = eager;
    drop_steps(trainer);
}

void keel_trainer_set_recheck(keel_trainer *trainer, bool recheck) {
    if (!trainer || trainer->rechecks == recheck || trainer->reported)
        return;
    trainer->rechecks = recheck;
    drop_steps(trainer);
}

void keel_trainer_set_accumulation(keel_trainer *trainer, int64_t parts) {
    keel_context *context = begin_change("set_accumulation", trainer);
    if (context && keel_check_setting(context, "set_accumulation", "number of parts", (double)parts,
                                      1, INFINITY))
        trainer->parts = parts;
}

keel_module *keel_trainer_model(const keel_trainer *trainer) {
    return trainer ? trainer->model : NULL;
}

keel_checkpoint *keel_trainer_checkpoint(const keel_trainer *trainer) {
    return trainer ? trainer->checkpoint : NULL;
}

keel_step *keel_trainer_captured_step(const keel_trainer *trainer) {
    return trainer && trainer->last_update ? trainer->last_update->step : NULL;
}

const keel_progress *keel_trainer_progress(const keel_trainer *trainer) {
    return trainer ? &trainer->progress : NULL;
}

keel_tensor *keel_trainer_fraction(const keel_trainer *trainer) {
    return trainer ? trainer->fraction : NULL;
}

double keel_trainer_step_ms(const keel_trainer *trainer) {
    return trainer ? 1e3 * keel_timings_median(&trainer->timings) : NAN;
}

bool keel_check_loader(const char *call, const keel_trainer *trainer, const keel_loader *data) {
    keel_context *context = trainer->object.context;
    if (!data || data->object.context != context)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           "%s: the loader is NULL, or belongs to another context", call);
    return keel_loader_batch_count(data) > 0 ||
           KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "%s: the loader gives no batch", call);
}
