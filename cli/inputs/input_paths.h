// Which of the files on the command line goes to which input.
#ifndef CLI_INPUTS_INPUT_PATHS_H
#define CLI_INPUTS_INPUT_PATHS_H

#include "data/files.h"
#include "job.h"

typedef struct input_path {
    const char *path; // or NULL
    bool is_shared;   // a .npz file that another input was given, and that may hold this one too
} input_path;

typedef struct input_paths {
    input_path *items; // one for each input
    // Pictures or sounds that one input takes in turn. That input has no path of its own.
    listing series;
    size_t series_input;
} input_paths;

// Free the paths even on failure.
ulna_status input_paths_assign(const job *work, input_paths *paths, ulna_error *error);
void input_paths_free(input_paths *paths);

// Ends the error's message with the inputs that the model has, and makes it one of usage.
ulna_status list_inputs(const ulna_model *model, ulna_error *error);

#endif
