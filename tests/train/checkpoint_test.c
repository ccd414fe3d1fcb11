/* Checkpoints and accumulation, with two models, two optimizers, dropout and carried state. */
#include "support/files.h"

#include <signal.h>
#include <sys/resource.h>

enum {
    ROWS = 50,
    BATCH = 8,
    IGNORED = -100
};

typedef struct job {
    keel_module *model, *critic;
    keel_trainer *trainer;
    keel_loader *loader;
    keel_tensor *average;
    int64_t calls, stop_at;
} job;

static keel_tensor *predict_classes(keel_trainer *trainer, keel_module *model,
                                    keel_tensor *const *batch, void *user) {
    keel_tensor *logits = keel_forward(model, keel_add(batch[0], batch[2]));
    keel_report_carry(trainer, 0, keel_tanh(logits));
    keel_report_count(trainer,
                      keel_sum(keel_ge(batch[1], keel_zeros_like(batch[1])), KEEL_ALL_AXES, false));
    return keel_cross_entropy(logits, batch[1]);
}

static keel_tensor *imitate(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                            void *user) {
    const job *self = user;
    return keel_mse_loss(keel_forward(self->critic, batch[0]),
                         keel_detach(keel_forward(model, batch[0])));
}

static void make_job(keel_context *where, job *self, int64_t hidden, double dropout) {
    keel_seed(where, 4);
    *self =
        (job){keel_mlp(where, KEEL_SHAPE(3, hidden, 3)), keel_linear(where, 3, 3), .stop_at = -1};
    keel_append(self->model, keel_dropout(where, dropout));
    keel_sgd_options options;
    keel_sgd_options_init(&options, sizeof options);
    options.learning_rate = 0.1;
    options.momentum = 0.9;
    keel_optimizer *optimizer = keel_sgd(self->model, &options);
    keel_schedule_cosine(optimizer, 30, 0);
    self->trainer = keel_trainer_new(self->model, optimizer, predict_classes, self);
    keel_trainer_add_optimizer(self->trainer, "critic_optimizer", keel_adam(self->critic, NULL),
                               imitate, self);
    keel_trainer_carry(self->trainer, "state", keel_zeros(where, KEEL_F32, KEEL_SHAPE(BATCH, 3)));
    self->average = keel_zeros(where, KEEL_F32, KEEL_SCALAR_SHAPE);
    keel_checkpoint *checkpoint = keel_trainer_checkpoint(self->trainer);
    keel_checkpoint_add_module(checkpoint, "critic", self->critic);
    keel_checkpoint_add_tensor(checkpoint, "average", self->average);
    keel_checkpoint_add_values(checkpoint, "calls", &self->calls, KEEL_I64, 1);

    keel_tensor *inputs = keel_normal(where, 0, 1, KEEL_F32, KEEL_SHAPE(ROWS, 3));
    keel_tensor *data[] = {inputs,
                           keel_masked_fill(keel_argmax(inputs, KEEL_AXES(1), false),
                                            keel_bernoulli(where, 0.5, KEEL_SHAPE(ROWS)), IGNORED)};
    keel_loader_options batches;
    keel_loader_options_init(&batches, sizeof batches);
    batches.batch_size = BATCH;
    self->loader = keel_loader_new(2, data, &batches);
}

static bool follow(keel_trainer *trainer, keel_train_event event, const keel_progress *progress,
                   void *user) {
    job *self = user;
    self->calls++;
    keel_assign(self->average,
                keel_add_scalar(keel_mul_scalar(self->average, 0.5), (double)progress->step));
    return progress->step != self->stop_at;
}

static bool train_and_save(job *self, int64_t stop_at, const char *name) {
    keel_train_options options;
    keel_train_options_init(&options, sizeof options);
    options.steps = 30;
    options.hook = follow;
    options.hook_user = self;
    self->stop_at = stop_at;
    keel_train(self->trainer, self->loader, &options);
    return keel_checkpoint_save(keel_trainer_checkpoint(self->trainer), scratch_path(name));
}

static bool load(const job *self, const char *name) {
    return keel_checkpoint_load(keel_trainer_checkpoint(self->trainer), scratch_path(name), NULL);
}

static void a_resume_from_any_step_gives_the_same_bits(void **state) {
    for (keel_dtype precision = KEEL_F32; precision <= KEEL_F16; precision++) {
        keel_set_precision(context, precision);
        job whole, parts[30];
        make_job(context, &whole, 8, 0.2);
        train_and_save(&whole, -1, "whole");
        for (int step = 0; step < COUNT(parts); step++) {
            make_job(context, &parts[step], 8, 0.2);
            assert_true(step == 0 || load(&parts[step], "parts"));
            train_and_save(&parts[step], step + 1 < COUNT(parts) ? step + 1 : -1, "parts");
        }
        assert_same_files("whole", "parts");
    }
}

static void accumulated_parts_give_the_gradient_of_the_whole_batch(void **state) {
    job whole, cut;
    make_job(context, &whole, 8, 0);
    train_and_save(&whole, -1, "whole");
    for (int parts = 3; parts <= 9; parts += 6) {
        make_job(context, &cut, 8, 0);
        keel_trainer_set_accumulation(cut.trainer, parts);
        train_and_save(&cut, -1, "cut");
        assert_same(keel_parameter_at(cut.model, 0), keel_parameter_at(whole.model, 0), 1e-5);
        assert_same(keel_parameter_at(cut.critic, 0), keel_parameter_at(whole.critic, 0), 1e-5);
        assert_close(keel_trainer_progress(cut.trainer)->train_loss,
                     keel_trainer_progress(whole.trainer)->train_loss, 1e-5);
    }
}

