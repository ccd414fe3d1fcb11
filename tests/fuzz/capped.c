#include "capped.h"

#include "support/gzip.h"

#include <sched.h>
#include <sys/resource.h>

/* The programs inherit both settings. Each further core would map a stack and an arena. */
void cap_memory(void) {
    if (SANITIZED) {
        print_message("skipped: the sanitizers map far more than 1 GB\n");
        skip();
    }
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET((size_t)sched_getcpu(), &cores);
    assert_int_equal(sched_setaffinity(0, sizeof cores, &cores), 0);
    assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){1000000000, 1000000000}), 0);
}

const char *write_bomb(const char *name, const void *start, size_t size, const char *unit,
                       size_t unit_size, int megabytes) {
    static char plain[MEGABYTE], packed[MEGABYTE / 64];
    FILE *file =
        fopen(write_file(name, packed, gzip_into(packed, sizeof packed, start, size)), "ae");
    for (size_t i = 0; i < sizeof plain; i++)
        plain[i] = unit[i % unit_size];
    size = gzip_into(packed, sizeof packed, plain, sizeof plain);
    for (int i = 0; i < megabytes; i++)
        assert_int_equal(fwrite(packed, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return scratch_path(name);
}
