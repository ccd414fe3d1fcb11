/* keel report on the files of Nsight Systems. A script stands in for nsys. */
#include "os/bindings.h"
#include "support/command.h"
#include "support/files.h"
#include "support/gzip.h"

#include <sys/stat.h>
#include <unistd.h>

#define SQLITE(TYPE, CONSTANT, CALL)                                                               \
    CALL(int, sqlite3_open, const char *, void **)                                                 \
    CALL(int, sqlite3_exec, void *, const char *, void *, void *, char **)                         \
    CALL(int, sqlite3_close, void *)
KEEL_BIND(sqlite, SQLITE)

#define FIGURE(report, group, key) number(json_object_get(report, group), key)
#define STRINGS                                                                                    \
    "CREATE TABLE StringIds(id INTEGER PRIMARY KEY, value);"                                       \
    "INSERT INTO StringIds VALUES (1, 'add<float>()'), (2, 'add'), (3, 'cudaMemcpy_v3020');"
#define EXPORT                                                                                     \
    STRINGS                                                                                        \
    "CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL(start, end, deviceId, demangledName, shortName);"     \
    "INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (0, 1000, 0, 1, 2), (3000, 4000, 0, 1, 2),"     \
    "(0, 4000, 1, 1, 2);"                                                                          \
    "CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY(start, end, deviceId, bytes, copyKind);"              \
    "INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (500, 2000, 0, 64, 12);"                        \
    "CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME(start, end, nameId);"                                \
    "INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (0, 700, 3);"                                  \
    "CREATE TABLE NVTX_EVENTS(start, end, text);"                                                  \
    "INSERT INTO NVTX_EVENTS VALUES (0, 900, 'forward'), (5, NULL, 'mark');"

static void write_database(const char *name, const char *statements) {
    keel_sqlite sqlite;
    void *database;
    assert_true(keel_load_sqlite(&(keel_error){0}, "libsqlite3.so.0", &sqlite));
    unlink(scratch_path(name));
    assert_int_equal(sqlite.sqlite3_open(scratch_path(name), &database), 0);
    assert_int_equal(sqlite.sqlite3_exec(database, "PRAGMA synchronous = OFF", NULL, NULL, NULL),
                     0);
    assert_int_equal(sqlite.sqlite3_exec(database, statements, NULL, NULL, NULL), 0);
    sqlite.sqlite3_close(database);
}

static const json_t *report_on(const char *file) {
    const json_t *report = json_array_get(run_json(line_of("keel report --json -- %s", file)), 0);
    assert_string_equal(text(report, "kind"), "profile");
    return report;
}

static void assert_work(const json_t *report, const char *group, double count, double nanoseconds) {
    check_close(group, FIGURE(report, group, "count"), count, 0);
    check_close(group, 1e6 * FIGURE(report, group, "total_ms"), nanoseconds, 1e-13);
}

static void assert_is_the_export(const json_t *report) {
    assert_work(report, "kernels", 3, 6000);
    assert_work(json_object_get(json_object_get(report, "memcpy"), "directions"), "DtoH", 1, 1500);
    assert_work(report, "ranges", 1, 900);
    assert_close(number(report, "gpu_idle_share"), 1000.0 / 8000, 0);
    assert_string_equal(text(json_array_get(json_object_get(report, "top_api"), 0), "name"),
                        "cudaMemcpy");
}

static void an_export_is_read_plain_or_gzipped_under_any_name(void **state) {
    write_database("file:a?b", EXPORT);
    assert_is_the_export(report_on("file:a?b"));
    size_t size;
    char *content = read_file(scratch_path("file:a?b"), &size), packed[8192];
    write_file("packed", packed, gzip_into(packed, sizeof packed, content, size));
    assert_is_the_export(report_on("packed"));
    write_file("cut", content, size / 2);
    assert_refused("keel report cut", 1, "cut: cannot read");
    free(content);
}

