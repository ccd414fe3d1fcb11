#include "base/number.h"
#include "base/spans.h"
#include "os/contents.h"
#include "os/path.h"
#include "report/profile/nsight.h"

#include <math.h>
#include <sqlite3.h>

#define ACTIVITY "CUPTI_ACTIVITY_KIND_"
#define STRING(column) "(SELECT value FROM StringIds WHERE id = " column ")"
#define MOST_UNPACKED_BYTES ((size_t)16 << 30)
#define DIRECTION                                                                                  \
    "'Memcpy ' || CASE copyKind WHEN 1 THEN 'HtoD' WHEN 2 THEN 'DtoH' WHEN 3 THEN 'HtoA' "         \
    "WHEN 4 THEN 'AtoH' WHEN 5 THEN 'AtoA' WHEN 6 THEN 'AtoD' WHEN 7 THEN 'DtoA' "                 \
    "WHEN 8 THEN 'DtoD' WHEN 9 THEN 'HtoH' WHEN 10 THEN 'PtoP' WHEN 11 THEN 'HtoD' "               \
    "WHEN 12 THEN 'DtoH' WHEN 13 THEN 'DtoD' ELSE '' END"

/* Columns vary by version, so a name has a second source for where the first is missing. */
static const struct {
    const char *table;
    keel_work_kind kind;
    const char *names[2], *device_and_bytes;
} sources[] = {
    {ACTIVITY "KERNEL",
     KEEL_WORK_KERNEL,
     {STRING("demangledName"), STRING("shortName")},
     "deviceId, NULL"},
    {ACTIVITY "GRAPH_TRACE",
     KEEL_WORK_KERNEL,
     {"'[CUDA graph ' || graphId || ']'", "'[CUDA graph]'"},
     "deviceId, NULL"},
    {ACTIVITY "MEMCPY", KEEL_WORK_COPY, {DIRECTION}, "deviceId, bytes"},
    {ACTIVITY "MEMSET", KEEL_WORK_FILL, {"'Memset'"}, "deviceId, bytes"},
    {ACTIVITY "RUNTIME", KEEL_WORK_API, {STRING("nameId")}, "0, NULL"},
    {"NVTX_EVENTS", KEEL_WORK_RANGE, {"coalesce(text, " STRING("textId") ")", "text"}, "0, NULL"},
};

typedef struct reading {
    keel_report_input *input;
    keel_profile_totals *totals;
    sqlite3 *database;
} reading;

static void fail(const reading *self, const char *part) {
    (void)KEEL_BAD_DATA(self->input->memory, "%s: cannot read %s: %s", self->input->path, part,
                        sqlite3_errmsg(self->database));
}

static sqlite3_stmt *prepare(const reading *self, const char *query) {
    sqlite3_stmt *statement = NULL;
    sqlite3_prepare_v2(self->database, query, -1, &statement, NULL);
    return statement;
}

/* A view would not do: it can compute for ever. */
static bool has_table(const reading *self, const char *table) {
    sqlite3_stmt *statement =
        prepare(self, "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?");
    int result = statement && sqlite3_bind_text(statement, 1, table, -1, SQLITE_STATIC) == SQLITE_OK
                     ? sqlite3_step(statement)
                     : SQLITE_ERROR;
    if (result != SQLITE_ROW && result != SQLITE_DONE)
        fail(self, "the SQLite database");
    sqlite3_finalize(statement);
    return result == SQLITE_ROW;
}

/* The profiler tells versions of a call apart, as in cudaMemcpyAsync_v3020. */
static keel_span without_version(keel_span name) {
    size_t end = name.length;
    while (end > 0 && keel_is_digit(name.text[end - 1]))
        end--;
    bool has_one = end > 2 && end < name.length && memcmp(name.text + end - 2, "_v", 2) == 0;
    return (keel_span){name.text, has_one ? end - 2 : name.length};
}

static void add_row(const reading *self, sqlite3_stmt *row, keel_work_kind kind) {
    self->totals->events++;
    self->totals->nvtx_rows += kind == KEEL_WORK_RANGE;
    /* Marks and the names of domains have no end. */
    if (sqlite3_column_type(row, 1) == SQLITE_NULL)
        return;
    const char *name = (const char *)sqlite3_column_text(row, 2);
    double bytes = sqlite3_column_type(row, 4) == SQLITE_NULL ? NAN : sqlite3_column_double(row, 4);
    keel_work work = {kind,
                      keel_span_of(name ? name : "(no name)"),
                      {1, sqlite3_column_double(row, 1), bytes},
                      sqlite3_column_double(row, 0),
                      sqlite3_column_int64(row, 3)};
    if (kind == KEEL_WORK_API)
        work.name = without_version(work.name);
    keel_totals_add(self->input, self->totals, &work);
}

static void read_table(const reading *self, int source) {
    sqlite3_stmt *statement = NULL;
    for (int i = 0; i < 2 && !statement && sources[source].names[i]; i++) {
        char query[1024];
        keel_format(query, sizeof query, "SELECT start, [end] - start, %s, %s FROM %s",
                    sources[source].names[i], sources[source].device_and_bytes,
                    sources[source].table);
        statement = prepare(self, query);
    }
    int result = SQLITE_ERROR;
    while (statement && keel_sound(self->input->memory) &&
           (result = sqlite3_step(statement)) == SQLITE_ROW)
        add_row(self, statement, sources[source].kind);
    if (result != SQLITE_DONE)
        fail(self, sources[source].table);
    sqlite3_finalize(statement);
}

static void read_tables(const reading *self) {
    sqlite3_db_config(self->database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    if (!has_table(self, "StringIds"))
        return;
    self->totals->format = "Nsight Systems SQLite";
    for (int i = 0; i < KEEL_COUNT(sources) && keel_sound(self->input->memory); i++)
        if (has_table(self, sources[i].table))
            read_table(self, i);
    if (has_table(self, ACTIVITY "GRAPH_TRACE"))
        keel_input_warn(self->input, "each launch of a CUDA graph counts as one kernel; to see "
                                     "inside them, profile with --cuda-graph-trace=node");
    sqlite3_stmt *names =
        has_table(self, ACTIVITY "KERNEL") && !self->input->match
            ? prepare(self, "SELECT count(DISTINCT shortName) FROM " ACTIVITY "KERNEL")
            : NULL;
    if (names && sqlite3_step(names) == SQLITE_ROW)
        self->totals->short_names = sqlite3_column_int64(names, 0);
    sqlite3_finalize(names);
}

void keel_read_nsight_database(keel_report_input *input, const char *path, bool is_gzipped,
                               keel_profile_totals *totals) {
    keel_contents *unpacked =
        is_gzipped ? keel_contents_open(input->memory, path, MOST_UNPACKED_BYTES) : NULL;
    if (!keel_sound(input->memory))
        return;
    reading self = {input, totals};
    /* SQLite gives a meaning of its own to names such as "file:x" and ":memory:". */
    keel_path plain = keel_join_path(*path == '/' ? "" : ".", path);
    int result = sqlite3_open_v2(unpacked ? ":memory:" : plain.text, &self.database,
                                 SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, NULL);
    if (result == SQLITE_OK && unpacked)
        result = sqlite3_deserialize(self.database, "main", unpacked->data,
                                     (sqlite3_int64)unpacked->size, (sqlite3_int64)unpacked->size,
                                     SQLITE_DESERIALIZE_READONLY);
    if (result == SQLITE_OK)
        read_tables(&self);
    else
        fail(&self, "the SQLite database");
    sqlite3_close(self.database);
    keel_contents_release(unpacked);
}
