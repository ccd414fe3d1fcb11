#include "os/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

int keel_create_file(const char *path) {
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

bool keel_truncate_file(int file, uint64_t bytes) {
    return ftruncate(file, (off_t)bytes) == 0;
}

void keel_close_file(int file) {
    if (file >= 0)
        close(file);
}

int keel_lock_byte(const char *path, int32_t position) {
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    struct flock lock = {.l_type = F_WRLCK, .l_start = position, .l_len = 1};
    while (file >= 0 && fcntl(file, F_OFD_SETLKW, &lock) != 0 && errno == EINTR)
        continue;
    return file;
}

/* With a close alone, a child that was forked meanwhile would keep the lock. */
void keel_unlock_byte(int lockfile) {
    if (lockfile >= 0)
        fcntl(lockfile, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    keel_close_file(lockfile);
}
