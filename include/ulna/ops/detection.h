// Choosing among overlapping boxes. Overlap is intersection over union, and is 0 for a box with no
// area. Of equal scores the earlier box wins, and a box whose score is NaN is never chosen.
#ifndef ULNA_OPS_DETECTION_H
#define ULNA_OPS_DETECTION_H

#include <ulna/network.h>

ULNA_BEGIN_DECLS

// The layer's inputs, in order. The last four have one element each.
typedef struct ulna_non_max_suppression_inputs {
    const ulna_tensor *boxes;           // [batch, boxes, 4]: any two opposite corners
    const ulna_tensor *scores;          // [batch, classes, boxes]
    const ulna_tensor *limit;           // int32 or int64: the most boxes for each image and class
    const ulna_tensor *iou_threshold;   // a box that overlaps a chosen one by more is dropped
    const ulna_tensor *score_threshold; // a score must be above it; may be NULL
    // If above 0, each lesser overlap also scales the score by exp(-overlap^2 / (2 * sigma)): soft
    // suppression. May be NULL.
    const ulna_tensor *sigma;
} ulna_non_max_suppression_inputs;

typedef struct ulna_non_max_suppression_desc {
    bool centered;          // a box is its centre and then its size
    bool drop_at_threshold; // an overlap equal to the threshold also drops a box
    // One image and class, with outputs of a fixed size: the boxes are [boxes, 4] and the scores
    // [boxes]; outputs 0 and 1 are [limit] and end in zeros, and output 0 is int32 box indices.
    bool padded;
} ulna_non_max_suppression_desc;

// The outputs are [chosen, 3] int64 rows of image, class and box, the best box of a class first;
// their float32 scores; and their number, as an int32 scalar. Returns the first, and writes all
// three unless `outputs` is NULL.
static inline const ulna_tensor *ulna_add_non_max_suppression(
    ulna_network *network, const char *name, const ulna_non_max_suppression_inputs *inputs,
    const ulna_non_max_suppression_desc *desc, const ulna_tensor *outputs[3]) {
    const ulna_tensor *list[] = {inputs->boxes,         inputs->scores,          inputs->limit,
                                 inputs->iou_threshold, inputs->score_threshold, inputs->sigma};
    const ulna_layer_spec spec = {
        ULNA_OP_NON_MAX_SUPPRESSION, name, desc, sizeof *desc, list, 6, 3, NULL};
    return ulna_add_layer(network, &spec, outputs);
}

typedef struct ulna_detection_postprocess_desc {
    int32_t classes; // the scores may have one more, the background, which comes first
    int32_t max_detections;
    // Regular suppression treats each class alone, and keeps the best `detections_per_class` of
    // each. Otherwise a box competes with its best score, and a detection fills
    // `classes_per_detection` slots with its best classes.
    bool regular;
    int32_t detections_per_class;  // 0 means 100
    int32_t classes_per_detection; // 0 means 1
    float score_threshold;         // a score must reach it
    float iou_threshold;           // a box that overlaps a chosen one by more is dropped
    float scales[4];               // divide the encodings
} ulna_detection_postprocess_desc;

// The end of a single-shot detector. `anchors` are [boxes, 4]: centre y and x, height and width.
// `encodings` are [batch, boxes, 4 or more]: the centre's offset in anchor sizes, then the
// logarithms of the size over the anchor's. `scores` are [batch, boxes, classes].
//
// With slots = max_detections * classes_per_detection, the float32 outputs are boxes of
// [batch, slots, 4] (top, left, bottom, right), classes and scores of [batch, slots], and the
// numbers of detections, [batch]. The best detection comes first, and unused slots are zero.
static inline void ulna_add_detection_postprocess(ulna_network *network, const char *name,
                                                  const ulna_tensor *encodings,
                                                  const ulna_tensor *scores,
                                                  const ulna_tensor *anchors,
                                                  const ulna_detection_postprocess_desc *desc,
                                                  const ulna_tensor *outputs[4]) {
    const ulna_tensor *inputs[] = {encodings, scores, anchors};
    const ulna_layer_spec spec = {
        ULNA_OP_DETECTION_POSTPROCESS, name, desc, sizeof *desc, inputs, 3, 4, NULL};
    ulna_add_layer(network, &spec, outputs);
}

ULNA_END_DECLS

#endif
