/* keel report on training logs. */
#include "support/command.h"
#include "support/files.h"

static const json_t *report_on(const char *arguments) {
    const json_t *report = json_array_get(run_json(line_of("keel report --json %s", arguments)), 0);
    assert_string_equal(text(report, "kind"), "log");
    return report;
}

static const json_t *read_log(const char *content) {
    write_text("train.log", content);
    return report_on("train.log");
}

static const json_t *series(const json_t *report, const char *name) {
    const json_t *found = json_object_get(json_object_get(report, "series"), name);
    if (!found)
        fail_msg("there is no series \"%s\"", name);
    return found;
}

static size_t count_series(const json_t *report) {
    return json_object_size(json_object_get(report, "series"));
}

static bool diverged(const json_t *report) {
    return json_is_true(json_object_get(report, "diverged"));
}

/* A last value of NaN stands for null. */
static void assert_series(const json_t *report, const char *name, double count, double last,
                          double last_step) {
    const json_t *found = series(report, name);
    bool is_null = json_is_null(json_object_get(found, "last"));
    check_close(name, number(found, "count"), count, 0);
    check_close(name, is_null ? NAN : number(found, "last"), last, 5e-6);
    check_close(name, number(found, "last_step"), last_step, 0);
}

static void pairs_after_a_timestamp_give_series_and_a_pace(void **state) {
    const json_t *report =
        read_log("2019-04-01 23:59:50,123 [INFO] Epoch/Step/Batch=0/1300/1300 total_loss=0.382\n"
                 "2019-04-02 00:00:10,123 [INFO] Epoch/Step/Batch=0/1400/1400 total_loss=0.391\n"
                 "2019-04-02 00:00:30,123 [INFO] Epoch/Step/Batch=1/1500/20 total_loss=0.35");
    assert_series(report, "total_loss", 3, 0.35, 1500);
    assert_close(number(series(report, "total_loss"), "max"), 0.391, 0);
    assert_close(number(report, "steps_per_s"), 5, 1e-6);
    assert_true(count_series(report) == 1 && !diverged(report));
    report = read_log("[23:59:58] step: 1, loss: 3\n[00:00:02] step: 3, loss: 2\n");
    assert_close(number(report, "steps_per_s"), 0.5, 0);
}

static void the_usual_trainers_lines_are_read(void **state) {
    static const struct {
        const char *lines, *name;
        double count, last, step;
    } cases[] = {
        {"step 0: train loss 4.2, val loss 4.3\niter 10: loss 3.2, time 9ms\n", "val loss", 1, 4.3,
         0},
        {"Epoch [1/5], Step [500/600], Loss: 0.3\nEpoch [2/5], Step [100/600], Loss: 0.2\n", "Loss",
         2, 0.2, 700},
        {"Epoch: [0][ 10/50]\tLoss 6.9e+00 (7.0)\nTest: [3/9]\tLoss 5.1 (5.2)\n", "Test Loss", 1,
         5.1, 10},
        {"Train Epoch: 1 [64/600 (1%)]\tLoss: 1.2\nTest set: Accuracy: 90/120 (75%)\n", "Accuracy",
         1, 0.75, 64},
        {"{'loss': 2.5, 'epoch': 0.5}\n{'loss': '2.4', 'epoch': 1.0}\n", "loss", 2, 2.4, 1},
        {"Epoch 1/2\n1/4 [=>..] - loss: 2\b\b\r4/4 [====] - loss: 1.1\b\b4/4 [====] - loss: 1\n"
         "Epoch 2/2\n4/4 [====] - 3s 5ms/step - loss: 0.5\n",
         "loss", 3, 0.5, 8},
        {"\033[32mstep=1\033[0m loss=\033[1m-2e-3\033[0m\n", "loss", 1, -0.002, 1},
        {"step=1,000 loss=tensor(0.25, device='cuda:0') tokens=12,345\n", "tokens", 1, 12345, 1000},
        {"step=1 loss=2,303\nstep=2 loss=2,1\nstep=3 loss=1,999\n", "loss", 3, 1.999, 3},
        {"step=1 split=train loss=3\nstep=1 split=valid loss=4\n", "valid loss", 1, 4, 1},
        {"step=1 dt=900ms\nstep=2 dt=1.5s\n", "dt", 2, 1500, 2},
        {"loss: 3\nloss: 2\n", "loss", 2, 2, 2},
        {"Step 7\nloss: 3\nStep 8\nLoss is nan, stopping\n", "Loss", 1, NAN, 8},
        {"12:00:00 | valid | {\"epoch\": 2, \"loss\": \"9.1\"}\n", "valid loss", 1, 9.1, 2},
    };
    for (int i = 0; i < COUNT(cases); i++)
        assert_series(read_log(cases[i].lines), cases[i].name, cases[i].count, cases[i].last,
                      cases[i].step);
}

