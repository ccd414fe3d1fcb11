#include "app/launcher.h"

#include "base/number.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY "libkeel-mpi.so.1"

/* mpirun inside a Slurm job sets both, so it comes first. SLURM_NTASKS would not do, since the
 * batch script itself has it. PMIx alone gives no size. */
static const struct launcher {
    const char *rank, *size;
} launchers[] = {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                 {"PMI_RANK", "PMI_SIZE"},
                 {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
                 {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
                 {"PMIX_RANK", NULL}};

/* 0 if it is absent. */
static int64_t number_in(const char *variable) {
    const char *text = variable ? getenv(variable) : NULL;
    int64_t number = 0;
    return text && keel_parse_integer(text, &number) ? number : 0;
}

static bool has_terminal(void) {
    int terminal = open("/dev/tty", O_RDONLY | O_NOCTTY | O_CLOEXEC);
    return terminal >= 0 && close(terminal) == 0;
}

/* The shell of `srun --pty` is task 0 of a step whose other tasks have ended, and what is typed
 * there inherits its variables. An srun that is typed there passes SLURM_PTY_PORT on too, but its
 * tasks have no terminal. Open MPI's mpirun, Hydra and MVAPICH set variables of their own. */
static bool is_in_slurm_shell(void) {
    if (!getenv("SLURM_PTY_PORT") || number_in("SLURM_PROCID") != 0 ||
        getenv("OMPI_COMM_WORLD_SIZE") || getenv("MPI_LOCALNRANKS") ||
        getenv("MV2_COMM_WORLD_SIZE"))
        return false;
    int64_t task = number_in("SLURM_TASK_PID");
    return task == 0 || (task != getpid() && has_terminal());
}

static const struct launcher *find_launcher(void) {
    if (is_in_slurm_shell())
        return NULL;
    for (int i = 0; i < KEEL_COUNT(launchers); i++)
        if (getenv(launchers[i].size ? launchers[i].size : launchers[i].rank))
            return &launchers[i];
    return NULL;
}

bool keel_is_rank_0(void) {
    const struct launcher *launcher = find_launcher();
    return !launcher || number_in(launcher->rank) == 0;
}

void keel_print_on_rank_0(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (keel_is_rank_0())
        vfprintf(stderr, format, arguments);
    va_end(arguments);
}

/* Open MPI's plugins look for its symbols, so the library is loaded globally. */
static const keel_communicator *load_world(keel_error *error, const char *variable) {
    const char *file = getenv("KEEL_MPI_LIBRARY");
    void *library = dlopen(file && *file ? file : LIBRARY, RTLD_NOW | RTLD_GLOBAL);
    void *symbol = library ? dlsym(library, "keel_mpi_world") : NULL;
    if (!symbol) {
        keel_error_set(error, KEEL_ERROR_RANKS,
                       "a launcher has started several processes (%s is set), but keel's support "
                       "for MPI cannot be loaded: %s. Build keel where MPI is installed, or set "
                       "KEEL_MPI_LIBRARY to the path of " LIBRARY ".",
                       variable, dlerror());
        return NULL;
    }
    const keel_communicator *(*world)(void);
    memcpy(&world, &symbol, sizeof world);
    return world();
}

const keel_communicator *keel_join_launched_ranks(keel_error *error) {
    const struct launcher *launcher = find_launcher();
    int64_t ranks = launcher ? number_in(launcher->size) : 1;
    if (!launcher || (launcher->size && ranks <= 1))
        return NULL;
    const keel_communicator *world =
        load_world(error, launcher->size ? launcher->size : launcher->rank);
    if (!world || world->failure || world->ranks > 1 ||
        (ranks <= 1 && number_in(launcher->rank) == 0))
        return world;
    keel_error_set(error, KEEL_ERROR_RANKS,
                   "a launcher has started several processes, but MPI finds this one alone. Use "
                   "the mpirun of the MPI that keel was built with, or srun --mpi=pmix.");
    world->release(world->user);
    return NULL;
}

bool keel_is_launched(void) {
    return find_launcher() != NULL;
}
