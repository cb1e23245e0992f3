// A picture as a model's input: resized, laid out and scaled.
#ifndef CLI_INPUTS_PICTURE_INPUT_H
#define CLI_INPUTS_PICTURE_INPUT_H

#include "data/array.h"
#include "data/picture.h"
#include "job.h"

// Where the upright picture lies in the input, whose margins it may leave empty or overhang. Each
// pair is across, then down. All zeros if the input is no picture.
typedef struct picture_placement {
    int picture_size[2];
    int input_size[2];
    int start[2], extent[2]; // in the input's pixels
} picture_placement;

bool takes_picture(const ulna_tensor *input);

// That of an array which is its own picture.
picture_placement placement_of_array(const ulna_shape *shape);

// Scales and fits the frames of the first input as a picture would be. Says how on standard error.
ulna_status picture_defaults(const job *work, ulna_frame_options *frame, ulna_error *error);

// Says on standard error what it did. The caller frees the array's data.
ulna_status picture_to_input(const file_content *file, const ulna_port *port, const job *work,
                             array *values, picture_placement *placement, ulna_error *error);

#endif
