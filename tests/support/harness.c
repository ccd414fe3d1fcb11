#include "base/memory.h"

/* Last, since it declares a variable with the name of the other's parameters. */
#include "support/harness.h"
#include "tensor/object.h"

#include <ftw.h>
#include <limits.h>
#include <locale.h>
#include <sys/stat.h>

keel_context *context;
test_allocator context_allocator;

static void *allocate(void *user, size_t bytes, size_t alignment) {
    test_allocator *allocator = user;
    allocator->requests++;
    if (bytes > (size_t)1 << 36 || allocator->requests == allocator->fail_at ||
        (allocator->fail_from > 0 && allocator->requests >= allocator->fail_from))
        return NULL;
    allocator->live_blocks++;
    allocator->live_bytes += (int64_t)bytes;
    allocator->granted_bytes += (int64_t)bytes;
    /* Bytes that make NaN in every float type, so that a value never written shows. */
    return memset(aligned_alloc(alignment, bytes), 0xFF, bytes);
}

static void release(void *user, void *block, size_t bytes) {
    test_allocator *allocator = user;
    allocator->live_blocks--;
    allocator->live_bytes -= (int64_t)bytes;
    free(block);
}

keel_context_options counting_options(test_allocator *allocator) {
    keel_context_options options;
    keel_context_options_init(&options, sizeof options);
    options.allocate = allocate;
    options.release = release;
    options.allocator_user = allocator;
    return options;
}

keel_context *open_context(test_allocator *allocator, const char *isa, int threads) {
    keel_context_options options = counting_options(allocator);
    options.isa = isa;
    options.threads = threads;
    return keel_context_new(&options);
}

void stop_reusing_memory(keel_context *where) {
    keel_trim_memory(where);
    keel_context_memory(where)->keeps_no_blocks = true;
}

void close_context(test_allocator *allocator, keel_context *closing) {
    keel_context_free(closing);
    assert_int_equal(allocator->live_blocks, 0);
    assert_int_equal(allocator->live_bytes, 0);
}

int set_up_context(void **state) {
    context_allocator = (test_allocator){0};
    context = open_context(&context_allocator, NULL, 3);
    return !keel_ok(context);
}

int tear_down_context(void **state) {
    bool ok = keel_ok(context);
    if (!ok)
        print_error("the test left an error: %s\n", keel_error_message(context));
    close_context(&context_allocator, context);
    return !ok;
}

const char *const *instruction_sets(void) {
    static const char *const all[] = {"scalar", "avx2", "avx512", "avx512bf16", "neon"};
    static const char *present[COUNT(all) + 1];
    if (present[0])
        return present;
    for (int i = 0, count = 0; i < COUNT(all); i++) {
        test_allocator allocator = {0};
        keel_context *probe = open_context(&allocator, all[i], 1);
        print_message("instruction set %s: %s\n", all[i],
                      keel_ok(probe) ? "tested" : "skipped, not on this processor");
        if (keel_ok(probe))
            present[count++] = all[i];
        close_context(&allocator, probe);
    }
    return present;
}

double draw_real(uint64_t *seed) {
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    uint64_t bits = (*seed ^ *seed >> 29) * 0x9E3779B97F4A7C15u;
    return (double)(bits >> 11) * 0x1p-53;
}

int64_t draw(uint64_t *seed, int64_t limit) {
    return (int64_t)(draw_real(seed) * (double)limit);
}

keel_tensor *vector_of(keel_dtype dtype, int64_t count, const double *values) {
    return keel_cast(keel_from_data(context, values, KEEL_F64, 1, &count), dtype);
}

double *values_of(keel_tensor *tensor) {
    double *values = calloc((size_t)keel_numel(tensor) + 1, sizeof(double));
    if (!keel_read(tensor, values, KEEL_F64, keel_numel(tensor)))
        fail_msg("no values: %s",
                 keel_error_message(tensor ? keel_tensor_context(tensor) : context));
    return values;
}

bool is_close(double actual, double expected, double tolerance) {
    if (!isfinite(expected))
        return actual == expected || (isnan(actual) && isnan(expected));
    return fabs(actual - expected) <= tolerance * (1 + fabs(expected));
}

void check_close(const char *what, double actual, double expected, double tolerance) {
    if (!is_close(actual, expected, tolerance))
        fail_msg("%s: %.17g, not %.17g", what, actual, expected);
}

void check_values(const char *what, keel_tensor *actual, double tolerance, int64_t count,
                  const double *expected) {
    if (!actual || keel_numel(actual) != count)
        fail_msg("%s: %lld values, not %lld; %s", what, (long long)keel_numel(actual),
                 (long long)count, keel_error_message(context));
    double *values = values_of(actual);
    for (int64_t i = 0; i < count; i++)
        if (!is_close(values[i], expected[i], tolerance))
            fail_msg("%s: value %lld of %lld is %.17g, not %.17g", what, (long long)i,
                     (long long)count, values[i], expected[i]);
    free(values);
}

void check_same(const char *what, keel_tensor *actual, keel_tensor *expected, double tolerance) {
    double *values = values_of(expected);
    check_values(what, actual, tolerance, keel_numel(expected), values);
    free(values);
    if (keel_rank(actual) != keel_rank(expected) ||
        memcmp(keel_sizes(actual), keel_sizes(expected),
               (size_t)keel_rank(actual) * sizeof(int64_t)) != 0)
        fail_msg("%s: the shapes differ", what);
}

void check_error(const char *what, keel_context *where, keel_status code, const char *text) {
    if (keel_error_code(where) != code || !strstr(keel_error_message(where), text))
        fail_msg("%s: error %d \"%s\", not error %d with \"%s\"", what, keel_error_code(where),
                 keel_error_message(where), code, text);
    keel_clear_error(where);
}

static char folder[] = "/tmp/keel-test-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    return remove(path);
}

static void remove_folder(void) {
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_folder(void) {
    static bool made;
    if (!made) {
        assert_non_null(mkdtemp(folder));
        atexit(remove_folder);
        made = true;
    }
    return folder;
}

const char *write_file(const char *name, const void *data, size_t size) {
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", scratch_folder(), name);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(data, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return path;
}

/* LOCPATH is set only meanwhile. Under it glibc leaks at each start of keel, and the sanitizer
 * takes a tenth of a second to find that leak among its suppressions. */
void use_german_locale(void) {
    const char *locales = getenv("KEEL_TEST_LOCALES");
    if (locales)
        setenv("LOCPATH", locales, 1);
    bool is_set = setlocale(LC_ALL, "de_DE.UTF-8") != NULL;
    unsetenv("LOCPATH");
    if (!is_set) {
        print_message("skipped for want of a German locale, which scripts/test makes\n");
        skip();
    }
}
