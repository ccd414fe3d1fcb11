/* keel report: timings, samples of GPUs, comparisons, and the forms of its output. */
#include "support/command.h"
#include "support/files.h"

#define MARKUP "<script>\\\"'&</svg>\\u001b[2J"
#define WATCH_HEADER                                                                               \
    "time_s,cpu_percent,rss_mib,processes,gpu,gpu_uuid,gpu_utilization_percent,"                   \
    "gpu_memory_used_mib,gpu_power_w,command_gpu_mib\n"
#define TABLE                                                                                      \
    "| NVIDIA-SMI 535.1   Driver Version: 535.1 |\n"                                               \
    "|   0  Tesla T4      Off | 00000000:00:04.0 Off |      0 |\n"                                 \
    "| N/A  50C  P0  27W / 70W |  900MiB / 15360MiB |  40%  Default |\n"                           \
    "|   1  GeForce 940M  WDDM | 00000000:00:05.0 Off |    N/A |\n"                                \
    "| N/A  50C  P0  N/A /  N/A |   7MiB /  2048MiB |  N/A  Default |\n"

static const json_t *report_on(const char *arguments, const char *kind) {
    const json_t *report = json_array_get(run_json(line_of("keel report --json %s", arguments)), 0);
    assert_string_equal(text(report, "kind"), kind);
    return report;
}

static const json_t *item(const json_t *report, const char *list, size_t index) {
    return json_array_get(json_object_get(report, list), index);
}

/* NaN stands for null. */
static void assert_figure(const json_t *object, const char *key, double expected) {
    bool is_null = json_is_null(json_object_get(object, key));
    check_close(key, is_null ? NAN : number(object, key), expected, 1e-12);
}

static void every_form_of_time_gives_seconds(void **state) {
    static const char *const forms[] = {
        "real 3 images\n\nreal\t1m2.500s\nuser\t0m1.250s\nsys\t0m0.500s\n",
        "real\t1m2,500s\r\nuser\t0m1,250s\r\nsys\t0m0,500s",
        "donereal 62.50\nuser 1.25\nsys 0.50\n",
        "real\t1m 2.50s\nuser\t0m 1.25s\nsys\t0m 0.50s\n",
        "1.25user 0.50system 1:02.50elapsed 2%CPU (0avgtext+0avgdata 892maxresident)k\n",
        ("\tUser time (seconds): 1,25\n\tSystem time (seconds): 0,50\n"
         "\tElapsed (wall clock) time (h:mm:ss or m:ss): 0:01:02.5\n"),
        "       62.50 real         1.25 user         0.50 sys\n",
        "./a.out  1.25s user 0.50s system 2% cpu 1:02.50 total\n"};
    for (int i = 0; i < COUNT(forms); i++) {
        write_text("timing", forms[i]);
        const json_t *report = report_on("timing", "time");
        assert_null(item(report, "runs", 1));
        assert_figure(item(report, "runs", 0), "real_s", 62.5);
        assert_figure(item(report, "runs", 0), "user_s", 1.25);
        assert_figure(item(report, "runs", 0), "sys_s", 0.5);
    }
}

static void a_run_is_matched_by_the_lines_that_lead_to_it(void **state) {
    write_text("timing", "size 50\nreal 1.0\nuser 1.0\nsize 100\nreal 2.0\nsize 50\nreal 3.0\n");
    const json_t *report = report_on("timing --match 50", "time");
    assert_figure(item(report, "runs", 1), "real_s", 3);
    assert_figure(report, "real_mean_s", 2);
    assert_figure(report, "real_spread_s", sqrt(2));
}

static void gpu_samples_are_summed_up_for_each_gpu(void **state) {
    write_text("smi", TABLE TABLE);
    const json_t *report = report_on("smi", "gpu");
    assert_string_equal(text(item(report, "gpus", 0), "name"), "Tesla T4");
    assert_figure(item(report, "gpus", 0), "samples", 2);
    assert_figure(item(report, "gpus", 0), "power_mean_w", 27);
    assert_figure(item(report, "gpus", 1), "memory_used_max_mib", 7);
    assert_figure(item(report, "gpus", 1), "power_mean_w", NAN);
    assert_figure(item(report_on("smi --match GeForce", "gpu"), "gpus", 0), "utilization_mean",
                  NAN);
    write_text("smi", "index, utilization.gpu [%], power.draw [W]\n0, 10 %, [Not Supported]\n"
                      "1, 99 %, 5.5 W\n0, 30, 7\n1, 9");
    report = report_on("smi", "gpu");
    assert_figure(item(report, "gpus", 0), "utilization_mean", 20);
    assert_figure(item(report, "gpus", 0), "power_mean_w", 7);
    assert_holds(run_remarks("keel report smi"), "line 5: left out");
    write_text("smi", "# gpu  pwr  sm  mem\n# Idx    W   %    %\n    0   43  50    -\n");
    assert_figure(item(report_on("smi", "gpu"), "gpus", 0), "utilization_mean", 50);
}