static void a_checkpoint_that_differs_is_refused_and_changes_nothing(void **state) {
    job saved, wider, other;
    make_job(context, &saved, 8, 0);
    keel_checkpoint_require(keel_trainer_checkpoint(saved.trainer), "corpus", "old");
    train_and_save(&saved, 5, "saved");
    make_job(context, &wider, 9, 0);
    keel_tensor *before = keel_clone(keel_parameter_at(wider.critic, 0));
    assert_fails(load(&wider, "saved"), KEEL_ERROR_SHAPE, "model/0.weight");
    assert_same(keel_parameter_at(wider.critic, 0), before, 0);
    assert_true(wider.calls == 0 && keel_trainer_progress(wider.trainer)->step == 0);
    make_job(context, &other, 8, 0);
    keel_checkpoint *checkpoint = keel_trainer_checkpoint(other.trainer);
    keel_checkpoint_require(checkpoint, "corpus", "new");
    assert_fails(load(&other, "saved"), KEEL_ERROR_FORMAT, "\"corpus\" is old there, and new here");
    assert_true(keel_checkpoint_require(checkpoint, "corpus", "new"));
    assert_fails(keel_checkpoint_require(checkpoint, "corpus", "old"), KEEL_ERROR_ARGUMENT,
                 "\"corpus\" is new already, and cannot also be old");
    assert_fails(keel_checkpoint_require(checkpoint, "optimizer/rule", "x"), KEEL_ERROR_ARGUMENT,
                 "has a slash");
    make_job(context, &other, 8, 0);
    checkpoint = keel_trainer_checkpoint(other.trainer);
    keel_checkpoint_require(checkpoint, "corpus", "old");
    keel_checkpoint_add_tensor(checkpoint, "extra", FLOATS(1));
    assert_fails(load(&other, "saved"), KEEL_ERROR_FORMAT, "extra");
    assert_fails(keel_checkpoint_add_tensor(checkpoint, "extra", FLOATS(1)), KEEL_ERROR_ARGUMENT,
                 "is taken");
    keel_save_module(saved.model, scratch_path("weights"));
    assert_fails(load(&saved, "weights"), KEEL_ERROR_FORMAT, "is no checkpoint of keel's");
}

static void a_save_that_fails_leaves_the_earlier_file(void **state) {
    job self;
    make_job(context, &self, 8, 0);
    train_and_save(&self, 5, "kept");
    keel_checkpoint *checkpoint = keel_trainer_checkpoint(self.trainer);
    keel_checkpoint_save(checkpoint, scratch_path("copy"));
    self.calls++;
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    signal(SIGXFSZ, SIG_IGN);
    for (rlim_t room = 0; room < 2500; room += 61) {
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){room, limit.rlim_max});
        keel_checkpoint_save(checkpoint, scratch_path("kept"));
        setrlimit(RLIMIT_FSIZE, &limit);
        assert_fails(0, KEEL_ERROR_FILE, "kept: cannot write");
    }
    keel_assign(keel_parameter_at(self.model, 0), keel_scalar(context, NAN));
    assert_fails(keel_checkpoint_save(checkpoint, scratch_path("kept")), KEEL_ERROR_DIVERGED,
                 "model/0.weight");
    assert_same_files("kept", "copy");
    assert_false(file_exists(".kept.0.partial"));
}

static void a_loader_alone_goes_on_where_it_was(void **state) {
    job self;
    make_job(context, &self, 8, 0);
    keel_checkpoint *checkpoint = keel_checkpoint_new(context);
    keel_checkpoint_add_loader(checkpoint, "data", self.loader);
    keel_tensor *batch[2];
    for (int i = 0; i < 19; i++)
        keel_loader_next(self.loader, batch);
    keel_checkpoint_save(checkpoint, scratch_path("position"));
    keel_loader_next(self.loader, batch);
    keel_tensor *expected = keel_clone(batch[0]);
    keel_loader_seek(self.loader, 0, 0);
    keel_checkpoint_load(checkpoint, scratch_path("position"), NULL);
    keel_loader_next(self.loader, batch);
    assert_same(batch[0], expected, 0);
}

static void running_out_of_memory_anywhere_leaks_nothing(void **state) {
    job self;
    make_job(context, &self, 8, 0);
    train_and_save(&self, 2, "start");
    for (int64_t request = 1, done = 0; !done; request += 1 + request / 50) {
        test_allocator allocator = {.fail_from = request};
        keel_context *poor = open_context(&allocator, NULL, 1);
        make_job(poor, &self, 8, 0);
        load(&self, "start");
        done = train_and_save(&self, 3, "later");
        assert_true(done || keel_error_code(poor) == KEEL_ERROR_MEMORY);
        close_context(&allocator, poor);
    }
}

RUN_TESTS(TEST(a_resume_from_any_step_gives_the_same_bits),
          TEST(accumulated_parts_give_the_gradient_of_the_whole_batch),
          TEST(a_checkpoint_that_differs_is_refused_and_changes_nothing),
          TEST(a_save_that_fails_leaves_the_earlier_file),
          TEST(a_loader_alone_goes_on_where_it_was),
          TEST(running_out_of_memory_anywhere_leaks_nothing))
