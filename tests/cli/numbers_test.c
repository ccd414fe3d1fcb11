/* The two readers of a table's numbers, against each other and the C library. */
#include "data/table/short_number.h"
#include "features/cell.h"
#include "support/harness.h"

static void both_readers_agree_with_strtod(void **state) {
    uint64_t seed = 1;
    int64_t taken = 0;
    for (int round = 0; round < 200000; round++) {
        char cell[48] = "";
        size_t length = (size_t)draw(&seed, 26);
        for (size_t i = 0; i < sizeof cell - 1; i++)
            cell[i] = "0123456789000000..-,e /:\xC2"[draw(&seed, draw(&seed, 8) ? 16 : 25)];
        double quick;
        double thorough = NAN;
        if (!keel_read_short_number((keel_span){cell, length}, '.', &quick))
            continue;
        taken++;
        cell[length] = '\0';
        char *end;
        double expected = strtod(cell, &end);
        if (*end || !keel_read_number(keel_span_of(cell), '.', &thorough) || thorough != quick ||
            fabs(thorough - expected) > 1e-15 * fabs(expected))
            fail_msg("\"%s\": %.17g and %.17g", cell, quick, thorough);
    }
    assert_true(taken > 50000);
}

static void numbers_are_read_as_people_write_them(void **state) {
    static const struct {
        const char *cell;
        char mark;
        double value;
    } cases[] = {{"1,234.5", '.', 1234.5},
                 {"1.234,5", ',', 1234.5},
                 {"1 234,5", ',', 1234.5},
                 {"1'234", '.', 1234},
                 {"12,34,567", '.', 1234567},
                 {"(3.5)", '.', -3.5},
                 {"-$3.50", '.', -3.5},
                 {"3,50 \xE2\x82\xAC", ',', 3.5},
                 {"$ (4.25)", '.', -4.25},
                 {"$-", '.', 0},
                 {"$-3", '.', -3},
                 {"12.5%", '.', 0.125},
                 {"\xE2\x88\x92"
                  "2",
                  '.', -2},
                 {"1,5E-3", ',', 0.0015},
                 {"+.5", '.', 0.5},
                 {"1,5", '.', NAN},
                 {"0,123", '.', NAN},
                 {"1.2.3", '.', NAN},
                 {"0x10", '.', NAN},
                 {"1e", '.', NAN},
                 {"--1", '.', NAN},
                 {"$", '.', NAN},
                 {"2020-01-01", '.', NAN}};
    for (int i = 0; i < COUNT(cases); i++) {
        double value;
        if (!keel_read_number(keel_span_of(cases[i].cell), cases[i].mark, &value))
            value = NAN;
        check_close(cases[i].cell, value, cases[i].value, 1e-15);
    }
}

RUN_TESTS(TEST(both_readers_agree_with_strtod), TEST(numbers_are_read_as_people_write_them))