static void a_database_without_the_usual_tables_is_told_apart(void **state) {
    write_database("empty", STRINGS "CREATE VIEW CUPTI_ACTIVITY_KIND_KERNEL AS SELECT 1");
    assert_holds(run_well("keel report empty")->output, "no GPU work");
    write_database("graphs",
                   STRINGS "CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE(start, end, deviceId);"
                           "INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES (0, 50, 0)");
    assert_work(report_on("graphs"), "kernels", 1, 50);
    assert_holds(run_remarks("keel report graphs"), "--cuda-graph-trace=node");
    write_database("odd", STRINGS "CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY(start, end)");
    assert_refused("keel report odd", 1,
                   "odd: cannot read CUPTI_ACTIVITY_KIND_MEMCPY: no such column: copyKind");
    write_database("other", "CREATE TABLE people(name)");
    assert_refused("keel report other", 1, "is of no kind");
}

static void a_report_goes_through_nsys_or_gets_the_command(void **state) {
    const char *earlier = getenv("PATH");
    char *path = strdup(earlier ? earlier : "");
    write_text("-it's;.nsys-rep", "NVIDIA Tegra Profiler Report 2024");
    write_text("old.qdrep", "?");
    write_database("made", EXPORT);
    mkdir(scratch_path("temporary"), 0700);
    setenv("TMPDIR", scratch_path("temporary"), 1);
    setenv("PATH", scratch_folder(), 1);
    assert_refused("keel report old.qdrep", 1,
                   "\n  nsys export --type sqlite --output old.sqlite old.qdrep\n");
    assert_refused("keel report -- -it's;.nsys-rep", 1,
                   "--output './-it'\\''s;.sqlite' './-it'\\''s;.nsys-rep'\n");
    chmod(write_text("nsys", "#!/bin/sh\necho Processing\n"
                             "[ \"$1 $2 $3 $4 $6\" = \"export --type sqlite --output "
                             "./-it's;.nsys-rep\" ] && /bin/cp made \"$5\"\n"),
          0700);
    assert_is_the_export(report_on("-it's;.nsys-rep"));
    assert_refused("keel report old.qdrep", 1, "old.qdrep: nsys export failed with exit code 1");
    assert_int_equal(rmdir(scratch_path("temporary")), 0);
    unsetenv("TMPDIR");
    setenv("PATH", path, 1);
    free(path);
}

static void summaries_are_read_in_any_locale_and_version(void **state) {
    static const char *const spellings[][3] = {{"99.5", "1,234,000", "2,048.500"},
                                               {"99,5", "1.234.000", "2.048,500"},
                                               {"99,5", "1 234 000", "2048,500"}};
    for (int i = 0; i < COUNT(spellings); i++) {
        const char *share = spellings[i][0], *time = spellings[i][1];
        write_text("stats",
                   line_of("loss: 1\nloss: 2\nloss: 3\n ** OS Runtime Summary (osrt_sum):\n\n"
                           " Time (%%)  Total Time (ns)  Num Calls  Name\n ---  ---  ---  ---\n"
                           "  %s  %s  7  poll\n\nCUDA API Statistics:\n\n"
                           " Time(%%)  Total Time  Calls  Name\n  %s  %s  2  cuInit\n\n"
                           " Time (%%)  Total Time (us)  Instances  Name\n  %s  %s  3  f(a, b)\n\n"
                           " Time (%%)  Total Time (ns)  Count  Operation\n"
                           "  %s  %s  4  [CUDA memcpy HtoD]\n\n"
                           " Total  Operations  Average  Minimum  Maximum  Operation\n"
                           "  %s  4  1  1  1  [CUDA memcpy HtoD]\n",
                           share, time, share, time, share, time, share, time, spellings[i][2]));
        const json_t *report = report_on("stats");
        assert_work(report, "api", 2, 1234000);
        assert_work(report, "kernels", 3, 1234000000);
        assert_work(report, "memcpy", 4, 1234000);
        assert_close(FIGURE(report, "memcpy", "bytes"), 2048.5 * 1024, 0);
    }
}

