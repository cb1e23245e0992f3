// Recognises the exports of Ultralytics (YOLOv5, v8, 11, 26, RT-DETR) by their metadata, or else
// by an output that has exactly their number of anchors.
#ifndef CLI_ULTRALYTICS_H
#define CLI_ULTRALYTICS_H

#include "data/array.h"
#include "job.h"

// How the output [1, A, B] holds its boxes. A box is its centre and size unless said otherwise.
typedef enum yolo_form {
    YOLO_NONE,
    YOLO_COLUMNS,    // v8 and later: B columns of a box and the classes' scores
    YOLO_ROWS,       // the same in A rows
    YOLO_OBJECTNESS, // v5: A rows of a box, a score for being an object, and the classes' scores
    YOLO_FINAL,      // end to end: A rows of a box's corners, a score and a class, with no overlaps
} yolo_form;

typedef struct yolo_head {
    yolo_form form;
    size_t output;
    size_t classes;
} yolo_head;

// `outputs` are those of a run; if NULL, the model's own shapes are used.
yolo_head yolo_find_head(const job *work, const array *outputs);

typedef enum ultralytics_family {
    NOT_ULTRALYTICS,
    ULTRALYTICS_YOLO,
    ULTRALYTICS_DETR, // its final boxes too are a centre and a size
    ULTRALYTICS_CLASSIFIER,
} ultralytics_family;

ultralytics_family ultralytics_family_of(const job *work);

// The height and width that it was exported for. Leaves them as they are if it does not say.
void ultralytics_size(const job *work, int64_t size[2]);

#endif
