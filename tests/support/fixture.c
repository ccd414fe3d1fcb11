#include "support/fixture.h"

static const char *fixture_text(void) {
    static char text[1 << 20];
    if (!text[0]) {
        FILE *file = fopen(KEEL_SOURCE_FOLDER "/tests/fixtures/pytorch.txt", "r");
        assert_non_null(file);
        assert_in_range(fread(text, 1, sizeof text, file), 1, sizeof text - 1);
        fclose(file);
    }
    return text;
}

/* A line is the name, a letter for float, integer or bool, the rank, the sizes and the values. */
keel_tensor *fixture(keel_context *where, const char *prefix, const char *name, keel_dtype dtype) {
    char key[128];
    int length = snprintf(key, sizeof key, "\n%s.%s ", prefix, name);
    char *next = strstr(fixture_text(), key);
    if (!next)
        return NULL;
    char kind = next[length];
    int rank = (int)strtol(next + length + 1, &next, 10);
    int64_t shape[KEEL_MAX_RANK], count = 1;
    for (int axis = 0; axis < rank; axis++)
        count *= shape[axis] = strtoll(next, &next, 10);
    double *values = calloc((size_t)count + 1, sizeof(double));
    for (int64_t i = 0; i < count; i++)
        values[i] = strtod(next, &next);
    keel_tensor *tensor = keel_from_data(where, values, KEEL_F64, rank, shape);
    free(values);
    return keel_cast(tensor, kind == 'f' ? dtype : kind == 'i' ? KEEL_I64 : KEEL_BOOL);
}
