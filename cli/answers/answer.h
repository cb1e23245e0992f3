// From inputs to a result for people: a summary of each output, and the objects, the mask or the
// classes where the outputs are known to be those.
#ifndef CLI_ANSWERS_ANSWER_H
#define CLI_ANSWERS_ANSWER_H

#include "answers/outcome.h"

// Where to write; either may be NULL.
typedef struct answer_files {
    const char *outputs; // a folder
    const char *drawing;
} answer_files;

ulna_status answer(job *work, input_set *inputs, const label_file *labels,
                   const answer_files *files, json_t *result, ulna_error *error);

void answer_show(const json_t *result);

#endif
