// What a detector found, in the picture's own pixels.
#ifndef CLI_ANSWERS_OBJECTS_H
#define CLI_ANSWERS_OBJECTS_H

#include "answers/outcome.h"

// A list of {index, label, score, box}, the best first. NULL if the model is no known detector.
json_t *find_objects(const outcome *ran);

#endif
