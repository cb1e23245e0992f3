#include "data/sound.h"

#include <string.h>

// The start of the stream, past an ID3 tag, which some programs put before FLAC.
static size_t past_tag(const file_content *file) {
    enum { HEADER_SIZE = 10, SIZE_AT = 6 };
    if (file->size < HEADER_SIZE || !file_starts_with(file, "ID3")) {
        return 0;
    }
    size_t size = 0;
    for (size_t i = SIZE_AT; i < HEADER_SIZE; i++) {
        size = (size << 7) | (file->bytes[i] & 127);
    }
    return HEADER_SIZE + size;
}

const char *sound_format(const file_content *file) {
    if (file_has_at(file, 8, "WAVE") &&
        (file_starts_with(file, "RIF") || file_starts_with(file, "RF64"))) {
        return "WAV";
    }
    if (file_has_at(file, past_tag(file), "fLaC")) {
        return "FLAC";
    }
    return file_starts_with(file, "OggS") ? "Ogg" : NULL;
}

#ifdef HAS_SOUND

#include "memory.h"

#include <math.h>
#include <sndfile.h>
#include <soxr.h>
#include <stdlib.h>

// ---- libsndfile reads what there is of a file that was cut off, and says nothing.

static bool is_wav_cut_off(const file_content *file) {
    enum { FIRST_CHUNK = 12, HEADER_SIZE = 8, LEAST_PLACEHOLDER = 0x7FFF0000 };
    for (uint64_t at = FIRST_CHUNK; at + HEADER_SIZE <= file->size;) {
        uint32_t size = 0;
        memcpy(&size, file->bytes + at + 4, sizeof size);
        if (file_has_at(file, (size_t)at, "data")) { // a writer to a pipe cannot know the size
            return size < LEAST_PLACEHOLDER && at + HEADER_SIZE + size > file->size;
        }
        at += HEADER_SIZE + (uint64_t)size + (size & 1);
    }
    return false;
}

static bool is_ogg_cut_off(const file_content *file) {
    enum { HEADER_SIZE = 27 }; // it ends with the number of segments, and their sizes follow
    const uint8_t *bytes = (const uint8_t *)file->bytes;
    size_t at = 0;
    while (file_has_at(file, at, "OggS")) {
        const size_t sizes = at + HEADER_SIZE;
        if (sizes > file->size || sizes + bytes[sizes - 1] > file->size) {
            return true;
        }
        at = sizes + bytes[sizes - 1];
        for (size_t i = 0; i < bytes[sizes - 1]; i++) {
            at += bytes[sizes + i];
        }
    }
    return at > file->size;
}

// ---- The file in memory, as libsndfile reads it

typedef struct source {
    const file_content *file;
    sf_count_t position;
} source;

static sf_count_t source_size(void *user) {
    return (sf_count_t)((const source *)user)->file->size;
}

static sf_count_t source_tell(void *user) {
    return ((const source *)user)->position;
}

static sf_count_t source_seek(sf_count_t offset, int whence, void *user) {
    source *from = user;
    const sf_count_t size = source_size(user);
    const sf_count_t base = whence == SEEK_SET ? 0 : (whence == SEEK_CUR ? from->position : size);
    if (offset < -base) {
        return -1;
    }
    from->position = offset > size - base ? size : base + offset;
    return from->position;
}

static sf_count_t source_read(void *to, sf_count_t count, void *user) {
    source *from = user;
    const sf_count_t left = source_size(user) - from->position;
    count = count < 0 ? 0 : (count < left ? count : left);
    memcpy(to, from->file->bytes + from->position, (size_t)count);
    from->position += count;
    return count;
}

static ulna_status check_samples(const char *subject, double count, uint64_t max_samples,
                                 ulna_error *error) {
    return count > (double)max_samples || count > (double)(SIZE_MAX / 8)
               ? ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED,
                           "%s is past the limit of %llu samples (max_sound_samples); cut it first",
                           subject, (unsigned long long)max_samples)
               : ULNA_OK;
}

// A stream need not say how long it is, and one that does may lie, so memory follows what is read.
static ulna_status read_frames(SNDFILE *stream, const char *subject, uint64_t max_samples,
                               sound_clip *clip, ulna_error *error) {
    enum { CHUNK_SAMPLES = 1 << 16 };
    const size_t channels = (size_t)clip->channels;
    for (size_t chunk = 0;; chunk++) {
        clip->samples = grow_list(clip->samples, chunk, CHUNK_SAMPLES * sizeof(float));
        const sf_count_t count = sf_readf_float(stream, clip->samples + (clip->frames * channels),
                                                (sf_count_t)(CHUNK_SAMPLES / channels));
        if (sf_error(stream)) {
            return ULNA_FAIL(error, ULNA_INVALID_DATA, "%s is damaged or cut off: %s", subject,
                             sf_strerror(stream));
        }
        if (count <= 0) {
            return ULNA_OK;
        }
        clip->frames += (size_t)count;
        ULNA_TRY(check_samples(subject, (double)(clip->frames * channels), max_samples, error));
    }
}

