// The top classes of outputs that are lists of scores.
#ifndef CLI_ANSWERS_CLASSES_H
#define CLI_ANSWERS_CLASSES_H

#include "answers/outcome.h"

// Whether a flag says that the outputs are scores.
bool are_classes_asked(const arguments *given);

// Adds `top`, and for sound `windows`, to the records of those outputs. False if there are none.
bool rank_classes(const outcome *ran, json_t *records);

#endif
