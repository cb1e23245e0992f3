// Files for an input that takes a camera's frames.
#ifndef CLI_INPUTS_FRAME_INPUT_H
#define CLI_INPUTS_FRAME_INPUT_H

#include "inputs/picture_input.h"

// Where the whole frame lies in the model's own input.
picture_placement placement_of_frame(const ulna_frame_info *frame);

// Stretches a picture to the frame's size. The caller frees the array's data.
ulna_status picture_to_frame(const file_content *file, size_t index, const job *work, array *values,
                             picture_placement *placement, ulna_error *error);

#endif
