// Sound as a model's input: resampled, laid out, and cut into windows of the input's length.
#ifndef CLI_INPUTS_SOUND_INPUT_H
#define CLI_INPUTS_SOUND_INPUT_H

#include "data/array.h"
#include "data/sound.h"
#include "job.h"

typedef struct sound_windows {
    sound_clip clip; // at the input's rate; free() its samples, even after a failure
    size_t length;   // in frames; all of the clip if the input's length is open
    size_t count;    // the last is filled up with silence
    bool channels_first;
} sound_windows;

// Gives the first window, and says on standard error what it did. The caller frees the array's
// data.
ulna_status sound_to_input(const file_content *file, const ulna_port *port, const job *work,
                           array *values, sound_windows *windows, ulna_error *error);

// The frames of a window that are not padding. Past the last window there are none.
size_t window_frames(const sound_windows *windows, size_t index);

void window_fill(const sound_windows *windows, size_t index, array *values);

#endif
