// A Resize of bytes with the layers around it, from ulna_add_preprocessing() or built by hand.
#include "backends/cpu/harness.h"

static const ulna_tensor *add_floats(trial *t, const ulna_shape *shape) {
    return draw_constant(t, &(ulna_tensor_info){ULNA_FLOAT32, *shape});
}

// Every step is exact, so even floats have `ref`'s bits.
static const ulna_tensor *frames(trial *t) {
    static const ulna_type types[] = {ULNA_FLOAT32, ULNA_UINT8, ULNA_INT8};
    ulna_frame_options frame = {.format = (ulna_pixel_format)(t->round % 9)};
    frame.width = draw_size(t, t->round % 5 ? 70 : 3, 640);
    frame.height = draw_size(t, 12, 200);
    frame.fit = (ulna_fit)draw(t, 0, 2);
    frame.fill = (uint8_t)draw(t, 0, 255);
    frame.bgr_input = draw_flag(t);
    frame.bt709 = frame.format >= ULNA_PIXELS_NV12 && draw_flag(t);
    frame.full_range = frame.format >= ULNA_PIXELS_NV12 && draw_flag(t);
    frame.stride = draw_flag(t) ? 0 : (4 * frame.width) + draw(t, 0, 9);
    if (frame.format == ULNA_PIXELS_NV12 && frame.stride) {
        frame.chroma_offset = (frame.stride * (frame.height + draw(t, 0, 2))) + draw(t, 0, 1);
    }
    const int32_t channels = draw(t, 0, 3) ? 3 : 1;
    const int32_t height = 1 + draw_size(t, 12, 100);
    const int32_t width = 4 + draw_size(t, 40, 300);
    ulna_tensor_info info = {types[draw(t, 0, 2)], draw_flag(t)
                                                       ? *SHAPE(1, height, width, channels)
                                                       : *SHAPE(1, channels, height, width)};
    const bool is_scaled = info.type == ULNA_FLOAT32 || draw_flag(t);
    for (int32_t i = 0; is_scaled && i < channels; i++) {
        frame.mean[i] = 120 + random_float(&t->seed);
        frame.std[i] = 60 + random_float(&t->seed);
    }
    if (info.type != ULNA_FLOAT32 && is_scaled) {
        info.quantization = draw_quantization(t, info.type, 0.02F);
    }
    ulna_add_output(t->network, ULNA_AUTO_ID, NULL, ulna_add_input(t->network, 0, "x", &info));
    expect_ok(t->f, ulna_add_preprocessing(t->network, 0, &frame, &t->f->error));
    const ulna_tensor *bytes = ulna_network_input(t->network, 0)->tensor;
    t->shapes[0] = bytes->shape;
    t->inputs[t->input_count++] = guarded_allocate(t, ulna_tensor_bytes(bytes));
    draw_elements(t, ULNA_UINT8, t->inputs[0].data, ulna_tensor_bytes(bytes));
    const ulna_tensor *y = ulna_network_output(t->network, 0)->tensor;
    y = ulna_add_identity(t->network, NULL, y);
    ulna_remove_output(t->network, 0);
    t->tolerance = 0;
    return y;
}

static const ulna_tensor *add_bilinear(trial *t, const ulna_tensor *x, int32_t rows) {
    const ulna_resize_desc desc = {
        {2, {rows, rows + 1}}, ULNA_SAMPLE_LINEAR, (ulna_coordinates)draw(t, 0, ULNA_CROP - 1)};
    const int64_t height = draw(t, 0, 5) ? draw_size(t, 12, 60) : x->shape.dims[rows];
    const int64_t width = 4 + draw_size(t, 30, 200);
    return ulna_add_resize(t->network, NULL, x, INTEGERS(t->f, height, width), NULL, NULL, &desc);
}

// The output of the function is quantised with no Convert.
static const ulna_tensor *camera_loop(trial *t) {
    const int32_t height = draw_size(t, 30, 360);
    const ulna_tensor *x = draw_input(t, INFO(ULNA_UINT8, 1, height, draw_size(t, 90, 640), 3));
    x = ulna_add_cast(t->network, NULL, add_bilinear(t, x, 1), ULNA_FLOAT32);
    x = ulna_add_unary(t->network, NULL, x, &(ulna_unary_desc){ULNA_LINEAR, 0x1p-7F, -1});
    const ulna_quantization quantization = draw_quantization(t, ULNA_INT8, 0.01F);
    t->steps = 1;
    return ulna_encode_as(t->network, x, ULNA_INT8, &quantization);
}

