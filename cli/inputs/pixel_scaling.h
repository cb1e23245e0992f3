// How a picture's pixels of 0 to 255 become the values that an input wants.
#ifndef CLI_INPUTS_PIXEL_SCALING_H
#define CLI_INPUTS_PIXEL_SCALING_H

#include "job.h"

// value = (pixel - mean) / std
typedef struct pixel_scaling {
    channel_values mean, std;
    bool stored; // the value is stored as it is, not quantised
    const char *description;
} pixel_scaling;

static inline double for_channel(const channel_values *values, int channel) {
    return values->items[values->count > 1 ? channel : 0];
}

// By --mean and --std, or else by the model's metadata, or else by the input's type and layout.
ulna_status choose_scaling(const job *work, const ulna_port *port, int channels,
                           bool channels_first, pixel_scaling *scaling, ulna_error *error);

#endif
