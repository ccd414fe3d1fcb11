/* What the ranks of one machine share. */
#include "base/integer.h"
#include "mpi/link.h"
#include "os/cores.h"

#include <sched.h>

/* A physical core counts in equal parts for the ranks that may run on it. So a rank that the
 * launcher has bound to cores of its own keeps them all. */
static bool count_cores(keel_mpi_link *link, MPI_Comm machine, int neighbours) {
    cpu_set_t allowed;
    bool is_known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    int own[CPU_SETSIZE] = {0}, users[CPU_SETSIZE];
    for (int processor = 0; is_known && processor < CPU_SETSIZE; processor++)
        if (CPU_ISSET((size_t)processor, &allowed))
            own[keel_first_sibling(KEEL_PROCESSORS_FOLDER, processor)] = 1;
    if (!KEEL_MPI(link, MPI_Allreduce, own, users, CPU_SETSIZE, MPI_INT, MPI_SUM, machine))
        return false;
    double share = is_known ? 0 : (double)keel_usable_cores() / neighbours;
    for (size_t core = 0; core < CPU_SETSIZE; core++)
        share += own[core] ? 1.0 / users[core] : 0;
    int64_t cores = (int64_t)(share + 1e-6),
            quota = keel_cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup");
    link->communicator.cores =
        keel_larger(quota > 0 ? keel_smaller(cores, quota / neighbours) : cores, 1);
    return true;
}

bool keel_mpi_share_machine(keel_mpi_link *link) {
    MPI_Comm machine;
    int local_rank = 0, neighbours = 1;
    if (!KEEL_MPI(link, MPI_Comm_split_type, link->group, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL,
                  &machine))
        return false;
    if (KEEL_MPI(link, MPI_Comm_rank, machine, &local_rank) &&
        KEEL_MPI(link, MPI_Comm_size, machine, &neighbours))
        count_cores(link, machine, neighbours);
    link->communicator.local_rank = local_rank;
    return KEEL_MPI(link, MPI_Comm_free, &machine);
}
