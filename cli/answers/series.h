// Runs one model on several pictures or sounds, and prints each result as it comes.
#ifndef CLI_ANSWERS_SERIES_H
#define CLI_ANSWERS_SERIES_H

#include "answers/outcome.h"

// `inputs` has all the others. A file that fails is reported, and fails the whole only at the end.
ulna_status answer_series(job *work, const input_paths *paths, input_set *inputs,
                          const label_file *labels, ulna_error *error);

#endif
