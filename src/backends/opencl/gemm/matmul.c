// MatMul, as GEMMs. One constant matrix on the right is packed once; any other is repacked in each
// run, as is a left operand that is transposed, broadcast, or no whole number of packs deep.
#include "backends/opencl/gemm/gemm.h"
#include "backends/opencl/gemm/repack.h"
#include "backends/opencl/registry.h"
#include "semantics/dynamic.h"

#include <ulna/ops/matrix.h>

// An operand's last two axes: the one that is summed over, and the other.
typedef struct matrix {
    size_t depth, width;
    size_t depth_stride, width_stride;
} matrix;

static matrix matrix_of(const ulna_layer *layer, size_t input) {
    const ulna_matmul_desc *desc = layer->desc;
    const ulna_shape *shape = &layer->inputs[input]->shape;
    const size_t last = (size_t)shape->dims[shape->rank - 1];
    if (shape->rank == 1) {
        return (matrix){last, 1, 1, last};
    }
    const size_t other = (size_t)shape->dims[shape->rank - 2];
    const bool is_depth_last = input == OPENCL_INPUT ? !desc->transpose_a : desc->transpose_b;
    return is_depth_last ? (matrix){last, other, 1, last} : (matrix){other, last, last, 1};
}

static bool is_packed_once(const ulna_layer *layer) {
    const ulna_tensor *b = layer->inputs[OPENCL_WEIGHTS];
    return b->is_constant && b->shape.rank <= 2;
}

static opencl_weights weights_of(const opencl_model *model, const ulna_layer *layer) {
    const matrix b = matrix_of(layer, OPENCL_WEIGHTS);
    opencl_weights weights = {.groups = 1,
                              .columns = b.width,
                              .taps = 1,
                              .channels = b.depth,
                              .column_stride = b.width_stride,
                              .channel_stride = b.depth_stride};
    ulna_opencl_lay_out_gemm(model, layer, &weights);
    return weights;
}

static ulna_status supports(const opencl_model *model, const ulna_layer *layer,
                            ulna_error *reason) {
    (void)model;
    const ulna_matmul_desc *desc = layer->desc;
    const ulna_tensor *a = layer->inputs[OPENCL_INPUT];
    const ulna_tensor *b = layer->inputs[OPENCL_WEIGHTS];
    if (ulna_dynamic_scope_of(layer)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it quantises its input in each run");
    }
    if (!is_packed_once(layer) && (!opencl_is_float(b) || b->type != a->type)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "its operands must be floats of one type, unless the second is one "
                         "constant matrix");
    }
    return ulna_opencl_check_encodings(layer, b->shape.rank == 2 ? !desc->transpose_b : -1, reason);
}

static uint64_t host_inputs(const ulna_layer *layer) {
    return is_packed_once(layer) ? ulna_opencl_packed_inputs(layer) : 0;
}

static size_t packed_size(const opencl_model *model, const ulna_layer *layer) {
    if (!is_packed_once(layer)) {
        return 0;
    }
    const opencl_weights weights = weights_of(model, layer);
    return ulna_opencl_packed_weights_size(layer, &weights);
}

static ulna_status pack(const opencl_model *model, const ulna_layer *layer, void *packed,
                        ulna_error *error) {
    if (!is_packed_once(layer)) {
        return ULNA_OK;
    }
    const opencl_weights weights = weights_of(model, layer);
    return ulna_opencl_pack_weights(model, layer, &weights, packed, error);
}

// The size of a leading axis, counted from the innermost of them.
static size_t batch_dim(const ulna_tensor *tensor, int32_t level) {
    return (size_t)ulna_dim_from_end(&tensor->shape, 3 + level);
}

static size_t batch_count(const ulna_tensor *tensor) {
    size_t count = 1;
    for (int32_t level = 0; level < tensor->shape.rank - 2; level++) {
        count *= batch_dim(tensor, level);
    }
    return count;
}

// With `broadcasts`, the copy has a matrix for each of the output's.
static ulna_status copy_operand(opencl_planner *planner, const opencl_weights *weights,
                                size_t input, bool broadcasts, opencl_place *copy) {
    const ulna_layer *layer = planner->layer;
    const ulna_tensor *own = layer->inputs[input];
    const ulna_tensor *other = layer->inputs[1 - input];
    const matrix m = matrix_of(layer, input);
    const bool is_width_first = input == OPENCL_WEIGHTS && !weights->by_column;
    opencl_repack repack = {own, ulna_opencl_input(planner, layer, input), own->type,
                            weights->pack};
    if (is_width_first) {
        ulna_opencl_repack_axis(&repack, m.width, opencl_padded_columns(weights), m.width_stride);
    }
    ulna_opencl_repack_axis(&repack, m.depth, opencl_depth(weights), m.depth_stride);
    if (!is_width_first) {
        ulna_opencl_repack_axis(&repack, m.width, m.width, m.width_stride);
    }
    size_t stride = m.depth * m.width;
    for (int32_t level = 0; level < ULNA_MAX_RANK - 2; level++) {
        const size_t dim = batch_dim(own, level);
        const size_t size = dim == 1 && broadcasts ? batch_dim(other, level) : dim;
        ulna_opencl_repack_axis(&repack, size, size, dim == 1 ? 0 : stride);
        stride *= dim;
    }
    return ulna_opencl_repack(planner, &repack, copy);
}

static ulna_status plan(opencl_planner *planner) {
    const ulna_layer *layer = planner->layer;
    const matrix a = matrix_of(layer, OPENCL_INPUT);
    opencl_gemm gemm = {
        .weights = weights_of(planner->model, layer),
        .is_batched = true,
        .input = ulna_opencl_input(planner, layer, OPENCL_INPUT),
        .packed_weights = ulna_opencl_packed(planner, 0),
    };
    // With one matrix on the right, all those on the left are rows of one GEMM.
    const size_t all_rows = ulna_tensor_count(layer->outputs[0]) / gemm.weights.columns;
    gemm.rows = batch_count(layer->inputs[OPENCL_WEIGHTS]) == 1 ? all_rows : a.width;
    gemm.weights.groups = all_rows / ulna_max_size(gemm.rows, 1);
    gemm.window = ulna_opencl_plain_window(gemm.rows);
    if (a.depth_stride != 1 || a.depth % gemm.weights.pack ||
        batch_count(layer->inputs[OPENCL_INPUT]) * a.width != all_rows) {
        ULNA_TRY(copy_operand(planner, &gemm.weights, OPENCL_INPUT, true, &gemm.input));
    }
    if (!is_packed_once(layer)) {
        ULNA_TRY(copy_operand(planner, &gemm.weights, OPENCL_WEIGHTS, gemm.weights.groups > 1,
                              &gemm.packed_weights));
    }
    return ulna_opencl_launch_gemm(planner, &gemm);
}

const opencl_implementation ulna_opencl_matmul = {
    .name = "matmul",
    .op = ULNA_OP_MATMUL,
    .has_epilogue = true,
    .host_inputs = host_inputs,
    .supports = supports,
    .packed_size = packed_size,
    .pack = pack,
    .plan = plan,
};
