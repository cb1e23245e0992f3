// DetectionPostProcess on `cpu` chooses the very boxes that `ref` does.
#include "backends/cpu/quantized.h"

#include <math.h>

static const ulna_tensor *draw_reals(trial *t, bool quantized, const ulna_shape *shape) {
    return quantized ? draw_quantized_input(t, draw_byte_type(t), shape)
                     : draw_input(t, &(ulna_tensor_info){ULNA_FLOAT32, *shape});
}

static const ulna_tensor *detect(trial *t, bool quantized) {
    const int64_t batch = draw_size(t, 2, 1);
    const int64_t boxes = draw_size(t, 300, 1900);
    ulna_detection_postprocess_desc desc = {.classes = draw_channels(t, 90),
                                            .regular = t->round % 2,
                                            .iou_threshold = 0.3F,
                                            .scales = {10, 10, 5, 5}};
    desc.max_detections = draw(t, 1, 20);
    desc.detections_per_class = draw(t, 1, 5);
    desc.classes_per_detection = draw(t, 1, 2);
    desc.score_threshold = draw_flag(t) ? 0 : 0.9F;
    const ulna_tensor *scores =
        draw_reals(t, quantized, SHAPE(batch, boxes, desc.classes + draw_flag(t)));
    for (size_t i = 0; !quantized && i < t->inputs[0].size / sizeof(float); i += 997) {
        ((float *)t->inputs[0].data)[i] = NAN;
    }
    const ulna_tensor *encodings = draw_reals(t, quantized, SHAPE(batch, boxes, draw(t, 4, 6)));
    const ulna_tensor *anchors = draw_constant(t, QUANTIZED(ULNA_UINT8, 1.0F / 256, 0, boxes, 4));
    const ulna_tensor *outputs[4];
    ulna_add_detection_postprocess(t->network, NULL, encodings, scores, anchors, &desc, outputs);
    for (size_t i = 0; i < 3; i++) {
        fixture_output(t->f, outputs[i]);
    }
    t->tolerance = 0;
    return outputs[3];
}

static const ulna_tensor *float_scores(trial *t) {
    return detect(t, false);
}

static const ulna_tensor *quantized_scores(trial *t) {
    return detect(t, true);
}

int main(int argc, char **argv) {
    const kernel_case cases[] = {{"float_scores", float_scores, 12},
                                 {"quantized_scores", quantized_scores, 12}};
    return run_kernel_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
