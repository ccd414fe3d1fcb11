#include "devices/printing.h"

#include "app/secrets.h"
#include "base/escape.h"
#include "base/grid.h"
#include "base/number.h"
#include "devices/processes.h"

#include <math.h>
#include <stdio.h>

/* Empty for a process of another container, or one that is hidden. */
typedef struct identity {
    char name[64], owner[64];
} identity;

static identity identify(pid_t pid) {
    identity who = {0};
    keel_process process;
    if (keel_read_process(pid, &process) && keel_read_owner(pid, who.owner, sizeof who.owner))
        memcpy(who.name, process.name, sizeof who.name);
    return who;
}

static json_t *text_or_null(const char *text) {
    return *text ? keel_json_string(text) : json_null();
}

static json_t *whole_or_null(double value) {
    return fabs(value) < 0x1p63 ? json_integer((json_int_t)value) : json_null();
}

static json_t *describe(keel_error *error, const keel_unit *unit) {
    static const char *const kinds[] = {"cpu", "cuda", "opencl", "tpu"};
    json_t *pids = unit->knows_users ? json_array() : json_null();
    json_t *processes = unit->knows_users ? json_array() : json_null();
    for (int64_t i = 0; unit->knows_users && i < unit->users.count; i++) {
        const keel_user *user = &unit->users.items[i];
        identity who = identify(user->pid);
        keel_json_push(error, pids, json_integer(user->pid));
        keel_json_push(error, processes,
                       json_pack("{si so so so}", "pid", user->pid, "name", text_or_null(who.name),
                                 "user", text_or_null(who.owner), "memory_used",
                                 whole_or_null(user->bytes)));
    }
    const struct {
        const char *key;
        json_t *value;
    } members[] = {
        {"id", keel_json_string(unit->id)},
        {"kind", json_string(kinds[unit->kind])},
        {"name", text_or_null(unit->name)},
        {"uuid", text_or_null(unit->uuid)},
        {"in_use",
         unit->use == KEEL_USE_UNKNOWN ? json_null() : json_boolean(unit->use == KEEL_USE_BUSY)},
        {"pids", pids},
        {"memory_total", whole_or_null(unit->memory_total)},
        {"memory_used", whole_or_null(unit->memory_used)},
        {"utilization", whole_or_null(unit->utilization)},
        {"power_w", keel_json_number(unit->watts)},
        {"cores", whole_or_null(unit->cores)},
        {"index", whole_or_null(unit->kind == KEEL_UNIT_CUDA ? (double)unit->index : NAN)},
        {"claimed", json_boolean(unit->is_claimed)},
        {"processes", processes},
    };
    json_t *object = json_object();
    for (int i = 0; i < KEEL_COUNT(members); i++)
        keel_json_set(error, object, members[i].key, members[i].value);
    return object;
}

void keel_print_json(keel_memory *memory, json_t *value) {
    keel_text text = {0};
    if (keel_json_append(memory, &text, value, false))
        puts(text.items);
    keel_free(memory, text.items);
    json_decref(value);
}

static void add_figure(keel_memory *memory, keel_grid *grid, double value, const char *unit) {
    keel_grid_add(memory, grid, isnan(value) ? "-" : "%.0f%s", value, unit);
}

static void add_unit_row(keel_memory *memory, keel_grid *grid, const keel_unit *unit) {
    static const char *const uses[] = {"-", "free", "in use"};
    keel_grid_add(memory, grid, "%s", unit->id);
    keel_grid_add(memory, grid, isnan(unit->cores) ? "%s" : "%s, %.0f core%s", unit->name,
                  unit->cores, unit->cores == 1 ? "" : "s");
    keel_grid_add(memory, grid, "%s", unit->is_claimed ? "claimed" : uses[unit->use]);
    add_figure(memory, grid, unit->utilization, "%");
    add_figure(memory, grid, unit->memory_used / KEEL_MIB, " MiB");
    add_figure(memory, grid, unit->memory_total / KEEL_MIB, " MiB");
}

static void add_user_rows(keel_memory *memory, keel_grid *grid, const keel_unit *unit) {
    for (int64_t i = 0; i < unit->users.count; i++) {
        const keel_user *user = &unit->users.items[i];
        identity who = identify(user->pid);
        keel_grid_add(memory, grid, "%s", unit->id);
        keel_grid_add(memory, grid, "%d", user->pid);
        keel_grid_add(memory, grid, "%s", *who.owner ? who.owner : "-");
        add_figure(memory, grid, user->bytes / KEEL_MIB, " MiB");
        keel_grid_add(memory, grid, "%s", *who.name ? who.name : "-");
    }
}

static void print_tables(keel_memory *memory, const keel_unit *units, int64_t count) {
    keel_grid devices = {"lllrrr"}, users = {"lrlrl"};
    keel_grid_add_headings(memory, &devices, "device|name|state|load|memory used|total");
    keel_grid_add_headings(memory, &users, "device|pid|user|memory|process");
    int64_t headings = users.starts.count;
    for (int64_t i = 0; i < count; i++) {
        add_unit_row(memory, &devices, &units[i]);
        add_user_rows(memory, &users, &units[i]);
    }
    keel_text text = {0};
    if (keel_append_grid(memory, &text, &devices) && users.starts.count > headings &&
        keel_text_append(memory, &text, "\n"))
        keel_append_grid(memory, &text, &users);
    if (memory->error->code == KEEL_OK)
        fputs(text.items, stdout);
    keel_free(memory, text.items);
    keel_grid_free(memory, &devices);
    keel_grid_free(memory, &users);
}

void keel_print_units(keel_memory *memory, const keel_unit *units, int64_t count, bool json) {
    if (!json) {
        print_tables(memory, units, count);
        return;
    }
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++)
        keel_json_push(memory->error, list, describe(memory->error, &units[i]));
    keel_print_json(memory, list);
}

void keel_print_message(keel_memory *memory, const char *command, const char *message) {
    keel_text line = {0};
    bool escaped =
        keel_append_escaped(memory, &line, keel_without_secrets(message).text, KEEL_IN_TERMINAL);
    fprintf(stderr, "%s: %s\n", command, escaped ? line.items : "out of memory");
    keel_free(memory, line.items);
}
