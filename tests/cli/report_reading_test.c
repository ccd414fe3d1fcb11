/* keel report where a line or an event makes sense only beside the others. */
#include "support/command.h"
#include "support/files.h"

static const json_t *report_on(const char *content, const char *flags) {
    write_text("input", content);
    return json_array_get(run_json(line_of("keel report --json input%s", flags)), 0);
}

static size_t count_of(const json_t *report, const char *list) {
    return json_array_size(json_object_get(report, list));
}

static double figure(const json_t *report, const char *series, const char *key) {
    return number(json_object_get(json_object_get(report, "series"), series), key);
}

static void a_header_is_cut_by_the_separator_that_gives_most_names(void **state) {
    static const char *const logs[] = {
        "step,loss,a|b;c\n1,0.5,7\n2,0.25,7\n", "step;loss;a,b\n1;0.5;7\n2;0.25;7\n",
        "| step | loss | a, b |\n| 1 | 0.5 | 7 |\n| 2 | 0.25 | 7 |\n"};
    for (int i = 0; i < COUNT(logs); i++)
        assert_close(figure(report_on(logs[i], ""), "loss", "last"), 0.25, 0);
}

typedef struct log_style {
    const char *before, *line, *after; /* with the epoch, the count and the total as 1, 2 and 3 */
    int first_epoch, first_count;
} log_style;

static char *fill_in(char *end, const char *pattern, const int values[3]) {
    for (; *pattern; pattern++)
        end += *pattern == '%' ? sprintf(end, "%d", values[*++pattern - '1'])
                               : sprintf(end, "%c", *pattern);
    return end;
}

static void counts_that_start_again_become_consecutive_steps(void **state) {
    static const log_style styles[] = {
        {"", "epoch %1 step %2 loss 0.5\n", "", 1, 1},
        {"", "epoch %1 step %2 loss 0.5\n", "", 0, 0},
        {"Epoch %1\n", "iter %2 loss 0.5\n", "", 0, 0},
        {"", "step %2 loss 0.5\n", "end of epoch %1\n", 0, 1},
        {"", "step %2/%3 loss 0.5\n", "", 0, 1},
        {"", "[%1,   %2] loss: 0.5\n", "", 1, 1},
        {"", "{\"epoch\": %1, \"step\": %2, \"loss\": 0.5}\n", "", 0, 1},
        {"", "epoch %1 step %2 loss 0.5\n",
         "epoch %1 step 1 val_loss 0.5\nepoch %1 step 2 val_loss 0.5\n", 1, 1},
        {"", "epoch %1 step %2/%3 loss 0.5\n", "valid | epoch %1 step 1/2 loss 0.5\n", 1, 1},
    };
    uint64_t seed = 1;
    for (const log_style *style = styles; style < styles + COUNT(styles); style++) {
        int epochs = 2 + (int)draw(&seed, 3), length = 3 + (int)draw(&seed, 6);
        char log[8192], *end = log, expected[1024] = "file,series,step,value\n";
        for (int step = 0; step < epochs * length; step++) {
            int values[] = {style->first_epoch + step / length, style->first_count + step % length,
                            length};
            end = fill_in(end, step % length == 0 ? style->before : "", values);
            end = fill_in(end, style->line, values);
            end = fill_in(end, step % length == length - 1 ? style->after : "", values);
            sprintf(expected + strlen(expected), "a,loss,%d,0.5\n", style->first_count + step);
        }
        write_text("a", log);
        assert_string_equal(run_well("keel report a --points --match ^loss")->output, expected);
    }
}

static void steps_go_back_only_for_a_resume_or_a_late_rank(void **state) {
    static const struct {
        const char *log;
        double step;
    } cases[] = {
        {"epoch 1 step 50 loss 3\nepoch 2 step 50 loss 2\nepoch 3 step 50 loss 1\n", 150},
        {"epoch 1 step 5/9 loss 3\nepoch 4 step 2/9 loss 2\n", 29},
        {"step 10 loss 3\nstep 20 loss 2\nstep 30 loss 2\nstep 10 loss 3\nstep 20 loss 2\n", 20},
        {"epoch 1 step 9 loss 3\nepoch 2 step 1 loss 2\nepoch 1 step 9 loss 3\n"
         "epoch 2 step 1 loss 2\n",
         10},
        {"epoch 1 step 4 loss 3\nepoch 1 step 8 loss 3\nepoch 2 step 8 loss 2\n", 8},
    };
    for (int i = 0; i < COUNT(cases); i++)
        assert_close(figure(report_on(cases[i].log, ""), "loss", "last_step"), cases[i].step, 0);
}