static void settings_and_sentences_are_no_series(void **state) {
    const json_t *report = read_log("Namespace(lr=20, loss_weight=1.0)\nlr: 5\nfound 99 shards\n"
                                    "commit 3fa9c1, version: 2.6.0, date: 2024-01-02\n"
                                    "step 1 | loss 2.0 | lr 0.1 | number of nan steps: 0\n"
                                    "saving at step 1 to shard 3\nstep 2 | loss 1.0 | lr 0.2\n");
    assert_int_equal(count_series(report), 2);
    assert_series(report, "lr", 2, 0.2, 2);
}

static void blank_cells_and_progress_bars_leave_columns_in_place(void **state) {
    const json_t *report =
        read_log("epoch       iteration   main/loss   validation/main/loss  elapsed_time\n"
                 "\033[J0           100         0.5                               1.0\n"
                 "\033[J     total [####......] 10.00%\nthis epoch [##....] 20.00%\n"
                 "       100 iter, 0 epoch / 10 epochs\n"
                 "    120.5 iters/sec. Estimated time to finish: 0:00:10.123.\n"
                 "\033[4A\033[J1           200                     0.45                  2.0\n");
    assert_int_equal(count_series(report), 3);
    assert_series(report, "main/loss", 1, 0.5, 100);
    assert_series(report, "validation/main/loss", 1, 0.45, 200);
    assert_close(number(report, "steps_per_s"), 100, 0);
    report = read_log("Step  Training Loss  Validation Loss\n"
                      "  10            0.9\n  20                             0.8\n");
    assert_series(report, "Training Loss", 1, 0.9, 10);
    assert_series(report, "Validation Loss", 1, 0.8, 20);
    assert_series(read_log("epoch loss acc\n1 0.5 0.9\n2 0.4 0.95\n"), "acc", 2, 0.95, 2);
    assert_series(read_log("step;loss;val_loss\n1;0,5;\n2;;0,25\n"), "val_loss", 1, 0.25, 2);
    assert_series(read_log("| epoch | loss |\n|---|---|\n| 1 | 0.5 |\n"), "loss", 1, 0.5, 1);
}

static void a_log_is_read_as_crashes_and_spreadsheets_leave_it(void **state) {
    static char log[300000] = "\xEF\xBB\xBFstep=1 loss=3\r\n";
    static const char end[] = "step\xC2\xA0"
                              "2 | loss 2";
    memcpy(log + sizeof log - sizeof end, end, sizeof end);
    write_file("holes.log", log, sizeof log);
    assert_series(report_on("holes.log"), "loss", 2, 2, 2);
    assert_holds(run_remarks("keel report holes.log"), "zero bytes, which were passed over");
    static const char cut[] = "step=1 loss=35\nstep=2 loss=2\0\0\0\0\0\0\0\0\0\0step=9 loss=14\n";
    write_file("cut.log", cut, sizeof cut - 1);
    assert_series(report_on("cut.log"), "loss", 2, 14, 9);
    assert_series(read_log("step;loss;lr\n1.490;0,5;1\n2 000;#REF!;1\n"), "loss", 1, 0.5, 1490);
    assert_holds(run_remarks("keel report train.log"), "line 3: a metric's cell is no number");
}

