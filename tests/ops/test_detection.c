// Suppression and detection, on boxes whose overlaps are worked out by hand.
#include "support/fixture.h"

#include <math.h>

// The second box overlaps the first by 0.6; the third lies apart.
static const float corners[] = {0, 0, 4, 4, 1, 0, 5, 4, 10, 10, 12, 12};
static const float anchors[] = {2, 2, 4, 4, 3, 2, 4, 4, 11, 11, 2, 2};

// The third box is moved down by half its height, and made twice as wide.
static void detect(fixture *f, ulna_detection_postprocess_desc desc) {
    static const float encodings[12] = {[8] = 5, [11] = 5 * (float)M_LN2};
    static const int8_t scores[] = {99, -1, -8, 99, -7, -2, 99, -6, -4};
    desc.classes = 2;
    desc.iou_threshold = 0.5F;
    desc.scales[0] = desc.scales[1] = 10;
    desc.scales[2] = desc.scales[3] = 5;
    const ulna_tensor *outputs[4] = {NULL};
    ulna_add_detection_postprocess(
        f->network, NULL, fixture_input(f, INFO(ULNA_FLOAT32, 1, 3, 4), encodings),
        fixture_constant(f, QUANTIZED(ULNA_INT8, 0.1F, -10, 1, 3, 3), scores),
        fixture_constant(f, INFO(ULNA_FLOAT32, 3, 4), anchors), &desc, outputs);
    for (size_t i = 0; i < 4; i++) {
        fixture_output(f, outputs[i]);
    }
    fixture_run(f, NULL);
}

static void expect_output(fixture *f, size_t index, const ulna_shape *shape, const float *values) {
    expect_floats(ulna_session_output(f->session, index), shape, values, 1e-6F);
}

static void arm_nn_detection_post_process(void **state) {
    fixture *f = *state;
    detect(f, (ulna_detection_postprocess_desc){.max_detections = 3});
    expect_output(f, 0, SHAPE(1, 3, 4), FLOATS(0, 0, 4, 4, 11, 9, 13, 13, 0, 0, 0, 0));
    expect_output(f, 1, SHAPE(1, 3), FLOATS(0, 1, 0));
    expect_output(f, 2, SHAPE(1, 3), FLOATS(0.9F, 0.6F, 0));
    expect_output(f, 3, SHAPE(1), FLOATS(2));
}

static void arm_nn_detection_post_process_regular(void **state) {
    fixture *f = *state;
    detect(f, (ulna_detection_postprocess_desc){.max_detections = 3, .regular = true});
    expect_output(f, 0, SHAPE(1, 3, 4), FLOATS(0, 0, 4, 4, 1, 0, 5, 4, 11, 9, 13, 13));
    expect_output(f, 1, SHAPE(1, 3), FLOATS(0, 1, 1));
    expect_output(f, 2, SHAPE(1, 3), FLOATS(0.9F, 0.8F, 0.6F));
    expect_output(f, 3, SHAPE(1), FLOATS(3));
}

static void slots_between_detections_are_zero(void **state) {
    fixture *f = *state;
    detect(f, (ulna_detection_postprocess_desc){.max_detections = 2, .classes_per_detection = 3});
    expect_output(f, 1, SHAPE(1, 6), FLOATS(0, 1, 0, 1, 0, 0));
    expect_output(f, 2, SHAPE(1, 6), FLOATS(0.9F, 0.2F, 0, 0.6F, 0.4F, 0));
}

static void soft_suppression_lowers_a_score_and_reorders(void **state) {
    fixture *f = *state;
    const ulna_non_max_suppression_inputs inputs = {
        .boxes = fixture_constant(f, INFO(ULNA_FLOAT32, 3, 4), corners),
        .scores = fixture_input(f, INFO(ULNA_FLOAT32, 3), FLOATS(0.9F, 0.8F, 0.7F)),
        .limit = INTEGERS(f, 4),
        .iou_threshold = ulna_add_float(f->network, 1),
        .sigma = ulna_add_float(f->network, 0.5F)};
    const ulna_tensor *outputs[3];
    const ulna_non_max_suppression_desc desc = {.padded = true};
    fixture_output(f, ulna_add_non_max_suppression(f->network, NULL, &inputs, &desc, outputs));
    fixture_output(f, outputs[1]);
    expect_bytes(fixture_run(f, outputs[2]), ULNA_INT32, SHAPE(4), ARRAY(int32_t, 0, 2, 1, 0));
    expect_output(f, 1, SHAPE(4), FLOATS(0.9F, 0.7F, 0.8F * expf(-0.36F), 0));
    expect_bytes(ulna_session_output(f->session, 2), ULNA_INT32, SCALAR, ARRAY(int32_t, 3));
}

static void ties_go_to_the_earlier_box_and_nan_is_never_chosen(void **state) {
    fixture *f = *state;
    const ulna_non_max_suppression_inputs inputs = {
        fixture_constant(f, INFO(ULNA_FLOAT32, 1, 3, 4), corners),
        fixture_input(f, INFO(ULNA_FLOAT32, 1, 2, 3), FLOATS(1, 1, NAN, NAN, -2, -1)),
        INTEGERS(f, INT64_MAX), ulna_add_float(f->network, 0.5F)};
    expect_bytes(
        fixture_run(f, ulna_add_non_max_suppression(f->network, NULL, &inputs, NULL, NULL)),
        ULNA_INT64, SHAPE(3, 3), ARRAY(int64_t, 0, 0, 0, 0, 1, 2, 0, 1, 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(arm_nn_detection_post_process),
        FIXTURE_TEST(arm_nn_detection_post_process_regular),
        FIXTURE_TEST(slots_between_detections_are_zero),
        FIXTURE_TEST(soft_suppression_lowers_a_score_and_reorders),
        FIXTURE_TEST(ties_go_to_the_earlier_box_and_nan_is_never_chosen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
