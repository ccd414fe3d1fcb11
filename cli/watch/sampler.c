#include "watch/sampler.h"

#include "os/clock.h"

#include <math.h>
#include <sys/wait.h>

/* A short command's peak would fall between the rows, so early on there are looks between them. */
#define SHORTEST_GAP_SECONDS 0.05
#define GAP_SHARE 0.2 /* of the time so far */

/* NVML gives the ids that the host uses. In a container they name no process, or the wrong one,
 * and it cannot be told whether they are the command's. */
static double bytes_on(const keel_process_tree *tree, const keel_unit *gpu) {
    double bytes = 0;
    bool has_member = false, has_unseen = false;
    for (int64_t i = 0; i < gpu->users.count; i++) {
        const keel_user *user = &gpu->users.items[i];
        has_unseen |= !keel_find_process(&tree->seen, user->pid);
        if (keel_is_member(tree, user->pid)) {
            has_member = true;
            bytes += user->bytes;
        }
    }
    return gpu->knows_users && (has_member || !has_unseen) ? bytes : NAN;
}

static bool is_sampled(const keel_sampler *self, const keel_unit *unit) {
    return unit->kind == KEEL_UNIT_CUDA && (!self->claimed || unit == self->claimed);
}

/* With a row, it adds one to the log for each GPU, or one with none. */
static void sample_gpus(keel_sampler *self, keel_sample_row *row) {
    double sum = 0;
    for (int64_t i = 0; i < self->inventory->units.count; i++) {
        keel_unit *unit = &self->inventory->units.items[i];
        if (!is_sampled(self, unit))
            continue;
        keel_refresh_nvidia(self->inventory, unit);
        double bytes = bytes_on(self->tree, unit);
        self->has_doubts |= isnan(bytes);
        self->knows_gpu |= !isnan(bytes);
        sum += isnan(bytes) ? 0 : bytes;
        if (row) {
            row->gpu = unit;
            row->command_gpu_bytes = bytes;
            keel_sample_log_add(self->log, row);
        }
    }
    if (row && !row->gpu)
        keel_sample_log_add(self->log, row);
    self->most_gpu_bytes = fmax(self->most_gpu_bytes, sum);
}

/* The times can fall: a parent that ignores SIGCHLD is not credited with its children's. */
static keel_process_tree_total count(keel_sampler *self) {
    keel_process_tree_total now = keel_measure_process_tree(self->tree);
    self->most.user_seconds = fmax(self->most.user_seconds, now.user_seconds);
    self->most.system_seconds = fmax(self->most.system_seconds, now.system_seconds);
    self->most.resident_bytes = fmax(self->most.resident_bytes, now.resident_bytes);
    return now;
}

bool keel_sampler_take(keel_sampler *self) {
    double now = keel_seconds(), elapsed = now - self->tree->began;
    keel_process_tree_total total = count(self);
    bool is_row = now >= self->next_row;
    keel_sample_row row = {now - self->origin, 0, total.resident_bytes, total.processes};
    if (is_row) {
        double cpu_seconds = total.user_seconds + total.system_seconds;
        if (self->row_time > 0)
            row.cpu_percent =
                100 * fmax(cpu_seconds - self->row_cpu_seconds, 0) / (now - self->row_time);
        self->row_time = now;
        self->row_cpu_seconds = cpu_seconds;
        self->next_row = now + self->interval - fmod(elapsed, self->interval);
    }
    sample_gpus(self, is_row ? &row : NULL);
    self->next_sample = fmin(self->next_row, now + fmax(SHORTEST_GAP_SECONDS, GAP_SHARE * elapsed));
    return is_row;
}

keel_cost keel_sampler_cost(keel_sampler *self) {
    const keel_process_tree *tree = self->tree;
    count(self);
    int signal = WIFSIGNALED(tree->status) ? WTERMSIG(tree->status) : 0;
    bool knows_gpu = self->most_gpu_bytes > 0 || (self->knows_gpu && !self->has_doubts);
    return (keel_cost){
        signal ? 128 + signal : WEXITSTATUS(tree->status),
        signal,
        {[KEEL_WALL_SECONDS] = tree->ended - tree->began,
         [KEEL_USER_SECONDS] = self->most.user_seconds,
         [KEEL_SYSTEM_SECONDS] = self->most.system_seconds,
         [KEEL_PEAK_RSS_MB] = fmax(self->most.resident_bytes, tree->largest_bytes) / 1e6,
         [KEEL_PEAK_GPU_MB] = knows_gpu ? self->most_gpu_bytes / 1e6 : NAN}};
}
