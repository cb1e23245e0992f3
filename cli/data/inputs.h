// A model's inputs, from the files on the command line.
#ifndef CLI_DATA_INPUTS_H
#define CLI_DATA_INPUTS_H

#include "data/array.h"
#include "job.h"

// One array for each input of the model, in its own type. The model owns their quantisation.
typedef struct input_set {
    array *items;
    size_t count;
} input_set;

typedef enum missing_inputs { MISSING_ARE_ERRORS, MISSING_ARE_RANDOM } missing_inputs;

// Free the set even on failure.
ulna_status inputs_read(const job *work, missing_inputs missing, input_set *inputs,
                        ulna_error *error);
ulna_status inputs_set(const input_set *inputs, ulna_session *session, ulna_error *error);
void inputs_free(input_set *inputs);

// All three, for the job's own session.
ulna_status inputs_feed(job *work, missing_inputs missing, ulna_error *error);

#endif
