// What a run gave, with all that is needed to tell what it means.
#ifndef CLI_ANSWERS_OUTCOME_H
#define CLI_ANSWERS_OUTCOME_H

#include "inputs/inputs.h"
#include "labels/labels.h"

typedef struct outcome {
    const job *work;
    const label_file *labels;   // from --labels; else empty
    const fed_input *picture;   // the first input that is one; else all zeros
    const sound_windows *sound; // likewise
    // With several windows of sound, each output has a new first axis for them.
    array *outputs;
    size_t output_count;
} outcome;

// Runs the model, once for each window if an input is sound. Free the outcome even on failure. It
// lasts until the session runs again.
ulna_status outcome_run(job *work, input_set *inputs, const label_file *labels, outcome *ran,
                        ulna_error *error);
void outcome_free(outcome *ran);

// An output's shape in one run.
ulna_shape shape_of_run(const outcome *ran, size_t output);

const char *metadata_of_output(const outcome *ran, size_t output, const char *key);

// From --threshold, or else from the output's metadata.
double score_threshold(const outcome *ran, size_t output, double fallback);

#endif
