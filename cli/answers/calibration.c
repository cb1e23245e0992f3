#include "answers/calibration.h"

#include "memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SCALE, SLOPE, OFFSET, MIN_SCORE, TERMS };

struct sigmoid {
    double terms[TERMS];
    size_t count; // a class may have none, or lack the last
};

calibration calibration_of(const outcome *ran, size_t output) {
    calibration curves = {.transform = metadata_of_output(ran, output, "score_transform"),
                          .default_score =
                              strtod(metadata_of_output(ran, output, "default_score"), NULL)};
    char *text = *curves.transform ? metadata_file(&ran->work->metadata,
                                                   metadata_of_output(ran, output, "calibration"))
                                   : NULL;
    for (char *line = text, *next = NULL; line && *line; line = next) {
        next = line + strcspn(line, "\n");
        next += *next == '\n';
        line[strcspn(line, "\r\n")] = '\0';
        curves.sigmoids = grow_list(curves.sigmoids, curves.count, sizeof *curves.sigmoids);
        struct sigmoid *each = &curves.sigmoids[curves.count++];
        if (!parse_numbers(line, each->terms, TERMS, &each->count)) {
            each->count = 0;
        }
    }
    free(text);
    return curves;
}

double calibrate(const calibration *curves, size_t index, double score) {
    if (!curves->count) {
        return score;
    }
    const struct sigmoid *each = index < curves->count ? &curves->sigmoids[index] : NULL;
    if (!each || each->count <= OFFSET ||
        (each->count == TERMS && score <= each->terms[MIN_SCORE])) {
        return curves->default_score;
    }
    const double tiny = 1e-16; // keeps the logarithms of 0 and 1 finite
    double x = score;
    if (strcmp(curves->transform, "identity") != 0) {
        x = log(fmax(score, tiny));
        x -= strcmp(curves->transform, "log") == 0 ? 0 : log(fmax(1 - score, tiny));
    }
    return each->terms[SCALE] / (1 + exp(-((each->terms[SLOPE] * x) + each->terms[OFFSET])));
}
