#include "answers/drawing.h"

#include "answers/detectors.h"
#include "data/writing.h"
#include "memory.h"
#include "records.h"
#include "system/system.h"

#include <math.h>
#include <stb_image_write.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb_easy_font.h>
#pragma GCC diagnostic pop

enum { RGB = 3, LONGEST_NAME = 40, CAPTION_SIZE = LONGEST_NAME + 24, MOST_IN_LEGEND = 12 };

// In the font's own pixels.
enum { CAPTION_HEIGHT = 12, CAPTION_MARGIN = 2 };

// Black text is legible on each.
static const uint8_t palette[][RGB] = {
    {255, 214, 10}, {64, 208, 255},  {255, 120, 190}, {110, 230, 100},
    {255, 150, 50}, {190, 160, 255}, {60, 230, 200},  {255, 115, 105},
    {205, 235, 70}, {140, 175, 255}, {235, 195, 150},
};

typedef struct canvas {
    int width, height;
    int zoom; // of the font, and the width of lines
    uint8_t *pixels;
} canvas;

static const uint8_t *colour_of(size_t index) {
    return palette[index % (sizeof palette / sizeof *palette)];
}

static uint8_t *pixel_at(const canvas *sheet, int x, int y) {
    return sheet->pixels + ((((size_t)y * (size_t)sheet->width) + (size_t)x) * RGB);
}

static int clamp(int value, int low, int high) {
    return value > high ? (high > low ? high : low) : (value < low ? low : value);
}

static void fill(const canvas *sheet, int left, int top, int right, int bottom,
                 const uint8_t *colour) {
    for (int y = top < 0 ? 0 : top; y < bottom && y < sheet->height; y++) {
        for (int x = left < 0 ? 0 : left; x < right && x < sheet->width; x++) {
            memcpy(pixel_at(sheet, x, y), colour, RGB);
        }
    }
}

// The font has only ASCII. A name of which it would show nothing gives way to the class's number.
static void write_name(const json_t *record, char name[CAPTION_SIZE]) {
    size_t length = 0;
    for (const char *at = get_text(record, "label"); *at && length < LONGEST_NAME; at++) {
        if ((*at & 0xC0) != 0x80) {
            name[length++] = (char)(*at >= ' ' && *at <= '~' ? *at : '?');
        }
    }
    name[length] = '\0';
    if (strspn(name, "? ") == length) {
        (void)snprintf(name, CAPTION_SIZE, "class %.0f", get_number(record, "index"));
    }
}

typedef struct caption {
    char text[CAPTION_SIZE];
    const uint8_t *colour;
    int left, top, width, height;
} caption;

static caption make_caption(const canvas *sheet, const json_t *record, const char *figure) {
    caption made = {.colour = colour_of((size_t)get_number(record, "index"))};
    write_name(record, made.text);
    const size_t used = strlen(made.text);
    (void)snprintf(made.text + used, sizeof made.text - used, " %s", figure);
    made.width = (stb_easy_font_width(made.text) + (2 * CAPTION_MARGIN) - 1) * sheet->zoom;
    made.height = CAPTION_HEIGHT * sheet->zoom;
    return made;
}

static void draw_caption(const canvas *sheet, caption *each) {
    static const uint8_t black[RGB] = {0};
    enum { MOST_STROKES = 16 * CAPTION_SIZE };
    struct {
        float x, y, z, colour;
    } strokes[MOST_STROKES][4];
    const int zoom = sheet->zoom;
    const int left = each->left;
    const int top = each->top;
    fill(sheet, left, top, left + each->width, top + each->height, each->colour);
    const int count = stb_easy_font_print(CAPTION_MARGIN, CAPTION_MARGIN, each->text, NULL, strokes,
                                          sizeof strokes);
    for (int i = 0; i < count; i++) {
        fill(sheet, left + ((int)strokes[i][0].x * zoom), top + ((int)strokes[i][0].y * zoom),
             left + ((int)strokes[i][2].x * zoom), top + ((int)strokes[i][2].y * zoom), black);
    }
}

static bool covers_any(const caption *each, const caption *others, size_t count) {
    for (const caption *other = others; other < others + count; other++) {
        if (each->left < other->left + other->width && other->left < each->left + each->width &&
            each->top < other->top + other->height && other->top < each->top + each->height) {
            return true;
        }
    }
    return false;
}