// A picture of four axes, whose channels are first or last.
typedef struct picture {
    const ulna_tensor *x;
    int32_t rows, channels; // axes
} picture;

static const ulna_tensor *add_random_slice(trial *t, const ulna_tensor *x) {
    const int64_t axis = draw(t, 0, 3);
    const int64_t length = x->shape.dims[axis];
    const int64_t start = draw(t, 0, (int32_t)length - 1);
    const int64_t step = draw_flag(t) ? draw(t, 1, 3) : -draw(t, 1, 2);
    return ulna_add_slice(t->network, NULL, x, INTEGERS(t->f, start),
                          INTEGERS(t->f, step > 0 ? INT64_MAX : INT64_MIN), INTEGERS(t->f, axis),
                          INTEGERS(t->f, step));
}

// Some of these cannot be fused, and end the group.
static void add_move(trial *t, picture *p) {
    ulna_network *network = t->network;
    const int64_t *dims = p->x->shape.dims;
    const int32_t axis = draw_flag(t) ? p->channels : draw(t, 0, 3);
    const int32_t last = (int32_t)dims[axis] - 1;
    const bool is_first = p->channels == 1;
    switch (draw(t, 0, 7)) {
    case 0:
        p->x = ulna_add_reverse(network, NULL, p->x, INTEGERS(t->f, axis));
        break;
    case 1:
        p->x = ulna_add_gather(network, NULL, p->x, INTEGERS(t->f, -1, draw(t, 0, last), 0),
                               &(ulna_gather_desc){axis});
        break;
    case 2:
        *p = (picture){
            ulna_add_transpose(network, NULL, p->x,
                               is_first ? INTEGERS(t->f, 0, 2, 3, 1) : INTEGERS(t->f, 0, 3, 1, 2)),
            is_first ? 1 : 2, is_first ? 3 : 1};
        break;
    case 3:
        p->x = ulna_add_resize(network, NULL, p->x, INTEGERS(t->f, draw(t, 1, (2 * last) + 2)),
                               NULL, NULL, &(ulna_resize_desc){{1, {axis}}});
        break;
    case 4:
        p->x = ulna_add_reshape(network, NULL, p->x,
                                is_first ? INTEGERS(t->f, dims[0], dims[1], -1, 1)
                                         : INTEGERS(t->f, dims[0], dims[2], dims[1], dims[3]),
                                NULL);
        break;
    case 5: {
        const ulna_tensor *other = draw_input(t, &(ulna_tensor_info){p->x->type, p->x->shape});
        p->x = ulna_add_concat(network, NULL, (const ulna_tensor *[]){p->x, other}, 2, axis);
        break;
    }
    default:
        p->x = add_random_slice(t, p->x);
    }
}

// On float32. Each result is exact, so that a later rounding cannot go another way than on `ref`.
static void add_arithmetic(trial *t, picture *p) {
    static const ulna_binary_function functions[] = {ULNA_SUB, ULNA_MUL, ULNA_ADD, ULNA_MAX};
    ulna_shape shape = ULNA_SHAPE(1, 1, 1, 1);
    const int32_t axis = draw(t, 0, 7) ? p->channels : draw(t, 0, 3);
    shape.dims[axis] = draw_flag(t) ? p->x->shape.dims[axis] : 1;
    const ulna_tensor *sides[] = {p->x, add_floats(t, &shape)};
    const bool is_first = draw_flag(t);
    p->x = draw(t, 0, 3)
               ? ulna_add_binary(t->network, NULL, functions[draw(t, 0, 3)], sides[is_first],
                                 sides[!is_first])
               : ulna_add_unary(t->network, NULL, p->x, &(ulna_unary_desc){ULNA_CLAMP, -50, 200});
}

static void add_conversion(trial *t, picture *p) {
    const ulna_type type = draw_flag(t) ? ULNA_UINT8 : ULNA_INT8;
    const ulna_quantization quantization = draw_quantization(t, type, 1);
    const ulna_type other = p->x->type == ULNA_FLOAT32 || !draw(t, 0, 3) ? type : ULNA_FLOAT32;
    p->x =
        draw(t, 0, 2) && (ulna_is_quantized(p->x) || p->x->type == ULNA_FLOAT32)
            ? ulna_add_convert(t->network, NULL, p->x, other, other == type ? &quantization : NULL)
            : ulna_add_cast(t->network, NULL, p->x, other);
}

