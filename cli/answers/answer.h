// From inputs to a result for people: a summary of each output, and the objects, the mask or the
// classes where the outputs are known to be those.
#ifndef CLI_ANSWERS_ANSWER_H
#define CLI_ANSWERS_ANSWER_H

#include "answers/outcome.h"

// Runs the model. It saves the outputs in `output_folder`, unless that is NULL.
ulna_status answer(job *work, input_set *inputs, const label_file *labels,
                   const char *output_folder, json_t *result, ulna_error *error);

void answer_show(const json_t *result);

#endif