static void a_log_of_keel_watch_is_read_with_or_without_gpus(void **state) {
    write_text("watch", WATCH_HEADER "0,100,5,1,0,GPU-a,10,20,30,4\n0,100,5,1,1,GPU-b,,,,\n"
                                     "1,200,9,1,0,GPU-a,30,10,50,6\n");
    const json_t *report = report_on("watch", "gpu");
    assert_figure(report, "cpu_percent_mean", 150);
    assert_figure(item(report, "gpus", 0), "memory_used_max_mib", 20);
    assert_figure(item(report, "gpus", 0), "command_memory_max_mib", 6);
    assert_figure(item(report, "gpus", 1), "samples", 1);
    write_text("watch", WATCH_HEADER "0,100,5,1,,,,,,\n");
    report = report_on("watch", "gpu");
    assert_null(item(report, "gpus", 0));
    assert_figure(report, "rss_max_mib", 5);
}

static void a_file_of_several_kinds_is_a_log_unless_told_otherwise(void **state) {
    write_text("all", TABLE "step=1 loss=3\nstep=2 loss=2\nstep=3 loss=1\nreal 9.0\nuser 1.0\n");
    report_on("all", "log");
    assert_holds(run_remarks("keel report all"), "--kind time");
    assert_figure(item(report_on("all --kind time", "time"), "runs", 0), "real_s", 9);
    report_on("all --kind gpu", "gpu");
    assert_refused("keel report all --kind profile", 1, "all: holds nothing of the kind");
}

static void files_of_one_kind_are_compared_with_the_first(void **state) {
    write_text("slow", "real 6.0\n");
    write_text("fast", "real 2.0\n");
    write_text("small", "step=1 loss=2 samples/s=100 it/s=10\n");
    write_text("large", "step=1 loss=1 samples/s=400 it/s=5\n");
    write_text("steps", "step=1 loss=1 it/s=30\n");
    const json_t *reports = run_json("keel report small slow large fast steps --json");
    const double speedups[] = {1, 1, 4, 3, 3};
    for (int i = 0; i < COUNT(speedups); i++)
        assert_figure(json_array_get(reports, (size_t)i), "speedup", speedups[i]);
    assert_holds(run_well("keel report slow fast")->output,
                 "2 timings side by side\n\n"
                 "             slow   fast  mean   spread\n"
                 "real s          6      2     4  2.82843\n"
                 "  speed-up  1.00x  3.00x\n");
    assert_holds(run_well("keel report slow slow slow slow slow slow slow slow fast")->output,
                 "real s          2  5.55556  1.33333\n");
}

static void names_stay_text_in_every_form(void **state) {
    write_text("<b>&.log", "{\"step\": 1, \"loss " MARKUP "\": 1, \"=1+1,x\": 2}\n"
                           "{\"step\": 2, \"loss " MARKUP "\": NaN}\n");
    write_text("t.json", "[{\"ph\": \"X\", \"cat\": \"kernel\", \"ts\": 0, \"dur\": 1, "
                         "\"name\": \"" MARKUP "\"}]");
    const char *output = run_well("keel report <b>&.log <b>&.log t.json --html page.html")->output;
    assert_null(strchr(output, '\033'));
    size_t size;
    char *page = read_file(scratch_path("page.html"), &size);
    assert_true(!strstr(page, "<script") && !strstr(page, "<b>") && !strchr(page, '\033'));
    assert_true(!strstr(page, "src=") && !strstr(page, "href="));
    assert_holds(page, "loss &lt;script&gt;&quot;&#39;&amp;&lt;/svg&gt;?[2J</text>");
    assert_holds(page, "<title>not finite at 2</title>");
    free(page);
    output = run_well("keel report <b>&.log t.json --csv")->output;
    assert_holds(output, "\n<b>&.log,log,\"'=1+1,x\",1,2,2,");
    assert_holds(output, ",kernels,\"<script>\"\"'&</svg>?[2J\",,0.001\n");
}

static void csv_has_a_row_for_each_run_or_point(void **state) {
    write_text("timing", "real 1.5\nuser 1.0\n");
    assert_string_equal(
        run_well("keel report timing --csv")->output,
        "file,kind,real_s,user_s,sys_s,max_rss_kib,exit_status\ntiming,time,1.5,1,,,\n");
    write_text("log", "step=5 loss=0.25\nstep=6 loss=nan\n");
    assert_string_equal(run_well("keel report log --points")->output,
                        "file,series,step,value\nlog,loss,5,0.25\nlog,loss,6,nan\n");
}

