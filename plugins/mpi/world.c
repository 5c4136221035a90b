/* Starting MPI, and finalising it. Both are for the link's thread, which is thus MPI's main one. */
#include <mpi.h>
#include <stdlib.h>

#include "wire.h"

tn_status tn__enter_world(uint32_t expected_rank, uint32_t expected_count, tn_error *error) {
    int begun = 0, provided = 0, rank = 0, count = 0, length;
    char library[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    MPI_Initialized(&begun);
    if (begun)
        return TN_FAIL(error, TN_ERROR_JOB_LOST,
                       "MPI has been started in this process before, and a process can join only once");
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided) != MPI_SUCCESS ||
        provided < MPI_THREAD_FUNNELED)
        return TN_FAIL(error, TN_ERROR_JOB_LOST, "MPI did not start for a program with threads");
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    /* From MPI 4, this one has the errors of calls that name no communicator. */
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &count);
    MPI_Get_library_version(library, &length);
    if ((uint32_t)rank == expected_rank && (uint32_t)count == expected_count)
        return TN_OK;
    const char *version = strstr(library, " Version");
    length = version ? (int)(version - library) : (int)strcspn(library, ":,\n");
    return TN_FAIL(error, TN_ERROR_JOB_LOST,
                   "the launcher made this rank %u of %u, but for %.*s it is rank %d of %d; use that library's "
                   "mpirun, or srun with --mpi=pmi2 or --mpi=pmix",
                   expected_rank, expected_count, length, library, rank, count);
}

static void pause_for(uint64_t nanoseconds) {
    nanosleep(&(struct timespec){0, (long)nanoseconds}, NULL);
}

typedef struct sign {
    char name[32];
} sign;

static sign sign_of(uint32_t rank) {
    sign made;
    snprintf(made.name, sizeof made.name, "tenon-parting-%u", rank);
    return made;
}

static void await_sign(uint32_t rank) {
    char port[MPI_MAX_PORT_NAME];
    while (MPI_Lookup_name(sign_of(rank).name, MPI_INFO_NULL, port) != MPI_SUCCESS)
        pause_for(TN__SECOND / 200);
}

/* A barrier through the launcher's table of names, which moves no message. False if it keeps no such table. */
static bool meet_at_launcher(uint32_t rank, uint32_t count) {
    if (MPI_Publish_name(sign_of(rank).name, MPI_INFO_NULL, "none") != MPI_SUCCESS)
        return false;
    for (uint32_t other = 0; other < count; other++)
        await_sign(other);
    return true;
}

/* MPICH over UCX hangs in MPI_Finalize if a rank that is still looking for messages answers the leave-taking of
 * another: that one then waits outside MPI, and never answers in turn. So all must stop looking before any begins.
 * MPICH's own launcher, known by a variable, can see to that. Under another there is only a pause. */
void tn__leave_world(uint32_t rank, uint32_t count) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length;
    MPI_Get_library_version(library, &length);
    if (strstr(library, "ch4:ucx") && !(getenv("MPI_LOCALNRANKS") && meet_at_launcher(rank, count)))
        pause_for(TN__SECOND / 8);
    MPI_Finalize();
}