static void whole_log_tells_a_decimal_comma_from_thousands(void **state) {
    static const struct {
        const char *log, *name;
        double first;
    } cases[] = {
        {"step 500 ppl 2,400\nstep 1,000 ppl 1,900\n", "ppl", 2400},
        {"step 1 ppl 2,400\nstep 2 ppl 980\n", "ppl", 2400},
        {"step 1 loss 1,250\nstep 2 loss 1,100 lr 0.01\n", "loss", 1250},
        {"lr=0.01\nstep 1 loss 1,250\nstep 2 loss 0,975\n", "loss", 1.25},
        {"step 1 time=1,250 loss=2,000\nstep 2 time=1,300 loss=0,5\n", "time", 1.25},
        {"step 1 tokens=4.096 loss=2,5\nstep 2 tokens=1.004.096 loss=0,5\n", "tokens", 4096},
        {"gpus=0,1\nstep 1 loss 2.303\nstep 2 loss 2.101\n", "loss", 2.303},
        {"step 1 loss 2,303 ppl 10,004\nstep 2 loss 2,101 ppl 8,174\n", "ppl", 10.004},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        const json_t *report = report_on(cases[i].log, "");
        assert_close(figure(report, cases[i].name, "first"), cases[i].first, 0);
        assert_int_equal(count_of(report, "warnings"), 0);
    }
    assert_close(
        figure(report_on("step 1 loss 0,5\nstep 1.500 loss 0,4\n", ""), "loss", "last_step"), 1500,
        0);
    const char *open = "step 1 ppl 2,400\nstep 2 ppl 1,900\n";
    assert_close(figure(report_on(open, " --decimal comma"), "ppl", "first"), 2.4, 0);
    assert_holds(run_remarks("keel report input"), "give --decimal comma");
}

static void value_beside_its_name_goes_to_that_series(void **state) {
    static const char *const logs[] = {
        "0 val 4.5\n0 train 4.25\n0 lr 1\n1 train 3\n",
        "0\ttrain\t4.25\n0\tval\t4.5\n1\ttrain\t3\n",
        "step,metric,value\n0,train,4.25\n0,val,4.5\n1,train,3\n",
        ("{\"step\": 0, \"value\": 4.25, \"tag\": \"train\"}\n{\"step\": 0, \"tag\": \"val\", "
         "\"value\": 4.5}\n{\"step\": 1, \"tag\": \"train\", \"value\": 3}\n"),
        "step=0 name=train value=4.25\nstep=0 name=val value=4.5\nstep=1 name=train value=3\n",
    };
    for (int i = 0; i < COUNT(logs); i++) {
        const json_t *report = report_on(logs[i], "");
        assert_true(figure(report, "train", "count") == 2 && figure(report, "train", "last") == 3 &&
                    figure(report, "train", "last_step") == 1 &&
                    figure(report, "val", "last") == 4.5);
    }
    assert_true(
        json_is_true(json_object_get(report_on("1 train 2.5\n2 train nan\n", ""), "diverged")));
    write_text("input", "2 of 3\n5 by 7\n1 to 9\n");
    assert_refused("keel report input", 1, "is of no kind");
}

static void log_keeps_as_many_series_as_it_says(void **state) {
    static char log[1 << 16];
    for (int count = 2000; count <= 2001; count++) {
        char *end = log + sprintf(log, "step=1 loss=1");
        for (int i = 1; i <= count; i++)
            end += sprintf(end, " n%d=1", i);
        const json_t *report = report_on(log, " --match ^n2000$");
        assert_close(figure(report, "n2000", "last"), 1, 0);
        assert_int_equal(count_of(report, "warnings"), count - 2000);
    }
}

