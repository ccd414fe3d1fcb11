/* A program that runs its tests on each instruction set of this processor. */
#ifndef KEEL_TESTS_SUPPORT_EVERY_SET_H
#define KEEL_TESTS_SUPPORT_EVERY_SET_H

#include "support/harness.h"

#define RUN_TESTS_ON_EVERY_SET(...)                                                                \
    int main(void) {                                                                               \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        int failures = 0;                                                                          \
        for (const char *const *isa = instruction_sets(); *isa; isa++) {                           \
            print_message("on %s\n", *isa);                                                        \
            setenv("KEEL_ISA", *isa, 1);                                                           \
            failures += cmocka_run_group_tests(tests, NULL, NULL);                                 \
        }                                                                                          \
        return failures != 0;                                                                      \
    }

#endif