static ulna_status read_stream(SNDFILE *stream, const SF_INFO *facts, const char *subject,
                               uint64_t max_samples, sound_clip *clip, ulna_error *error) {
    *clip = (sound_clip){facts->samplerate, facts->channels};
    if (clip->rate < SOUND_LOWEST_RATE || clip->rate > SOUND_HIGHEST_RATE) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "%s has a rate of %d Hz, outside %d to %d",
                         subject, clip->rate, SOUND_LOWEST_RATE, SOUND_HIGHEST_RATE);
    }
    const sf_count_t promised = facts->frames == SF_COUNT_MAX ? 0 : facts->frames;
    ULNA_TRY(check_samples(subject, (double)promised * clip->channels, max_samples, error));
    ULNA_TRY(read_frames(stream, subject, max_samples, clip, error));
    if ((sf_count_t)clip->frames < promised) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "%s is damaged or cut off: only %zu of its %lld frames can be read",
                         subject, clip->frames, (long long)promised);
    }
    for (size_t i = 0; i < clip->frames * (size_t)clip->channels; i++) {
        if (!isfinite(clip->samples[i])) {
            return ULNA_FAIL(error, ULNA_INVALID_DATA, "%s has samples that are NaN or infinite",
                             subject);
        }
    }
    return clip->frames ? ULNA_OK
                        : ULNA_FAIL(error, ULNA_INVALID_DATA, "%s has no sound in it", subject);
}

ulna_status sound_decode(const file_content *file, uint64_t max_samples, sound_clip *clip,
                         ulna_error *error) {
    *clip = (sound_clip){0};
    if ((file_starts_with(file, "RIFF") && is_wav_cut_off(file)) || is_ogg_cut_off(file)) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "'%s' is cut off: the %s sound ends early",
                         file->path, sound_format(file));
    }
    SF_VIRTUAL_IO calls = {source_size, source_seek, source_read, NULL, source_tell};
    source from = {file, 0};
    SF_INFO facts = {0};
    SNDFILE *stream = sf_open_virtual(&calls, SFM_READ, &facts, &from);
    if (!stream) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "cannot decode '%s': it is damaged, cut off or a rare kind of %s (%s)",
                         file->path, sound_format(file), sf_strerror(NULL));
    }
    char *subject = format_text("'%s'", file->path);
    const ulna_status status = read_stream(stream, &facts, subject, max_samples, clip, error);
    free(subject);
    (void)sf_close(stream);
    return status;
}

static void mix_down(sound_clip *clip) {
    const size_t channels = (size_t)clip->channels;
    for (size_t frame = 0; frame < clip->frames; frame++) {
        double sum = 0;
        for (size_t c = 0; c < channels; c++) {
            sum += clip->samples[(frame * channels) + c];
        }
        clip->samples[frame] = (float)(sum / (double)channels);
    }
    clip->channels = 1;
}

static void spread(sound_clip *clip, int channels) {
    float *samples = allocate_list(clip->frames * (size_t)channels, sizeof *samples);
    for (size_t i = 0; i < clip->frames * (size_t)channels; i++) {
        samples[i] = clip->samples[i / (size_t)channels];
    }
    free(clip->samples);
    *clip = (sound_clip){clip->rate, channels, clip->frames, samples};
}

static ulna_status resample(sound_clip *clip, int rate, size_t frames, ulna_error *error) {
    float *samples = allocate_list(frames * (size_t)clip->channels, sizeof *samples);
    const soxr_runtime_spec_t one_thread = soxr_runtime_spec(1);
    soxr_error_t problem =
        soxr_oneshot(clip->rate, rate, (unsigned)clip->channels, clip->samples, clip->frames, NULL,
                     samples, frames, NULL, NULL, NULL, &one_thread);
    free(clip->samples);
    *clip = (sound_clip){rate, clip->channels, frames, samples};
    return problem ? ULNA_FAIL(error, ULNA_INVALID_DATA, "cannot resample the sound: %s", problem)
                   : ULNA_OK;
}

ulna_status sound_convert(sound_clip *clip, int rate, int channels, uint64_t max_samples,
                          ulna_error *error) {
    const double frames = fmax(round((double)clip->frames * rate / clip->rate), 1);
    ULNA_TRY(check_samples("the resampled sound", frames * channels, max_samples, error));
    if (clip->channels != channels) {
        mix_down(clip);
    }
    if (clip->rate != rate) {
        ULNA_TRY(resample(clip, rate, (size_t)frames, error));
    }
    if (clip->channels != channels) {
        spread(clip, channels);
    }
    return ULNA_OK;
}

#else

ulna_status sound_decode(const file_content *file, uint64_t max_samples, sound_clip *clip,
                         ulna_error *error) {
    (void)max_samples;
    *clip = (sound_clip){0};
    return fail_for_library(file, "sound", "libsndfile and libsoxr", error);
}

ulna_status sound_convert(sound_clip *clip, int rate, int channels, uint64_t max_samples,
                          ulna_error *error) {
    (void)clip, (void)rate, (void)channels, (void)max_samples;
    return ULNA_FAIL(error, ULNA_UNSUPPORTED, "this command was built without libsoxr");
}

#endif
