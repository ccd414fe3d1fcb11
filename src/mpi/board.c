/* Memory that all the ranks map, if they are on one machine.
 *
 * MPI's own windows would do, but freeing one waits for every rank, and a rank may free its context
 * long before the others. */
#include "mpi/link.h"
#include "os/environment.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* MPI needs room there too, and a container may have little. */
enum {
    ROOM_PER_BYTE = 4
};

static size_t board_bytes(const keel_mpi_link *link) {
    return 2 * (size_t)link->communicator.ranks * KEEL_MPI_SLOT_BYTES;
}

/* Its pages are taken now, since a full file system would later end the process with SIGBUS. */
static bool create_file(char *path, size_t bytes) {
    int file = mkostemp(path, O_CLOEXEC);
    if (file < 0)
        return false;
    struct statvfs room;
    bool is_made = fstatvfs(file, &room) == 0 &&
                   room.f_bavail * room.f_frsize >= ROOM_PER_BYTE * bytes &&
                   posix_fallocate(file, 0, (off_t)bytes) == 0;
    close(file);
    if (!is_made)
        unlink(path);
    return is_made;
}

static char *map_file(const char *path, size_t bytes) {
    int file = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (file < 0)
        return NULL;
    void *board = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return board == MAP_FAILED ? NULL : board;
}

/* The last rank can tell by its local rank whether all are on its machine. */
bool keel_mpi_open_board(keel_mpi_link *link) {
    int last = (int)link->communicator.ranks - 1;
    bool is_wanted = strcmp(keel_variable_or("KEEL_SHARED_MEMORY", "1"), "0") != 0;
    char path[] = "/dev/shm/keel-XXXXXX";
    bool creates = is_wanted && last > 0 && link->communicator.rank == last &&
                   link->communicator.local_rank == last && create_file(path, board_bytes(link));
    if (!creates)
        *path = '\0';
    if (KEEL_MPI(link, MPI_Bcast, path, sizeof path, MPI_CHAR, last, link->group) && is_wanted &&
        *path)
        link->board = map_file(path, board_bytes(link));
    int all_have_it = link->board != NULL;
    if (*link->failure ||
        !KEEL_MPI(link, MPI_Allreduce, MPI_IN_PLACE, &all_have_it, 1, MPI_INT, MPI_MIN,
                  link->group) ||
        !all_have_it)
        keel_mpi_close_board(link);
    if (creates)
        unlink(path);
    return !*link->failure;
}

void keel_mpi_close_board(keel_mpi_link *link) {
    if (link->board)
        munmap(link->board, board_bytes(link));
    link->board = NULL;
}
