// A segmentation: a class for each cell of a grid that covers the model's input.
#ifndef CLI_ANSWERS_MASK_H
#define CLI_ANSWERS_MASK_H

#include "answers/outcome.h"

#define NO_CLASS UINT32_MAX

typedef struct mask {
    int size[2];         // across, then down
    uint32_t *classes;   // NULL if there is no mask; free() them
    bool has_background; // class 0 is that
    // {index, label, share}, the largest first. They belong to the output's record.
    json_t *segments;
} mask;

// Takes the first output that is one, and adds `segments` to its record. Its shape alone does not
// prove that, so it needs labels that suit it, or --draw.
mask find_mask(const outcome *ran, json_t *records);

#endif
