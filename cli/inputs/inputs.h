// A model's inputs, from the files on the command line.
#ifndef CLI_INPUTS_INPUTS_H
#define CLI_INPUTS_INPUTS_H

#include "inputs/input_paths.h"
#include "inputs/picture_input.h"
#include "inputs/sound_input.h"

// What does not apply to its file's format is zero.
typedef struct fed_input {
    array values; // in the input's own type; the model owns their quantisation
    file_content picture;
    picture_placement placement; // also for an array that has the shape of a picture
    sound_windows sound;
} fed_input;

// One for each input of the model.
typedef struct input_set {
    fed_input *items;
    size_t count;
} input_set;

typedef enum missing_inputs { MISSING_ARE_ERRORS, MISSING_ARE_RANDOM } missing_inputs;

// Free the set even on failure.
ulna_status inputs_read(const job *work, missing_inputs missing, input_set *inputs,
                        ulna_error *error);
ulna_status inputs_set(const input_set *inputs, ulna_session *session, ulna_error *error);
void inputs_free(input_set *inputs);

// The same reading in parts, for a series: all other inputs, and then one in place of what it was.
ulna_status inputs_read_paths(const job *work, const input_paths *paths, missing_inputs missing,
                              input_set *inputs, ulna_error *error);
ulna_status input_read(const job *work, size_t index, const input_path *source, fed_input *result,
                       ulna_error *error);

// Reads, sets and frees, for the job's own session.
ulna_status inputs_feed(job *work, missing_inputs missing, ulna_error *error);

#endif
