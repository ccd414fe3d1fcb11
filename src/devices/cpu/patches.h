/* Direct convolution: matrix products over patches.
 *
 * A patch is what one position of the small image sees of the large one. Only a block of patches
 * exists at a time, in a thread's own cache. With P the patches, S the small image and W the
 * weights: a convolution is S = P W, its transpose adds P = S W' into the large image, and the
 * weights' gradient is S' P.
 *
 * A block is part of one image, or if images are small a stack of whole ones. Where the
 * processor multiplies pairs of bf16, a pair of channels is gathered as one word, which the product
 * reads as it is. */
#ifndef KEEL_DEVICES_CPU_PATCHES_H
#define KEEL_DEVICES_CPU_PATCHES_H

#include "devices/cpu/convolution.h"
#include "devices/cpu/gemm.h"

typedef struct keel_patches_job {
    const keel_cpu *cpu;
    const keel_kernels *kernels;
    keel_kernel kernel;
    const keel_view *large, *small, *weight;
    char *turned; /* the weight as [outputs, depth], in the order of a patch */
    const char *bias;
    keel_dtype dtype, precision, gathered; /* the last is that of the patches */
    keel_patches patches;
    int64_t bytes, images, groups, depth, outputs; /* the last two within a group */
    int64_t positions;                             /* of one small image */
    int64_t stack, stacks;                         /* images that go together */
    int64_t block, blocks;                         /* of a stack's positions */
    int64_t patch_stride; /* in elements, where `patches` has it in words */
    int64_t slices;       /* of the blocks, each with its own sum of weights */
    int64_t bands;        /* for threads beyond those: of the outputs, or the transpose's rows */
    keel_gemm gemm;
    char *shared;         /* the packed weights, or the slices' sums */
    int64_t shared_bytes; /* for a group or a slice */
    char *scratch,
        *stages; /* the second has a converted stack for each thread, or each image in bands */
    int64_t stage_count, image_bytes;
    int64_t patch_bytes, sums_bytes, scratch_bytes; /* for each thread */
} keel_patches_job;

static inline int64_t keel_image_values(const keel_patches_job *job) {
    return keel_shape_count(&job->large->shape) / job->images;
}

/* Fills in the shapes and the blocks. */
keel_patches_job keel_plan_patches(const keel_cpu *cpu, const keel_launch *launch);

/* Sets the slices and the bands, once the product and the shared bytes are known. */
keel_shares keel_share_patches(keel_patches_job *job);

#endif
