#include "ultralytics.h"

#include "data/python_literal.h"
#include "labels/labels.h"

#include <string.h>
#include <strings.h>

enum { BOX = 4, V5_ANCHORS_PER_CELL = 3, V5_MASK_WEIGHTS = 32 };

static bool has_task(const job *work, const char *task) {
    return strcmp(metadata_text(&work->metadata, "task"), task) == 0;
}

static bool is_end_to_end(const model_metadata *metadata) {
    json_t *settings = json_from_python(metadata_text(metadata, "args"));
    const bool has_nms = json_is_true(json_object_get(settings, "nms"));
    json_decref(settings);
    return has_nms || strcasecmp(metadata_text(metadata, "end2end"), "true") == 0;
}

// Segmentation and pose models have more numbers after those of a detector.
static bool has_width(const job *work, int64_t width, int64_t wanted) {
    if (has_task(work, "segment") || has_task(work, "pose")) {
        return width > wanted;
    }
    return width == wanted ||
           (ulna_model_output_count(work->model) > 1 && width == wanted + V5_MASK_WEIGHTS);
}

static yolo_form form_by_classes(const job *work, const int64_t *dims, int64_t classes) {
    if (is_end_to_end(&work->metadata)) {
        return has_width(work, dims[2], BOX + 2) ? YOLO_FINAL : YOLO_NONE;
    }
    const bool may_be_v5 = has_task(work, "");
    if (has_width(work, dims[1], BOX + classes)) {
        return YOLO_COLUMNS;
    }
    if (may_be_v5 && has_width(work, dims[2], BOX + 1 + classes)) {
        return YOLO_OBJECTNESS;
    }
    if (dims[2] == BOX + 2) {
        return YOLO_FINAL;
    }
    if (has_width(work, dims[2], BOX + classes)) {
        return YOLO_ROWS;
    }
    return dims[2] == BOX + 1 + classes ? YOLO_OBJECTNESS : YOLO_NONE;
}

// There is a grid of cells for each stride of 8, 16, 32 and perhaps 64.
static yolo_head head_by_anchors(const ulna_model *model, const int64_t *dims) {
    const ulna_port *input = ulna_model_input(model, 0);
    ulna_shape shape = input ? input->tensor->shape : (ulna_shape){0};
    ulna_frame_info frame;
    if (ulna_model_frame(model, 0, &frame)) {
        shape = (ulna_shape)ULNA_SHAPE(1, 3, frame.input_height, frame.input_width);
    }
    if (shape.rank != 4 || ulna_model_output_count(model) != 1) {
        return (yolo_head){0};
    }
    const int64_t *size = shape.dims + (shape.dims[1] == 3 ? 2 : 1);
    int64_t cells = 0;
    for (int64_t stride = 8; stride <= 64 && size[0] >= stride && size[1] >= stride &&
                             size[0] <= INT32_MAX && size[1] <= INT32_MAX;
         stride *= 2) {
        cells += (size[0] / stride) * (size[1] / stride);
        if (stride >= 32 && dims[2] == cells && dims[1] > BOX) {
            return (yolo_head){YOLO_COLUMNS, 0, (size_t)dims[1] - BOX};
        }
        if (stride >= 32 && dims[1] == V5_ANCHORS_PER_CELL * cells && dims[2] > BOX + 1) {
            return (yolo_head){YOLO_OBJECTNESS, 0, (size_t)dims[2] - BOX - 1};
        }
    }
    return (yolo_head){0};
}

static size_t named_classes(const model_metadata *metadata) {
    label_list names = labels_by_key(metadata);
    const size_t count = label_list_span(&names);
    label_list_free(&names);
    return count;
}

yolo_head yolo_find_head(const job *work, const array *outputs) {
    const ulna_port *port = NULL;
    for (size_t i = 0; !has_task(work, "obb") && !has_task(work, "semantic") &&
                       (port = ulna_model_output(work->model, i));
         i++) {
        const ulna_shape *shape = outputs ? &outputs[i].shape : &port->tensor->shape;
        if (shape->rank != 3 || shape->dims[0] > 1 || shape->dims[0] == 0) {
            continue;
        }
        const size_t classes =
            *metadata_text(&work->metadata, "names") ? named_classes(&work->metadata) : 0;
        return classes
                   ? (yolo_head){form_by_classes(work, shape->dims, (int64_t)classes), i, classes}
                   : head_by_anchors(work->model, shape->dims);
    }
    return (yolo_head){0};
}

ultralytics_family ultralytics_family_of(const job *work) {
    const model_metadata *metadata = &work->metadata;
    if (!*metadata_text(metadata, "names") || !*metadata_text(metadata, "stride")) {
        return yolo_find_head(work, NULL).form ? ULTRALYTICS_YOLO : NOT_ULTRALYTICS;
    }
    if (has_task(work, "classify")) {
        return ULTRALYTICS_CLASSIFIER;
    }
    const ulna_port *output = ulna_model_output(work->model, 0);
    if (has_task(work, "") && output && output->tensor->shape.rank == 2) {
        return NOT_ULTRALYTICS; // YOLOv5's classifiers are scaled as torchvision's are
    }
    const bool is_detr = strcmp(metadata_text(metadata, "head"), "RTDETRDecoder") == 0 ||
                         strstr(metadata_text(metadata, "description"), "rtdetr") ||
                         strstr(metadata_text(metadata, "description"), "rt-detr");
    return is_detr ? ULTRALYTICS_DETR : ULTRALYTICS_YOLO;
}

void ultralytics_size(const job *work, int64_t size[2]) {
    json_t *sizes = json_from_python(metadata_text(&work->metadata, "imgsz"));
    for (size_t i = 0; i < 2; i++) {
        const json_int_t each = json_integer_value(json_array_get(sizes, i));
        size[i] = each > 0 ? each : size[i];
    }
    json_decref(sizes);
}
