/* Pictures with no use for their classes, from arrays or from files. */
#ifndef KEEL_DATA_UNLABELLED_H
#define KEEL_DATA_UNLABELLED_H

#include "data/images/album.h"

typedef struct keel_unlabelled {
    keel_picture_shape shape;
    double least, most; /* of the values */
} keel_unlabelled;

/* Sets the training's loaders, which give [batch, height, width, channels]. */
bool keel_load_unlabelled(keel_training *training, int64_t image_size, keel_unlabelled *pictures);

#endif
