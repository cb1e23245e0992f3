// Which way up a picture is, through libexif.
#ifndef CLI_DATA_EXIF_H
#define CLI_DATA_EXIF_H

#include "data/files.h"

// A JPEG's or a PNG's EXIF orientation, from 1 to 8. It is 1, upright, where the file gives none.
int exif_orientation(const file_content *file);

// The same of an EXIF block by itself.
int exif_block_orientation(const char *bytes, size_t size);

#endif