static void what_cannot_be_reported_gets_a_clear_message(void **state) {
    static const char *const unknown[] = {"Dear all,\nsee you at 5.\n", "a,b\n1,2\n3,4\n",
                                          "{\n \"name\": \"x\",\n \"step\": 1\n}\n", "[1, 2]"};
    for (int i = 0; i < COUNT(unknown); i++) {
        write_text("what", unknown[i]);
        assert_refused("keel report what", 1,
                       "what: is of no kind that keel report knows. The kinds are:\n  profile ");
    }
    write_text("what", "");
    assert_refused("keel report what", 1, "(it is empty)");
    write_file("what", "\x89PNG\0\0\0\0", 8);
    assert_refused("keel report what --json", 1, "\n  gpu ");
    write_file("what", "\x89PNG\r\n\x1A\n\0\0\0\rIHDR", 16);
    assert_refused("keel report what", 1, "what: is not text");
    write_text("timing", "real 1.5\n");
    assert_refused("keel report timing nowhere --json", 1, "nowhere: cannot open");
    assert_refused("keel report timing --html no/page.html", 1, "no/page.html: cannot write");
    assert_refused("keel report", 2, "a file or a run's folder is needed");
    assert_refused("keel report timing --json --csv", 2, "--json does not go with");
    assert_refused("keel report timing --match (", 2, "missing closing parenthesis");
    assert_refused("keel report --html what timing", 2, "--html would replace what");
}

static void real_timings_and_samples_give_their_known_figures(void **state) {
    const double seconds[] = {36.211, 37.924, 42.464, 54.377, 74.651, 101.476};
    const json_t *report = report_on(data_path("logs/bash-time.txt"), "time");
    assert_int_equal(json_array_size(json_object_get(report, "runs")), COUNT(seconds));
    for (int i = 0; i < COUNT(seconds); i++)
        assert_figure(item(report, "runs", (size_t)i), "real_s", seconds[i]);
    const json_t *run = item(report_on(data_path("logs/gnu-time-v.txt"), "time"), "runs", 0);
    assert_figure(run, "real_s", 0.03);
    assert_figure(run, "user_s", 0.01);
    assert_figure(run, "max_rss_kib", 892);
    assert_figure(run, "exit_status", 0);
    static const struct {
        const char *file;
        double rows, utilization, memory, power, columns, unavailable;
    } cases[] = {{"h100-590.48-table.txt", 1, 100, 19818, 629},
                 {"h100-590.48.csv", 1, 100, 19818, 631.95, 212, 61},
                 {"h100-mig-590.48-table.txt", 1, NAN, 11125, 432},
                 {"h100-mig-590.48.csv", 1, NAN, 11125, 433.78, 212, 71},
                 {"h100x8-535.129-table.txt", 8, 0, 7, 74},
                 {"l40s-595.80.csv", 1, 9, 1235, 110.23, 202, 51},
                 {"rtx2080s-610.57.csv", 1, 8, 815, 98.14, 241, 131},
                 {"rtx2080s-windows-591.86.csv", 1, 7, 1296, 97.43, 210, 109},
                 {"power-series-torch-ex.csv", 65, NAN, NAN, 3237.97 / 65, 2, 0},
                 {"rtx2070-series-repeated-header.csv", 224, 5458.0 / 224, 890, NAN, 9, 0}};
    for (int i = 0; i < COUNT(cases); i++) {
        report = report_on(data_path(line_of("smi/%s", cases[i].file)), "gpu");
        assert_figure(report, "rows", cases[i].rows);
        assert_figure(item(report, "gpus", 0), "utilization_mean", cases[i].utilization);
        assert_figure(item(report, "gpus", 0), "memory_used_max_mib", cases[i].memory);
        assert_figure(item(report, "gpus", 0), "power_mean_w", cases[i].power);
        if (cases[i].columns == 0)
            continue;
        assert_figure(report, "columns", cases[i].columns);
        assert_figure(report, "unavailable_cells", cases[i].unavailable);
    }
    assert_figure(report, "headers", 224);
    assert_figure(item(report, "gpus", 0), "utilization_max", 42);
    assert_close(number(item(report, "gpus", 0), "memory_used_mean_mib"), 644.36, 1e-5);
    report = report_on(data_path("smi/power-series-torch-ex.csv"), "gpu");
    assert_figure(item(report, "gpus", 0), "power_max_w", 110.85);
}

RUN_TESTS(TEST(every_form_of_time_gives_seconds),
          TEST(a_run_is_matched_by_the_lines_that_lead_to_it),
          TEST(gpu_samples_are_summed_up_for_each_gpu),
          TEST(a_log_of_keel_watch_is_read_with_or_without_gpus),
          TEST(a_file_of_several_kinds_is_a_log_unless_told_otherwise),
          TEST(files_of_one_kind_are_compared_with_the_first), TEST(names_stay_text_in_every_form),
          TEST(csv_has_a_row_for_each_run_or_point),
          TEST(what_cannot_be_reported_gets_a_clear_message),
          TEST(real_timings_and_samples_give_their_known_figures))
