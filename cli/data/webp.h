// WebP pictures, through libwebp.
#ifndef CLI_DATA_WEBP_H
#define CLI_DATA_WEBP_H

#include "data/picture.h"

// Gives RGBA, with the sizes as they are stored. Of an animation it gives the first frame.
ulna_status webp_decode(const file_content *file, uint64_t max_pixels, picture *image,
                        ulna_error *error);

#endif
