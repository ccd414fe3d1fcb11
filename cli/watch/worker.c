#include "watch/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

bool keel_start_worker(keel_worker *self, keel_error *error, const char *name,
                       void (*work)(int socket, void *user), void *user) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return keel_error_set_system(error, name, "start", errno);
    pid_t child = fork();
    if (child == 0) {
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, NULL);
        prctl(PR_SET_NAME, name);
        close(ends[0]);
        dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
        work(ends[1], user);
        _exit(0);
    }
    if (child > 0) {
        *self = (keel_worker){child, ends[0]};
    } else {
        keel_error_set_system(error, name, "start", errno);
        close(ends[0]);
    }
    close(ends[1]);
    return child > 0;
}