#define EVENT(phase, thread, time, more)                                                           \
    "{\"ph\": \"" phase "\", \"pid\": 0, \"tid\": " #thread ", \"ts\": " #time more "},"
#define NAMED(category, name) ", \"cat\": \"" category "\", \"name\": \"" name "\""

static void begin_and_end_pair_up_within_their_thread(void **state) {
    static const char *const events[] = {
        EVENT("B", 1, 0, NAMED("cpu_op", "outer")),
        EVENT("B", 2, 10, NAMED("kernel", "gemm")),
        EVENT("B", 1, 20, NAMED("cpu_op", "inner")),
        EVENT("b", 1, 25, NAMED("gpu_memcpy", "Memcpy HtoD") ", \"id\": 7"),
        EVENT("E", 2, 50, ""),
        EVENT("E", 1, 120, ""),
        EVENT("e", 3, 30, NAMED("gpu_memcpy", "") ", \"id\": 7, \"args\": {\"bytes\": 64}"),
        EVENT("E", 1, 1000, NAMED("cpu_op", "outer")),
        EVENT("B", 2, 2000, NAMED("kernel", "gemm")),
    };
    char trace[2048] = "[", *end = trace + 1;
    for (int i = 0; i < COUNT(events); i++)
        end = stpcpy(end, events[i]);
    end[-1] = ']';
    const json_t *report = report_on(trace, ""), *ops = json_object_get(report, "top_ops");
    assert_close(number(json_object_get(report, "kernels"), "total_ms"), 0.04, 0);
    assert_close(number(json_object_get(report, "memcpy"), "bytes"), 64, 0);
    assert_close(number(json_array_get(ops, 0), "total_ms"), 1, 0);
    assert_close(number(json_array_get(ops, 1), "total_ms"), 0.1, 0);
    assert_holds(run_remarks("keel report input"), "1 event with no beginning or no end");
}

/* The GPU in place N of a poll is 10 N percent busy. */
static void assert_gpus(const json_t *report, size_t count) {
    assert_int_equal(count_of(report, "gpus"), count);
    for (size_t i = 0; i < count; i++)
        assert_close(number(json_array_get(json_object_get(report, "gpus"), i), "utilization_mean"),
                     10.0 * (double)i, 0);
}

static void gpus_with_no_index_are_told_apart_by_their_turns(void **state) {
    uint64_t seed = 1;
    for (int round = 0; round < 12; round++) {
        int way = round % 3, gpus = 1 + round / 3 * 2;
        char rows[8192], *end = rows;
        for (int row = 0; row < 6 * gpus; row++) {
            int gpu = row % gpus;
            if (row == 0 || (way == 1 && gpu == 0))
                end += sprintf(end, "%sname, utilization.gpu [%%], memory.used [MiB]\n",
                               way == 0 ? "timestamp, " : "");
            if (way == 0)
                end += sprintf(end, "2025/03/01 10:00:00.%03d, ",
                               row / gpus * 150 + 4 * gpu + (int)draw(&seed, 3));
            end += sprintf(end, "Tesla T4, %d %%, %d MiB\n", 10 * gpu,
                           way == 2 ? 1000 * gpu + (int)draw(&seed, 9) : 5);
        }
        assert_gpus(report_on(rows, ""), (size_t)gpus);
    }
    assert_gpus(report_on("NAME, UTILIZATION.GPU\nT4, 0\nT4, 10\nA2, 20\n", ""), 3);
    assert_gpus(report_on("utilization.gpu\n0\n10\n0\n10\n", " --gpus 2"), 2);
    assert_holds(run_remarks("keel report input"), "--gpus says how many take turns");
}

RUN_TESTS(TEST(a_header_is_cut_by_the_separator_that_gives_most_names),
          TEST(counts_that_start_again_become_consecutive_steps),
          TEST(steps_go_back_only_for_a_resume_or_a_late_rank),
          TEST(whole_log_tells_a_decimal_comma_from_thousands),
          TEST(value_beside_its_name_goes_to_that_series),
          TEST(log_keeps_as_many_series_as_it_says),
          TEST(begin_and_end_pair_up_within_their_thread),
          TEST(gpus_with_no_index_are_told_apart_by_their_turns))
