// RoI align and RoI pooling. A task is one row of a box's bins. Each bin reads the pixels where a
// list of rows meets a list of columns, and in an average the samples that share a pixel are one.
#include "semantics/roi_align.h"
#include "backends/cpu/partition.h"
#include "backends/cpu/registry.h"
#include "semantics/indexes.h"

enum { X, BOXES, BATCHES };
enum { DOWN, ACROSS };

// The start of a thread's scratch. Then come the end of each bin's columns, and the lists.
typedef struct placed_box {
    ulna_roi_side sides[2];
    const float *image;
} placed_box;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_type type = layer->inputs[BATCHES]->type;
    return cpu_supports_if(cpu_is_float32(layer, 2) && (type == ULNA_INT32 || type == ULNA_INT64));
}

// Where the box decides, samples are over half an element apart, and a few lie beside the image.
static size_t most_samples(const ulna_layer *layer, size_t axis) {
    const ulna_roi_align_desc *desc = layer->desc;
    const size_t length = (size_t)layer->inputs[X]->shape.dims[1 + axis];
    return desc->samples[axis] ? (size_t)desc->samples[axis]
                               : ulna_min_size((2 * length) + 16, ULNA_ROI_MOST_SAMPLES);
}

static size_t longest_list(const ulna_layer *layer, size_t axis) {
    const ulna_roi_align_desc *desc = layer->desc;
    return desc->function == ULNA_ROI_MAX_POOL ? (size_t)layer->inputs[X]->shape.dims[1 + axis]
                                               : 2 * most_samples(layer, axis);
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_tensor *y = plan->layer->outputs[0];
    const size_t width = (size_t)y->shape.dims[2];
    const size_t entries = ulna_size_add(ulna_size_mul(width, longest_list(plan->layer, ACROSS)),
                                         longest_list(plan->layer, DOWN));
    plan->thread_scratch = ulna_size_add(sizeof(placed_box) + (width * sizeof(size_t)),
                                         ulna_size_mul(entries, sizeof(cpu_weighted_offset)));
    const size_t rows = ulna_count_between(&y->shape, 0, 2);
    plan->phases[0] = (cpu_phase){rows, (rows * width * 50) + ulna_tensor_count(y)};
    return ULNA_OK;
}

static ulna_status place_box(const ulna_layer *layer, size_t box, placed_box *placed,
                             ulna_error *error) {
    const ulna_tensor *x = layer->inputs[X];
    int64_t image = 0;
    ULNA_TRY(ulna_resolve_index(layer->inputs[BATCHES]->type,
                                ulna_parameter_at(layer->inputs[BATCHES], box), x->shape.dims[0],
                                &image, error));
    placed->image = (const float *)x->data + (image * ulna_stride(&x->shape, 0));
    return ulna_place_roi(layer->desc, &x->shape,
                          (const float *)layer->inputs[BOXES]->data + (4 * box), placed->sides,
                          error);
}

static ulna_status check_boxes(const ulna_layer *layer, void *state, ulna_error *error) {
    (void)state;
    for (size_t box = 0, count = ulna_tensor_count(layer->inputs[BATCHES]); box < count; box++) {
        placed_box placed;
        ULNA_TRY(place_box(layer, box, &placed, error));
    }
    return ULNA_OK;
}

// Samples come in order, so one of the last two entries has any pixel that comes again.
static size_t add_share(cpu_weighted_offset *list, size_t count, cpu_weighted_offset entry) {
    for (size_t i = count; i > 0 && i + 2 > count; i--) {
        if (list[i - 1].offset == entry.offset) {
            list[i - 1].weight += entry.weight;
            return count;
        }
    }
    list[count] = entry;
    return count + 1;
}

// Lists a bin's rows or columns, and returns how many.
static size_t list_bin(const ulna_layer *layer, const placed_box *box, size_t axis, size_t bin,
                       cpu_weighted_offset *list) {
    const ulna_roi_function function = ((const ulna_roi_align_desc *)layer->desc)->function;
    const ulna_roi_side *side = &box->sides[axis];
    size_t count = 0;
    if (!side->length) { // even a sample with no weight would read a pixel
        return 0;
    }
    if (function == ULNA_ROI_MAX_POOL) {
        const ulna_roi_range pixels = ulna_roi_pooled(side, (int64_t)bin);
        for (int64_t i = pixels.first; i < pixels.first + pixels.count; i++) {
            list[count++] = (cpu_weighted_offset){(size_t)(i * side->stride), 1};
        }
        return count;
    }
    const ulna_roi_range samples = ulna_roi_samples(side, (int64_t)bin);
    const int64_t end =
        samples.first + ulna_min_int(samples.count, (int64_t)most_samples(layer, axis));
    for (int64_t sample = samples.first; sample < end; sample++) {
        const ulna_roi_neighbours pair = ulna_roi_neighbours_of(side, (int64_t)bin, sample);
        for (size_t i = 0; i < 2; i++) {
            const size_t offset = (size_t)pair.offsets[i];
            if (function == ULNA_ROI_MAX) {
                list[count++] = (cpu_weighted_offset){offset, pair.weights[i]};
            } else {
                count = add_share(
                    list, count,
                    (cpu_weighted_offset){offset, pair.weights[i] / (float)side->samples});
            }
        }
    }
    return count;
}

static void run(const cpu_tasks *tasks) {
    const ulna_layer *layer = tasks->layer;
    const ulna_tensor *y = layer->outputs[0];
    const size_t height = (size_t)y->shape.dims[1];
    const size_t width = (size_t)y->shape.dims[2];
    placed_box *box = tasks->thread_scratch;
    size_t *ends = (size_t *)(box + 1);
    cpu_weighted_offset *rows = (cpu_weighted_offset *)(ends + width);
    cpu_weighted_offset *columns = rows + longest_list(layer, DOWN);
    cpu_bin bin = {.channels = ulna_row_length(y),
                   .rows = rows,
                   .takes_max =
                       ((const ulna_roi_align_desc *)layer->desc)->function != ULNA_ROI_AVERAGE};
    for (size_t task = tasks->first; task < tasks->end; task++) {
        if (cpu_begins_block(tasks->thread, task / height)) {
            if (place_box(layer, task / height, box, NULL) != ULNA_OK) {
                return;
            }
            for (size_t i = 0, end = 0; i < width; i++) {
                end += list_bin(layer, box, ACROSS, i, columns + end);
                ends[i] = end;
            }
        }
        bin.x = box->image;
        bin.row_count = list_bin(layer, box, DOWN, task % height, rows);
        for (size_t i = 0, start = 0; i < width; start = ends[i++]) {
            bin.y = (float *)y->data + (((task * width) + i) * bin.channels);
            bin.columns = columns + start;
            bin.column_count = ends[i] - start;
            tasks->model->kernels.sampling.fill_bin(&bin);
        }
    }
}

const cpu_implementation ulna_cpu_roi_align = {
    .name = "roi_align",
    .ops = {ULNA_OP_ROI_ALIGN},
    .supports = supports,
    .plan = plan,
    .begin = check_boxes,
    .run = run,
};