// At the box's left edge and inside the picture, in the first place that earlier ones leave free.
static void place_caption(const canvas *sheet, const int box[4], caption *captions, size_t index) {
    caption *each = &captions[index];
    const int above = box[TOP] >= each->height ? box[TOP] - each->height : box[TOP];
    const int tops[] = {above, box[TOP], box[BOTTOM] - each->height, box[BOTTOM], above};
    each->left = clamp(box[LEFT], 0, sheet->width - each->width);
    for (size_t i = 0; i < sizeof tops / sizeof *tops; i++) {
        each->top = clamp(tops[i], 0, sheet->height - each->height);
        if (!covers_any(each, captions, index)) {
            return;
        }
    }
}

static void read_box(const json_t *record, int box[4]) {
    for (size_t side = 0; side < 4; side++) {
        box[side] =
            (int)lround(json_number_value(json_array_get(json_object_get(record, "box"), side)));
    }
}

// Captions go over all the lines, and better objects over lesser ones.
static void draw_objects(const canvas *sheet, const json_t *objects) {
    const int line = sheet->zoom + 1;
    int box[4];
    for (size_t i = json_array_size(objects); i-- > 0;) {
        const json_t *each = json_array_get(objects, i);
        const uint8_t *colour = colour_of((size_t)get_number(each, "index"));
        read_box(each, box);
        fill(sheet, box[LEFT], box[TOP], box[RIGHT], box[TOP] + line, colour);
        fill(sheet, box[LEFT], box[BOTTOM] - line, box[RIGHT], box[BOTTOM], colour);
        fill(sheet, box[LEFT], box[TOP], box[LEFT] + line, box[BOTTOM], colour);
        fill(sheet, box[RIGHT] - line, box[TOP], box[RIGHT], box[BOTTOM], colour);
    }
    caption *captions = allocate_list(json_array_size(objects), sizeof *captions);
    for (size_t i = 0; i < json_array_size(objects); i++) {
        const json_t *each = json_array_get(objects, i);
        char score[16];
        (void)snprintf(score, sizeof score, "%.2f", get_number(each, "score"));
        captions[i] = make_caption(sheet, each, score);
        read_box(each, box);
        place_caption(sheet, box, captions, i);
    }
    for (size_t i = json_array_size(objects); i-- > 0;) {
        draw_caption(sheet, &captions[i]);
    }
    free(captions);
}

// The four nearest cells vote with bilinear weights, which rounds off the grid's steps.
static uint32_t class_at(const mask *regions, const picture_placement *placement, int x, int y) {
    int cells[2][2];
    double weights[2][2];
    for (int axis = 0; axis < 2; axis++) {
        const double fraction = ((axis ? y : x) + 0.5) / placement->picture_size[axis];
        const double in_input = placement->start[axis] + (fraction * placement->extent[axis]);
        if (in_input < 0 || in_input > placement->input_size[axis]) {
            return NO_CLASS;
        }
        const double position =
            (in_input * regions->size[axis] / placement->input_size[axis]) - 0.5;
        const double before = floor(position);
        for (int i = 0; i < 2; i++) {
            cells[axis][i] = clamp((int)before + i, 0, regions->size[axis] - 1);
            weights[axis][i] = i ? position - before : 1 - (position - before);
        }
    }
    uint32_t classes[4];
    double votes[4] = {0};
    int best = 0;
    for (int i = 0; i < 4; i++) {
        classes[i] = regions->classes[((size_t)cells[1][i / 2] * (size_t)regions->size[0]) +
                                      (size_t)cells[0][i % 2]];
        int first = 0;
        while (classes[first] != classes[i]) {
            first++;
        }
        votes[first] += weights[0][i % 2] * weights[1][i / 2];
        best = votes[first] > votes[best] ? first : best;
    }
    return classes[best];
}

