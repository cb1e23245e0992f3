#include "inputs/sound_input.h"

#include "terminal.h"

#include <stdlib.h>

enum { USUAL_RATE = 16000, MOST_CHANNELS = 1024, SHORTEST_USUAL_WINDOW = 2000 };

typedef struct sound_layout {
    int32_t axis; // of time
    int channels;
    int interleaved; // how many of them lie along that axis
    bool channels_first;
} sound_layout;

// 0 unless the text is a whole number from 1 to `most`.
static int stated_count(const char *text, int most) {
    char *end = NULL;
    const double number = strtod(text, &end);
    return !*end && number >= 1 && number <= most ? (int)number : 0;
}

// Time is the last open axis, unless one is longer than a list of channels. Other open sizes
// become 1.
static bool find_layout(ulna_shape *shape, int stated_channels, sound_layout *layout) {
    *layout = (sound_layout){-1, 1, 1, false};
    const int64_t most_channels = stated_channels > 2 ? stated_channels : 2;
    bool is_fixed = false;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        const bool is_long = shape->dims[axis] > most_channels;
        layout->axis = is_long || (shape->dims[axis] < 0 && !is_fixed) ? axis : layout->axis;
        is_fixed |= is_long;
    }
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        int64_t *size = &shape->dims[axis];
        if (axis == layout->axis || *size == 1) {
            continue;
        }
        if (*size < 0) {
            *size = 1;
        } else if (*size == 0 || *size > most_channels || layout->channels > 1) {
            return false;
        } else {
            *layout = (sound_layout){layout->axis, (int)*size, 1, axis < layout->axis};
        }
    }
    if (layout->axis < 0) {
        return false;
    }
    if (layout->channels == 1 && stated_channels > 1) {
        layout->channels = layout->interleaved = stated_channels;
    }
    return shape->dims[layout->axis] < 0 || shape->dims[layout->axis] % layout->interleaved == 0;
}

// 0 if neither the flags nor the file say.
static int stated_rate(const job *work, const ulna_port *port) {
    const int of_input =
        stated_count(input_metadata(&work->metadata, port, "sample_rate"), INT32_MAX);
    if (work->given->sample_rate || of_input) {
        return work->given->sample_rate ? (int)work->given->sample_rate : of_input;
    }
    return stated_count(metadata_text(&work->metadata, "sample_rate"), INT32_MAX);
}

size_t window_frames(const sound_windows *windows, size_t index) {
    const size_t left =
        index < windows->count ? windows->clip.frames - (index * windows->length) : 0;
    return left < windows->length ? left : windows->length;
}

void window_fill(const sound_windows *windows, size_t index, array *values) {
    const size_t channels = (size_t)windows->clip.channels;
    const size_t start = index * windows->length;
    const size_t frames = window_frames(windows, index);
    const bool is_pcm = values->type == ULNA_INT16 && ulna_scale_at(&values->quantization, 0) == 0;
    for (size_t frame = 0; frame < windows->length; frame++) {
        for (size_t c = 0; c < channels; c++) {
            const double sample =
                frame < frames ? windows->clip.samples[((start + frame) * channels) + c] : 0;
            array_store_real(values,
                             windows->channels_first ? (c * windows->length) + frame
                                                     : (frame * channels) + c,
                             is_pcm ? sample * 32768 : sample);
        }
    }
}

static const char *channels_name(int channels) {
    return channels == 1 ? "mono" : (channels == 2 ? "stereo" : "multichannel");
}

static void describe(const file_content *file, const ulna_port *port, const sound_clip *original,
                     const sound_windows *windows, bool is_rate_stated, bool is_length_fixed) {
    const sound_clip *clip = &windows->clip;
    char cutting[96] = "";
    if (windows->length != clip->frames) {
        (void)snprintf(cutting, sizeof cutting, ", in %zu window%s of %.3g s%s", windows->count,
                       windows->count > 1 ? "s" : "", (double)windows->length / clip->rate,
                       clip->frames % windows->length ? ", filled up with silence" : "");
    }
    print_note("input '%s': %.2f s of %d Hz %s %s, as %d Hz %s%s%s", port->name,
               (double)original->frames / original->rate, original->rate,
               channels_name(original->channels), sound_format(file), clip->rate,
               channels_name(clip->channels),
               is_rate_stated ? "" : " (the model does not say; see --sample-rate)", cutting);
    if (!is_rate_stated && is_length_fixed && windows->length < SHORTEST_USUAL_WINDOW) {
        print_note("warning: input '%s' is short for a waveform; if it wants features such as "
                   "MFCCs, the result means nothing",
                   port->name);
    }
}

ulna_status sound_to_input(const file_content *file, const ulna_port *port, const job *work,
                           array *values, sound_windows *windows, ulna_error *error) {
    const ulna_tensor *input = port->tensor;
    *values = (array){input->type, input->shape, input->quantization, NULL};
    *windows = (sound_windows){0};
    sound_layout layout;
    const int channels =
        stated_count(input_metadata(&work->metadata, port, "channels"), MOST_CHANNELS);
    if (!find_layout(&values->shape, channels, &layout) ||
        !(ulna_type_is_float(input->type) || ulna_is_quantized(input) ||
          input->type == ULNA_INT16)) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "'%s' is sound, but input '%s' wants %s%s, which is not a waveform; if "
                         "it wants features such as a spectrogram, give it those as a .npy file",
                         file->path, port->name, ulna_type_name(input->type),
                         ulna_shape_text(&input->shape).text);
    }
    const int stated = stated_rate(work, port);
    const int rate = stated ? stated : USUAL_RATE;
    if (rate < SOUND_LOWEST_RATE || rate > SOUND_HIGHEST_RATE) {
        return ULNA_FAIL(error,
                         work->given->sample_rate ? ULNA_INVALID_ARGUMENT : ULNA_INVALID_MODEL,
                         "sound cannot be resampled to %d Hz; --sample-rate takes %d to %d", rate,
                         SOUND_LOWEST_RATE, SOUND_HIGHEST_RATE);
    }
    const uint64_t max_samples = max_sound_samples(&work->given->limits);
    ULNA_TRY(sound_decode(file, max_samples, &windows->clip, error));
    const sound_clip original = windows->clip;
    ULNA_TRY(sound_convert(&windows->clip, rate, layout.channels, max_samples, error));

    int64_t *size = &values->shape.dims[layout.axis];
    const bool is_length_fixed = *size >= 0;
    *size = is_length_fixed ? *size : (int64_t)windows->clip.frames * layout.interleaved;
    ULNA_TRY(array_allocate(values, error));
    windows->length = (size_t)(*size / layout.interleaved);
    windows->count = ((windows->clip.frames - 1) / windows->length) + 1;
    windows->channels_first = layout.channels_first;
    window_fill(windows, 0, values);
    describe(file, port, &original, windows, stated != 0, is_length_fixed);
    return ULNA_OK;
}
