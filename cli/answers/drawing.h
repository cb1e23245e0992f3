// Draws a result on its picture, upright and at its own size, and saves that as a PNG.
#ifndef CLI_ANSWERS_DRAWING_H
#define CLI_ANSWERS_DRAWING_H

#include "answers/mask.h"

// Refuses a path that is named as another format of picture.
ulna_status check_drawing_name(const char *path, ulna_error *error);

// `objects` are as find_objects() gives them. Either they or the mask may be absent. If
// `path` is a folder, or ends as one does, the drawing goes in it and is named after the picture.
ulna_status draw_result(const outcome *ran, const json_t *objects, const mask *regions,
                        const char *path, ulna_error *error);

#endif
