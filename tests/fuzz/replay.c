/* Runs every seed and every finding through its target, with no libFuzzer. */
#include "fuzz.h"
#include "os/path.h"

#include <glob.h>
#include <stdio.h>

enum {
    LONGEST_INPUT = 1 << 16
};

static bool replay(const fuzz_target *target, const char *path) {
    static uint8_t data[LONGEST_INPUT];
    FILE *file = fopen(path, "re");
    FUZZ_REQUIRE(file);
    size_t size = fread(data, 1, sizeof data, file);
    FUZZ_REQUIRE(feof(file) && fclose(file) == 0);
    fprintf(stderr, "%s\n", path);
    return fuzz_one(target, data, size);
}

/* A seed that keel refuses would leave the fuzzer outside the parser, so that is a failure too. */
static int count_failures(const fuzz_target *target, const char *folder, bool are_seeds) {
    glob_t found = {0};
    glob(KEEL_PATH(KEEL_PATH(folder, target->name), "*"), 0, NULL, &found);
    FUZZ_REQUIRE(found.gl_pathc > 0 || !are_seeds);
    int failures = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (!replay(target, found.gl_pathv[i]) && are_seeds) {
            fputs("  is refused; KEEL_FUZZ_SHOW=1 shows why\n", stderr);
            failures++;
        }
    }
    globfree(&found);
    return failures;
}

int main(void) {
    int failures = 0;
    for (const fuzz_target *target = fuzz_targets; target->name; target++)
        failures +=
            count_failures(target, "seeds", true) + count_failures(target, "findings", false);
    return failures > 0;
}