static void tables_of_the_same_work_are_not_added_up(void **state) {
    write_text("stats",
               "Start (ns),Duration (ns),CorrId,Bytes (MB),Device,Name\n"
               "0,10,1,,A (1),\"f(a, b)\"\n30,10,2,0.5,A (1),[CUDA memcpy Device-to-Host]\n"
               "50,1\nProcessing\nTime (%),Total Time (ns),Instances,Name\n100.0,10,1,f\n");
    const json_t *report = report_on("stats");
    assert_work(report, "kernels", 1, 10);
    assert_close(FIGURE(report, "memcpy", "bytes"), 500000, 0);
    assert_close(number(report, "gpu_idle_share"), 0.5, 0);
    assert_holds(run_remarks("keel report stats"), "more than one table");
    assert_holds(run_remarks("keel report stats"), "line 4: left out");
    write_text("stats",
               " Start (ns)  Duration (ns)  GrdX  Bytes (MB)  Device  Strm  Name\n"
               " ----------  -------------  ----  ----------  ------  ----  ----\n"
               "          0             10     8              A (0)      7  f(a, b)\n"
               "         10              5             2.000  A (0)      7  [CUDA memset]\n");
    assert_work(report_on("stats"), "kernels", 1, 10);
    assert_close(FIGURE(report_on("stats"), "memset", "bytes"), 2e6, 0);
}

static void real_exports_give_their_known_figures(void **state) {
    static const struct {
        const char *file;
        double kernels, kernel_ns, distinct, short_names, copies, bytes, calls, call_ns, nvtx;
    } cases[] = {
        {"flame-torch-ex", 2482, 339300381, 23, 18, 122, 46796608, 5142, 282294307, 22},
        {"no-cuda"},
        {"nsys-ai-h100-2gpu", 3442, 44829522, 41, 15, 904, 110318980178, 5796, 1799142046, 16782},
        {"runtime-only", .calls = 12, .call_ns = 299292094, .nvtx = 6},
        {"vector-add", 1, 6300325739, 1, 1, 4608, 805306368, 7, 6672672427},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        const json_t *report = report_on(data_path(line_of("nsys/%s.sqlite", cases[i].file)));
        assert_work(report, "kernels", cases[i].kernels, cases[i].kernel_ns);
        assert_work(report, "api", cases[i].calls, cases[i].call_ns);
        assert_close(FIGURE(report, "kernels", "distinct"), cases[i].distinct, 0);
        assert_close(FIGURE(report, "memcpy", "count"), cases[i].copies, 0);
        assert_close(FIGURE(report, "memcpy", "bytes"), cases[i].bytes, 0);
        if (cases[i].kernels > 0)
            assert_close(FIGURE(report, "kernels", "distinct_short_names"), cases[i].short_names,
                         0);
        if (cases[i].nvtx > 0)
            assert_close(FIGURE(report, "ranges", "nvtx_rows"), cases[i].nvtx, 0);
    }
    const json_t *report = report_on(data_path("nsys/flame-torch-ex_cuda_gpu_trace.csv.gz"));
    assert_close(number(report, "events"), 2685, 0);
    assert_work(report, "kernels", 2482, 339300381);
    assert_close(FIGURE(report, "memcpy", "count"), 122, 0);
    report = report_on(data_path("nsys/nsys-stats-2024.6.txt"));
    assert_work(report, "kernels", 7328, 3389068613);
    assert_work(report, "api", 9493, 10794695126);
    assert_work(report, "memcpy", 294, 4460346194);
    assert_close(FIGURE(report, "kernels", "summary_rows"), 23, 0);
    assert_close(FIGURE(report, "api", "summary_rows"), 18, 0);
    assert_close(FIGURE(report, "memcpy", "summary_rows"), 1, 0);
}

RUN_TESTS(TEST(an_export_is_read_plain_or_gzipped_under_any_name),
          TEST(a_database_without_the_usual_tables_is_told_apart),
          TEST(a_report_goes_through_nsys_or_gets_the_command),
          TEST(summaries_are_read_in_any_locale_and_version),
          TEST(tables_of_the_same_work_are_not_added_up),
          TEST(real_exports_give_their_known_figures))