static void draw_mask(const canvas *sheet, const mask *regions,
                      const picture_placement *placement) {
    for (int y = 0; y < sheet->height; y++) {
        for (int x = 0; x < sheet->width; x++) {
            const uint32_t index = class_at(regions, placement, x, y);
            const bool is_tinted = index != NO_CLASS && (index || !regions->has_background);
            uint8_t *pixel = pixel_at(sheet, x, y);
            for (int c = 0; c < RGB && is_tinted; c++) {
                pixel[c] = (uint8_t)((pixel[c] + colour_of(index)[c]) / 2);
            }
        }
    }
    int row = 0;
    for (size_t i = 0; i < json_array_size(regions->segments) && row < MOST_IN_LEGEND; i++) {
        const json_t *each = json_array_get(regions->segments, i);
        const int top = row * CAPTION_HEIGHT * sheet->zoom;
        if ((get_number(each, "index") > 0 || !regions->has_background) &&
            top + (CAPTION_HEIGHT * sheet->zoom) <= sheet->height) {
            char share[16];
            (void)snprintf(share, sizeof share, "%.1f%%", 100 * get_number(each, "share"));
            caption entry = make_caption(sheet, each, share);
            entry.top = top;
            draw_caption(sheet, &entry);
            row++;
        }
    }
}

static ulna_status open_canvas(const outcome *ran, canvas *sheet, ulna_error *error) {
    enum { PIXELS_PER_ZOOM = 300 };
    picture image = {0};
    ULNA_TRY(picture_decode(&ran->picture->picture, RGB,
                            max_picture_pixels(&ran->work->given->limits), &image, error));
    const double area = (double)image.width * image.height;
    *sheet = (canvas){image.width, image.height, (int)fmax(round(sqrt(area) / PIXELS_PER_ZOOM), 1)};
    if (area > INT32_MAX / 8) { // the encoder counts its bytes in an int
        free(image.pixels);
        return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED, "the picture is too large to draw on");
    }
    sheet->pixels = allocate_list((size_t)area, RGB);
    for (int y = 0; y < image.height; y++) {
        for (int x = 0; x < image.width; x++) {
            memcpy(pixel_at(sheet, x, y), picture_pixel(&image, x, y), RGB);
        }
    }
    free(image.pixels);
    return ULNA_OK;
}

static void write_bytes(void *stream, void *bytes, int size) {
    (void)fwrite(bytes, 1, (size_t)size, stream);
}

static ulna_status save_png(const canvas *sheet, const char *path, ulna_error *error) {
    draft file;
    ULNA_TRY(draft_open(path, &file, error));
    if (!stbi_write_png_to_func(write_bytes, file.stream, sheet->width, sheet->height, RGB,
                                sheet->pixels, 0)) {
        drafts_discard(&file, 1);
        return ULNA_FAIL(error, ULNA_OUT_OF_MEMORY, "not enough memory to write '%s'", path);
    }
    return drafts_commit(&file, 1, error);
}

ulna_status check_drawing_name(const char *path, ulna_error *error) {
    if (has_extension(path, PICTURE_EXTENSIONS) && !has_extension(path, "png")) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "--draw writes a PNG file, so its name must end in .png: '%s'", path);
    }
    return ULNA_OK;
}

static ulna_status save_in_folder(const canvas *sheet, const char *folder, const char *picture_path,
                                  ulna_error *error) {
    ULNA_TRY(folder_create(folder, error));
    const char *separator = *base_name(folder) ? "/" : "";
    char *path = format_text("%s%s%s.png", folder, separator, base_name(picture_path));
    const ulna_status status = save_png(sheet, path, error);
    free(path);
    return status;
}

ulna_status draw_result(const outcome *ran, const json_t *objects, const mask *regions,
                        const char *path, ulna_error *error) {
    if (!ran->picture->picture.bytes) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "--draw needs an input that is a picture");
    }
    if (!objects && !regions->classes) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "--draw has nothing to draw: no output is known to be boxes or a mask");
    }
    canvas sheet;
    ULNA_TRY(open_canvas(ran, &sheet, error));
    if (regions->classes) {
        draw_mask(&sheet, regions, &ran->picture->placement);
    }
    draw_objects(&sheet, objects);
    const bool is_folder = !*base_name(path) || folder_exists(path);
    const ulna_status status = is_folder
                                   ? save_in_folder(&sheet, path, ran->picture->picture.path, error)
                                   : save_png(&sheet, path, error);
    free(sheet.pixels);
    return status;
}