static void json_is_read_as_lines_or_as_a_trainers_list(void **state) {
    const json_t *report = read_log("{\"step\": 1, \"loss\": 2, \"val\": {\"acc\": 0.5}}\n"
                                    "{\"step\": 2, \"loss\": 1, \"val_loss\": null}\n"
                                    "{\"step\": 3, \"loss\": 0.");
    assert_series(report, "loss", 2, 1, 2);
    assert_series(report, "val/acc", 1, 0.5, 1);
    assert_true(count_series(report) == 2 && !diverged(report));
    assert_holds(run_remarks("keel report train.log"), "train.log: warning: line 3: left out");
    report = read_log("[\n {\"main/loss\": 0.5, \"iteration\": 10, \"elapsed_time\": 1},\n"
                      " {\"main/loss\": NaN, \"iteration\": 30, \"elapsed_time\": 5}\n]");
    assert_close(number(series(report, "main/loss"), "first_nonfinite_step"), 30, 0);
    assert_close(number(report, "steps_per_s"), 5, 0);
    report = read_log("{\n \"best\": {\"a\": [1, \"]\"]},\n \"log_history\": [\n"
                      " {\"loss\": 1.5, \"step\": 5},\n"
                      " {\"step\": 5, \"eval_samples_per_second\": 9},\n"
                      " {\"step\": 5, \"train_samples_per_second\": 64}]\n}");
    assert_series(report, "loss", 1, 1.5, 5);
    assert_close(number(report, "samples_per_s"), 64, 0);
}

static void only_a_loss_that_stops_being_finite_is_a_divergence(void **state) {
    assert_false(diverged(read_log("step=1 loss=2 grad_norm=inf val_loss=nan avg=nanms\n"
                                   "step=2 loss=1 grad_norm=inf val_loss=3 avg=2ms\n")));
    const json_t *report = read_log("step=1 loss=2\nstep=2 loss=inf\nstep=3 loss=-nan\n");
    assert_true(diverged(report));
    assert_close(number(series(report, "loss"), "first_nonfinite_step"), 2, 0);
    assert_close(number(series(report, "loss"), "max"), 2, 0);
    assert_holds(run_well("keel report train.log")->output,
                 "Diverged: loss was first not finite at step 2.");
    assert_true(diverged(read_log("{\"step\": 1, \"epoch\": 1, \"samples\": 8, \"loss\": 2, "
                                  "\"valid_loss\": null, \"seconds\": 1}\n")));
}

static void a_spike_is_found_but_noise_and_a_new_rate_are_not(void **state) {
    char log[8192], *end = log;
    uint64_t seed = 1;
    for (int step = 1; step <= 100; step++)
        end += sprintf(end, "step=%d loss=%.3f lr=%g\n", step,
                       2 + 0.1 * draw_real(&seed) + (step == 60) + 2 * (step == 61),
                       step < 50 ? 0.1 : 1.0);
    const json_t *report = read_log(log), *loss = series(report, "loss");
    assert_close(number(loss, "spike_count"), 1, 0);
    assert_close(number(json_array_get(json_object_get(loss, "spikes"), 0), "step"), 60, 0);
    assert_close(number(series(report, "lr"), "spike_count"), 0, 0);
    assert_holds(run_well("keel report train.log")->output, "\xE2\x96\x88\xE2\x96\x81");
    assert_holds(run_well("keel report train.log")->output, "spike at step 60\n");
    read_log("step loss\n1 9\n2 5\n3 3\n4 2.5\n5 2.2\n6 4\n7 2\n");
    assert_holds(run_well("keel report train.log")->output, "spike at step 6\n");
}

static void match_keeps_names_or_else_lines(void **state) {
    write_text("ranks.log", "rank0 step=1 loss=2 lr=1\nrank1 step=1 loss=4 lr=1\n");
    const json_t *report = report_on("ranks.log --match ^lo");
    assert_int_equal(count_series(report), 1);
    assert_series(report, "loss", 2, 4, 1);
    report = report_on("ranks.log --match rank0");
    assert_int_equal(count_series(report), 2);
    assert_series(report, "loss", 1, 2, 1);
    write_text("long.log", "step 1 loss 2 aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!\n");
    assert_holds(run_remarks("keel report long.log --match (a+)+$"), "--match gave up");
    assert_holds(run_well("keel report ranks.log --match x")->output, "No series and no line");
}

