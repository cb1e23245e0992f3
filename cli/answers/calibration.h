// TFLite metadata's calibration of scores: a sigmoid for each class.
#ifndef CLI_ANSWERS_CALIBRATION_H
#define CLI_ANSWERS_CALIBRATION_H

#include "answers/outcome.h"

typedef struct calibration {
    struct sigmoid *sigmoids; // free() them; with none, scores stay as they are
    size_t count;
    const char *transform;
    double default_score;
} calibration;

calibration calibration_of(const outcome *ran, size_t output);

double calibrate(const calibration *curves, size_t index, double score);

#endif
