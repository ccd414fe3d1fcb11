/* Making and releasing a communicator over MPI. */
#include "mpi/link.h"

#include "base/options.h"

#include <keel/mpi.h>

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/* Links that are open or have failed. MPI_Finalize would wait for ranks that wait on one; a rank
 * that exits without it makes the launcher end the job. */
static atomic_int unfinished;

bool keel_mpi_check(keel_mpi_link *link, const char *call, int code) {
    if (code != MPI_SUCCESS && !*link->failure) {
        char words[MPI_MAX_ERROR_STRING] = "";
        MPI_Error_string(code, words, &(int){0});
        snprintf(link->failure, sizeof link->failure, "%s failed: %s", call, words);
    }
    return !*link->failure;
}

static bool is_finalized(void) {
    int finalized = 0;
    MPI_Finalized(&finalized);
    return finalized;
}

static bool is_initialized(void) {
    int initialized = 0;
    MPI_Initialized(&initialized);
    return initialized;
}

static void finalize(void) {
    if (unfinished == 0 && !is_finalized())
        MPI_Finalize();
}

static void release(void *user) {
    keel_mpi_link *link = user;
    if (!*link->failure && !is_finalized())
        MPI_Comm_free(&link->group);
    if (!*link->failure) /* or else MPI may still write to it */
        free(link->collected);
    free(link->requests);
    unfinished -= !*link->failure;
    free(link);
}

static keel_mpi_link *new_link(void) {
    keel_mpi_link *link = calloc(1, sizeof *link);
    unfinished++;
    if (link)
        keel_options_init(&link->communicator, sizeof link->communicator,
                          &(keel_communicator){.ranks = 1, .user = link, .release = release},
                          sizeof link->communicator);
    return link;
}

static const keel_communicator no_memory = {sizeof no_memory, KEEL_OPTIONS_MARKER, .ranks = 1,
                                            .failure = "out of memory for a communicator"};

static const keel_communicator *refuse(keel_mpi_link *link, const char *reason) {
    if (!*link->failure)
        snprintf(link->failure, sizeof link->failure, "%s", reason);
    link->communicator.failure = link->failure;
    return &link->communicator;
}

static const keel_communicator *open_link(keel_mpi_link *link, MPI_Comm given) {
    int rank, ranks;
    if (given == MPI_COMM_NULL || !KEEL_MPI(link, MPI_Comm_dup, given, &link->group) ||
        !KEEL_MPI(link, MPI_Comm_set_errhandler, link->group, MPI_ERRORS_RETURN) ||
        !KEEL_MPI(link, MPI_Comm_rank, link->group, &rank) ||
        !KEEL_MPI(link, MPI_Comm_size, link->group, &ranks) || !keel_mpi_share_machine(link))
        return refuse(link, "mpi_adopt: the communicator is MPI_COMM_NULL");
    link->communicator.rank = rank;
    link->communicator.ranks = ranks;
    keel_mpi_set_functions(&link->communicator);
    return &link->communicator;
}

/* A context may move between threads, but only one uses it at a time. */
const keel_communicator *keel_mpi_world(void) {
    keel_mpi_link *link = new_link();
    if (!link)
        return &no_memory;
    if (is_finalized())
        return refuse(link, "mpi_world: MPI has been finalised");
    if (!is_initialized() &&
        (!KEEL_MPI(link, MPI_Init_thread, NULL, NULL, MPI_THREAD_SERIALIZED, &(int){0}) ||
         atexit(finalize) != 0))
        return refuse(link, "mpi_world: out of memory");
    return open_link(link, MPI_COMM_WORLD);
}

const keel_communicator *keel_mpi_adopt(int64_t handle) {
    keel_mpi_link *link = new_link();
    if (!link)
        return &no_memory;
    if (!is_initialized() || is_finalized())
        return refuse(link, "mpi_adopt: MPI is not initialized, or has been finalized");
    return open_link(link, MPI_Comm_f2c((MPI_Fint)handle));
}