static void a_run_folder_stands_for_its_metrics(void **state) {
    const json_t *report = report_on(KEEL_SOURCE_FOLDER "/tests/fixtures/run-1");
    assert_close(number(series(report, "loss"), "count"), 12, 0);
    assert_close(number(report, "samples_per_s") / number(report, "steps_per_s"), (324.0 - 32) / 11,
                 1e-9);
    assert_refused("keel report .", 1, "is a folder with no metrics.jsonl");
}

static void real_logs_give_their_known_figures(void **state) {
    static const struct {
        const char *file, *name;
        double count, last, step;
    } cases[] = {
        {"build-nanogpt.log", "loss", 250, 6.127776, 249},
        {"chainer-adda.json", "loss/discrim", 119, 1.20255, 34054},
        {"chainer-adda.json", "loss/encoder", 119, 0.949766, 34054},
        {"chainer-adda.json", "validation/main/loss", 119, 10.7583, 34054},
        {"chainer-mnist.json", "main/loss", 20, 0.0072255, 12000},
        {"chainer-mnist.json", "validation/main/loss", 20, 0.0848467, 12000},
        {"chainer-printreport.txt", "main/loss", 10, 0.0643986, 10},
        {"fairseq-simple.log", "train_inner loss", 3, 9.331, 10},
        {"fairseq-simple.log", "valid loss", 1, 9.189, 10},
        {"hf-trainer_state.json", "loss", 30, 0.0549, 12030},
        {"llmc-main.log", "trl", 4000, 3.6604, 3999},
        {"llmc-main.log", "tel", 16, 3.6339, 3750},
        {"modded-nanogpt.log", "val_loss", 13, 3.2773, 1480},
        {"wordlm-lstm.log", "loss", 84, 4.51, 5 * 2983 + 2800},
        {"wordlm-lstm.log", "valid loss", 6, 5.03, 5 * 2983 + 2800},
        {"wordlm-rnn-relu-nan.log", "loss", 70, NAN, 4 * 2983 + 2800},
        {"wordlm-rnn-relu-nan.log", "valid loss", 5, NAN, 4 * 2983 + 2800},
    };
    const json_t *report = NULL;
    for (int i = 0; i < COUNT(cases); i++) {
        report = report_on(data_path(line_of("logs/%s", cases[i].file)));
        assert_series(report, cases[i].name, cases[i].count, cases[i].last, cases[i].step);
        assert_int_equal(diverged(report), isnan(cases[i].last) != 0);
    }
    assert_close(number(series(report, "loss"), "first_nonfinite_epoch"), 1, 0);
    assert_close(number(series(report, "loss"), "first_nonfinite_batch"), 200, 0);
    assert_close(number(series(report, "valid loss"), "first_nonfinite_epoch"), 1, 0);
    assert_close(number(series(report, "loss"), "last_epoch"), 5, 0);
    assert_close(number(series(report, "loss"), "last_batch"), 2800, 0);
    assert_close(number(report_on(data_path("logs/hf-trainer_state.json")), "records"), 216, 0);
    report = report_on(data_path("logs/modded-nanogpt.log"));
    assert_close(number(series(report, "step_avg"), "nonfinite"), 13, 0);
    assert_close(1000 / number(report, "steps_per_s"), 161.1, 1e-3);
}

RUN_TESTS(TEST(pairs_after_a_timestamp_give_series_and_a_pace),
          TEST(the_usual_trainers_lines_are_read), TEST(settings_and_sentences_are_no_series),
          TEST(blank_cells_and_progress_bars_leave_columns_in_place),
          TEST(a_log_is_read_as_crashes_and_spreadsheets_leave_it),
          TEST(json_is_read_as_lines_or_as_a_trainers_list),
          TEST(only_a_loss_that_stops_being_finite_is_a_divergence),
          TEST(a_spike_is_found_but_noise_and_a_new_rate_are_not),
          TEST(match_keeps_names_or_else_lines), TEST(a_run_folder_stands_for_its_metrics),
          TEST(real_logs_give_their_known_figures))
