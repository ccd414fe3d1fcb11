/* The inside of a communicator over MPI. */
#ifndef KEEL_MPI_LINK_H
#define KEEL_MPI_LINK_H

#include <keel/ranks.h>

#include <mpi.h>

typedef struct keel_mpi_link {
    keel_communicator communicator;
    MPI_Comm group;
    struct keel_mpi_sum *sums; /* those that have not ended, the oldest first */
    MPI_Request *requests;     /* of the oldest, with room for two for each rank */
    int request_count;
    char *collected;                         /* the other ranks' values, which it is about to add */
    char failure[MPI_MAX_ERROR_STRING + 64]; /* empty while all is well */
} keel_mpi_link;

/* Keeps the first failure, and returns whether there is none. */
bool keel_mpi_check(keel_mpi_link *link, const char *call, int code);
#define KEEL_MPI(link, name, ...) keel_mpi_check(link, #name, name(__VA_ARGS__))

/* collectives.c. Fills in the communicator's functions, but for `release`. */
void keel_mpi_set_functions(keel_communicator *communicator);

/* machine.c. Fills in its local rank and its cores. */
bool keel_mpi_share_machine(keel_mpi_link *link);

#endif