static void add_layers(trial *t, picture *p, bool converts) {
    for (int32_t left = draw(t, 0, 3); left > 0; left--) {
        const int32_t choice = draw(t, 0, 3);
        if (choice == 0 && converts) {
            add_conversion(t, p);
        } else if (choice < 3 && p->x->type == ULNA_FLOAT32) {
            add_arithmetic(t, p);
        } else if (!ulna_is_quantized(p->x) && t->input_count < 4) {
            add_move(t, p);
        }
    }
}

static const ulna_tensor *random_layers(trial *t) {
    ulna_shape shape = ULNA_SHAPE(0, 0, 0, 0);
    picture p = draw(t, 0, 3) ? (picture){NULL, 1, 3} : (picture){NULL, 2, 1};
    shape.dims[0] = draw(t, 1, 2);
    shape.dims[p.rows] = draw_size(t, 12, 50);
    shape.dims[p.rows + 1] = draw_size(t, 30, 90);
    shape.dims[p.channels] = draw(t, 1, 4);
    p.x = draw_input(t, &(ulna_tensor_info){ULNA_UINT8, shape});
    add_layers(t, &p, false);
    if (draw_flag(t)) {
        p.x = ulna_add_cast(t->network, NULL, p.x, ULNA_FLOAT32);
        add_layers(t, &p, false);
    }
    p.x = add_bilinear(t, p.x, p.rows);
    add_layers(t, &p, true);
    if (draw_flag(t) && !ulna_is_quantized(p.x)) {
        const ulna_tensor *pads = INTEGERS(t->f, t->round % 3, t->round % 19, t->round % 2, 5);
        p.x = ulna_add_pad(t->network, NULL, p.x, pads, draw_constant(t, INFO(p.x->type, 1)),
                           INTEGERS(t->f, p.rows, p.rows + 1), ULNA_PAD_CONSTANT);
    }
    add_layers(t, &p, true);
    t->tolerance = 0;
    return p.x;
}

// The optimiser may move the Transpose past the Resize, which changes the order of the blends.
static const ulna_tensor *quarter_turn(trial *t) {
    const int32_t height = draw_size(t, 12, 60);
    const ulna_tensor *x = draw_input(t, INFO(ULNA_UINT8, 1, height, draw_size(t, 30, 90), 3));
    x = ulna_add_reverse(t->network, NULL, x, INTEGERS(t->f, 1));
    x = ulna_add_transpose(t->network, NULL, x, INTEGERS(t->f, 0, 2, 1, 3));
    return add_bilinear(t, ulna_add_cast(t->network, NULL, x, ULNA_FLOAT32), 1);
}

// Between any numbers of channels, on either side of the Resize, with a batch that is not known.
static const ulna_tensor *mixed_channels(trial *t) {
    const int32_t height = draw_size(t, 12, 60);
    const ulna_tensor *x =
        draw_input(t, INFO(ULNA_UINT8, 2, height, draw_size(t, 30, 90), 1 + (t->round % 4)));
    x = ulna_add_cast(t->network, NULL, x, ULNA_FLOAT32);
    for (size_t side = 0; side < 2; side++) {
        const ulna_matmul_desc desc = {.transpose_b = draw_flag(t)};
        const int64_t sizes[] = {x->shape.dims[3], draw(t, 1, 4)};
        const ulna_tensor *weights =
            add_floats(t, SHAPE(sizes[desc.transpose_b], sizes[!desc.transpose_b]));
        x = ulna_add_matmul(t->network, NULL, x, weights,
                            draw_flag(t) ? add_floats(t, SHAPE(sizes[1])) : NULL, &desc);
        x = side ? x : add_bilinear(t, x, 1);
    }
    t->steps = 1;
    t->hides_batch = true;
    return x;
}

int main(int argc, char **argv) {
    static const kernel_case cases[] = {
        {"frames", frames, 72},
        {"camera_loop", camera_loop, 6},
        {"random_layers", random_layers, 150},
        {"quarter_turn", quarter_turn, 6},
        {"mixed_channels", mixed_channels, 16},
    };
    return run_kernel_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
