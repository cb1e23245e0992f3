// WAV, FLAC and Ogg files, decoded by libsndfile and resampled by libsoxr.
#ifndef CLI_DATA_SOUND_H
#define CLI_DATA_SOUND_H

#include "data/files.h"

#define SOUND_EXTENSIONS "wav flac ogg oga opus"

enum { SOUND_LOWEST_RATE = 100, SOUND_HIGHEST_RATE = 1000000 };

typedef struct sound_clip {
    int rate, channels;
    size_t frames;
    float *samples; // from -1 to 1, with each frame's channels together; free() them
} sound_clip;

// "WAV", "FLAC", "Ogg" or NULL.
const char *sound_format(const file_content *file);

// Both count the samples of all channels towards the limit. Free the samples even on failure.
ulna_status sound_decode(const file_content *file, uint64_t max_samples, sound_clip *clip,
                         ulna_error *error);

// To another number of channels it goes through their mean.
ulna_status sound_convert(sound_clip *clip, int rate, int channels, uint64_t max_samples,
                          ulna_error *error);

#endif
