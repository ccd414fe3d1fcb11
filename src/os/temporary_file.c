#include "os/temporary_file.h"

#include "os/path.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MOST_IN_MEMORY ((uint64_t)64 << 20)

int keel_open_temporary_file(keel_memory *memory, uint64_t bytes, const char *source) {
    const char *folder = getenv("TMPDIR");
    /* /tmp is itself in memory on many systems. */
    folder = folder && *folder ? folder : "/var/tmp";
    int file = bytes <= MOST_IN_MEMORY ? memfd_create("keel", MFD_CLOEXEC) : -1;
    if (file < 0) {
        keel_path path = keel_join_path(folder, "keel-XXXXXX");
        file = mkostemp(path.text, O_CLOEXEC);
        if (file >= 0)
            unlink(path.text);
    }
    /* Taking the room now finds a full disk before the work, and not after it. */
    if (file >= 0 && (bytes == 0 || fallocate(file, 0, 0, (off_t)bytes) == 0 ||
                      (errno == EOPNOTSUPP && ftruncate(file, (off_t)bytes) == 0)))
        return file;
    keel_error_set(memory->error, KEEL_ERROR_FILE,
                   "%s: cannot unpack its %" PRIu64
                   " bytes into %s: %s. TMPDIR names another folder.",
                   source, bytes, folder, strerror(errno));
    if (file >= 0)
        close(file);
    return -1;
}
