#include "inputs/pixel_scaling.h"

#include "terminal.h"
#include "ultralytics.h"

static bool takes_raw_pixels(const ulna_tensor *input) {
    return input->type == ULNA_UINT8 ||
           (ulna_type_is_integer(input->type) && !ulna_is_quantized(input));
}

// Where a file does not say how its model was trained, this goes by the commonest practice. An
// 8-bit input was calibrated on pictures, so their range is its range. Colour models from Keras,
// which are channels last, take -1 to 1, and those from PyTorch, channels first, ImageNet's
// statistics.
static pixel_scaling default_scaling(const ulna_tensor *input, int channels, bool channels_first) {
    if (input->type == ULNA_INT8) {
        return (pixel_scaling){{{128}, 1}, {{1}, 1}, true, "pixels stored as -128 to 127"};
    }
    if (takes_raw_pixels(input)) {
        return (pixel_scaling){{{0}, 1}, {{1}, 1}, true, "pixels stored as 0 to 255"};
    }
    if (channels != 3) {
        return (pixel_scaling){
            {{0}, 1}, {{255}, 1}, false, "pixels scaled to 0 to 1 (--mean 0 --std 255)"};
    }
    if (channels_first) {
        return (pixel_scaling){{{123.675, 116.28, 103.53}, 3},
                               {{58.395, 57.12, 57.375}, 3},
                               false,
                               "pixels scaled as for ImageNet (--mean 123.675,116.28,103.53 --std "
                               "58.395,57.12,57.375)"};
    }
    return (pixel_scaling){
        {{127.5}, 1}, {{127.5}, 1}, false, "pixels scaled to -1 to 1 (--mean 127.5 --std 127.5)"};
}

static bool read_channels(const char *text, int channels, channel_values *values) {
    if (!parse_numbers(text, values->items, 4, &values->count)) {
        return false;
    }
    return values->count == 1 || values->count == (size_t)channels;
}

// A uint8 input takes pixels as they are whatever is said, as in TFLite's own Task Library.
static void apply_metadata(const job *work, const ulna_port *port, int channels,
                           pixel_scaling *scaling) {
    if (takes_raw_pixels(port->tensor)) {
        return;
    }
    const char *mean = input_metadata(&work->metadata, port, "mean");
    const char *std = input_metadata(&work->metadata, port, "std");
    if (!*mean && !*std) {
        if (ultralytics_family_of(work) != NOT_ULTRALYTICS) {
            *scaling = (pixel_scaling){
                {{0}, 1}, {{255}, 1}, false, "pixels scaled to 0 to 1, as for Ultralytics' models"};
        }
        return;
    }
    pixel_scaling stated = {.description = "pixels scaled as the model's metadata says"};
    bool is_usable = read_channels(*mean ? mean : "0", channels, &stated.mean) &&
                     read_channels(*std ? std : "1", channels, &stated.std);
    for (int channel = 0; is_usable && channel < channels; channel++) {
        is_usable = for_channel(&stated.std, channel) != 0;
    }
    if (is_usable) {
        *scaling = stated;
    } else {
        print_note("warning: the metadata's mean '%s' and std '%s' do not suit input '%s'", mean,
                   std, port->name);
    }
}

static ulna_status given_scaling(const arguments *given, int channels, pixel_scaling *scaling,
                                 ulna_error *error) {
    *scaling =
        (pixel_scaling){given->mean, given->std.count ? given->std : (channel_values){{1}, 1},
                        false, "pixels scaled by --mean and --std"};
    if ((given->mean.count > 1 && given->mean.count != (size_t)channels) ||
        (given->std.count > 1 && given->std.count != (size_t)channels)) {
        return ULNA_FAIL(
            error, ULNA_INVALID_ARGUMENT,
            "--mean and --std need one number, or one for each of the input's %d channels",
            channels);
    }
    for (int channel = 0; channel < channels; channel++) {
        if (for_channel(&scaling->std, channel) == 0) {
            return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "--std cannot be 0");
        }
    }
    if (for_channel(&scaling->std, 0) < 1) {
        print_message("warning", "--mean and --std count in pixels of 0 to 255; multiply figures "
                                 "that are meant for 0 to 1 by 255");
    }
    return ULNA_OK;
}

ulna_status choose_scaling(const job *work, const ulna_port *port, int channels,
                           bool channels_first, pixel_scaling *scaling, ulna_error *error) {
    if (has_scaling_flags(work->given)) {
        return given_scaling(work->given, channels, scaling, error);
    }
    *scaling = default_scaling(port->tensor, channels, channels_first);
    apply_metadata(work, port, channels, scaling);
    return ULNA_OK;
}
