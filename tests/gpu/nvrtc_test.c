/* Every kernel that the other tests have left in the cache compiles for NVIDIA's GPUs. */
#include "devices/cuda/nvrtc.h"
#include "os/contents.h"
#include "support/devices.h"
#include "tensor/object.h"

#include <glob.h>

static void compile(const keel_nvrtc *nvrtc, keel_memory *memory, const char *path,
                    int capability) {
    keel_contents *file = keel_contents_open(memory, path, SIZE_MAX);
    assert_non_null(file);
    keel_text binary = {0}, log = {0};
    nvrtcResult code;
    if (keel_nvrtc_compile(nvrtc, memory, (const char *)file->data, capability,
                           "--ptxas-options=--verbose", &binary, &log, &code))
        fail_msg("%s for sm_%d: %s", path, capability, log.items);
    /* The widest fused attention needs one register more than a thread can have. */
    bool may_spill_one = strstr((const char *)file->data, "#define KERNEL_attention_keys") != NULL;
    if (binary.count == 0 || !(strstr(log.items, " 0 bytes spill stores, 0 bytes spill loads") ||
                               (may_spill_one && strstr(log.items, " 4 bytes spill stores"))))
        fail_msg("%s spills registers on sm_%d: %s", path, capability, log.items);
    keel_free(memory, binary.items);
    keel_free(memory, log.items);
    keel_contents_release(file);
}

static void kernels_compile_with_no_spills(void **state) {
    keel_nvrtc nvrtc;
    char pattern[4096];
    snprintf(pattern, sizeof pattern, "%s/*-*", getenv("KEEL_KERNEL_CACHE"));
    glob_t files;
    if (!keel_load_nvrtc(&(keel_error){0}, KEEL_NVRTC_FILES, &nvrtc) ||
        glob(pattern, 0, NULL, &files) != 0) {
        print_message("skipped for want of NVRTC, or of kernels to compile\n");
        skip();
        return;
    }
    for (size_t i = 0; i < files.gl_pathc; i += (size_t)case_step(16))
        for (int capability = 80; capability <= 90; capability += 10)
            compile(&nvrtc, keel_context_memory(context), files.gl_pathv[i], capability);
    print_message("%zu kernels are in the cache\n", files.gl_pathc);
    globfree(&files);
}

RUN_TESTS(TEST(kernels_compile_with_no_spills))
