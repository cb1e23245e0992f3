#include "frames.h"

#include "inputs/picture_input.h"
#include "memory.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>

// All of the text is digits, or two runs of them around `separator`.
static bool parse_whole(const char *text, char separator, int64_t most, int64_t numbers[2]) {
    for (size_t i = 0;; i++) {
        const size_t digits = count_digits(text);
        numbers[i] = strtoll(text, NULL, 10);
        if (!digits || numbers[i] > most || text[digits] != (i ? '\0' : separator)) {
            return false;
        }
        if (!text[digits]) {
            return true;
        }
        text += digits + 1;
    }
}

static bool parse_size(const char *text, int32_t *width, int32_t *height) {
    int64_t sides[2] = {0};
    const bool is_size = parse_whole(text, 'x', INT32_MAX, sides);
    *width = is_size ? (int32_t)sides[0] : *width;
    *height = is_size ? (int32_t)sides[1] : *height;
    return is_size;
}

static bool parse_setting(const char *word, const char *key, int64_t most, int64_t *value) {
    int64_t numbers[2] = {0};
    const bool is_it = strncmp(word, key, strlen(key)) == 0 &&
                       parse_whole(word + strlen(key), '\0', most, numbers);
    *value = is_it ? numbers[0] : *value;
    return is_it;
}

static bool parse_word(const char *word, ulna_frame_options *frame) {
    static const char *const fits[] = {"stretch", "crop", "letterbox"}; // as in ulna_fit
    const struct {
        const char *name;
        bool *flag;
    } flags[] = {{"bt709", &frame->bt709},
                 {"full-range", &frame->full_range},
                 {"bgr-input", &frame->bgr_input}};
    bool is_known = false;
    for (ulna_pixel_format i = 0; ulna_pixel_format_name(i); i++) {
        if (strcmp(word, ulna_pixel_format_name(i)) == 0) {
            frame->format = i;
            is_known = true;
        }
    }
    for (size_t i = 0; i < sizeof fits / sizeof *fits; i++) {
        if (strcmp(word, fits[i]) == 0) {
            frame->fit = (ulna_fit)i;
            is_known = true;
        }
    }
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
        if (strcmp(word, flags[i].name) == 0) {
            is_known = *flags[i].flag = true;
        }
    }
    int64_t fill = frame->fill;
    is_known |= parse_setting(word, "fill=", UINT8_MAX, &fill);
    frame->fill = (uint8_t)fill;
    return is_known || parse_setting(word, "stride=", INT64_MAX, &frame->stride) ||
           parse_setting(word, "chroma-offset=", INT64_MAX, &frame->chroma_offset) ||
           (strncmp(word, "to=", 3) == 0 &&
            parse_size(word + 3, &frame->input_width, &frame->input_height)) ||
           parse_size(word, &frame->width, &frame->height);
}

static ulna_status parse_frame(const char *text, ulna_frame_options *frame, ulna_error *error) {
    ulna_status status = ULNA_OK;
    while (status == ULNA_OK && *text) {
        const size_t length = strcspn(text, ",");
        char *word = format_text("%.*s", (int)length, text);
        if (!parse_word(word, frame)) {
            status = ULNA_FAIL(
                error, ULNA_INVALID_ARGUMENT,
                "--frame does not know '%s'. It takes WIDTHxHEIGHT and any of rgb, bgr, rgba, "
                "bgra, grey, nv12, nv21, yuyv, uyvy, stretch, crop, letterbox, bt709, "
                "full-range, bgr-input, stride=BYTES, chroma-offset=BYTES, fill=GREY and "
                "to=WIDTHxHEIGHT",
                word);
        }
        free(word);
        text += length + (text[length] == ',');
    }
    return status;
}

// The defaults are those of pictures, which go by the model as it is: `ref` makes that soonest.
ulna_status frames_apply(job *work, ulna_error *error) {
    ulna_frame_options frame = {0};
    ULNA_TRY(parse_frame(work->given->frame, &frame, error));
    job plain = {.given = work->given};
    const ulna_model_options quick = {.backends = "ref", .no_simplify = true};
    if (ulna_optimize(work->network, &quick, &plain.model, error) != ULNA_OK) {
        ULNA_TRY(ulna_optimize(work->network, &work->options, &plain.model, error));
    }
    plain.metadata = metadata_of_model(plain.model);
    const ulna_status status = picture_defaults(&plain, &frame, error);
    job_unload(&plain);
    ULNA_TRY(status);
    ULNA_TRY(parse_frame(work->given->frame, &frame, error)); // which overrides them
    return ulna_add_preprocessing(work->network, 0, &frame, error);
}
