// Matrix products with broadcast batches, which fully connected layers are too.
#include "ops/matrix/dot_product.h"
#include "ops/rules.h"
#include "semantics/axes.h"

#include <ulna/ops/matrix.h>

enum { PANEL = 64 }; // how many columns of `b` are unpacked at a time

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_matmul_desc, transpose_a, BOOL)},
    {ULNA_FIELD(ulna_matmul_desc, transpose_b, BOOL)},
    {ULNA_FIELD(ulna_matmul_desc, quantize_a, BOOL)},
    {ULNA_FIELD(ulna_matmul_desc, quantize_rows, BOOL)},
    {0},
};

// Either operand, as a batch of matrices that each have `lines` vectors of `depth` elements.
typedef struct operand {
    const ulna_tensor *tensor;
    ulna_shape batch;
    int64_t lines, depth;
    int32_t line_axis; // -1 for a vector, or if the rank is unknown
    bool depth_last;
} operand;

static operand operand_of(const ulna_op_call *call, size_t index) {
    const ulna_matmul_desc *desc = call->desc;
    const ulna_tensor *tensor = call->inputs[index];
    const int32_t rank = tensor->shape.rank;
    if (rank == 1) {
        return (operand){tensor, {0}, 1, tensor->shape.dims[0], -1, true};
    }
    if (rank < 0) {
        return (operand){tensor, tensor->shape, ULNA_UNKNOWN, ULNA_UNKNOWN, -1, true};
    }
    operand result = {.tensor = tensor, .batch = tensor->shape};
    result.batch.rank -= 2;
    result.depth_last = index == 0 ? !desc->transpose_a : desc->transpose_b;
    result.line_axis = result.depth_last ? rank - 2 : rank - 1;
    result.lines = ulna_dim(tensor, result.depth_last ? -2 : -1);
    result.depth = ulna_dim(tensor, result.depth_last ? -1 : -2);
    return result;
}

static ulna_status infer(const ulna_op_call *call) {
    ULNA_TRY(ulna_need_rank(call, call->inputs[0], "the first operand", 1, ULNA_MAX_RANK));
    ULNA_TRY(ulna_need_rank(call, call->inputs[1], "the second operand", 1, ULNA_MAX_RANK));
    const operand a = operand_of(call, 0);
    const operand b = operand_of(call, 1);
    if (!ulna_dims_agree(a.depth, b.depth)) {
        return ULNA_INVALID(
            call, "%s and %s cannot be multiplied: inner sizes %lld and %lld differ",
            ulna_shape_text(&a.tensor->shape).text, ulna_shape_text(&b.tensor->shape).text,
            (long long)a.depth, (long long)b.depth);
    }
    ULNA_TRY(ulna_check_dot_product(call, b.line_axis, b.lines));
    ULNA_TRY(ulna_check_dynamic(call, ulna_matmul_scope(call->desc, call->inputs), b.line_axis));
    ulna_shape *shape = &call->outputs[0]->shape;
    *shape = a.batch;
    ULNA_TRY(ulna_broadcast(call, shape, &b.batch));
    if (shape->rank >= 0 && a.line_axis >= 0) {
        shape->dims[shape->rank++] = a.lines;
    }
    if (shape->rank >= 0 && b.line_axis >= 0) {
        shape->dims[shape->rank++] = b.lines;
    }
    return ULNA_OK;
}

// One matrix of `a`, the scale of each of its rows, and a panel of `b`.
static size_t scratch_size(const ulna_op_call *call) {
    const operand a = operand_of(call, 0);
    const size_t lines = (size_t)(a.lines + ulna_min_int(operand_of(call, 1).lines, PANEL));
    return ulna_size_mul(ulna_size_mul(lines, (size_t)a.depth + 1), sizeof(ulna_number));
}

// Unpacks `count` vectors of one matrix, from vector `first` on, one after the other.
static void load_lines(const ulna_dot_product *dot, const operand *from, size_t matrix,
                       size_t first, size_t count, ulna_number *numbers) {
    const size_t lines = (size_t)from->lines;
    const size_t depth = (size_t)from->depth;
    const size_t start = matrix * lines * depth;
    if (from->depth_last) {
        ulna_load_operand(dot, from->tensor, start + (first * depth), count * depth, numbers, 1);
        return;
    }
    for (size_t k = 0; k < depth; k++) {
        ulna_load_operand(dot, from->tensor, start + (k * lines) + first, count, numbers + k,
                          depth);
    }
}

static ulna_status run(const ulna_op_call *call) {
    const operand a = operand_of(call, 0);
    const operand b = operand_of(call, 1);
    ulna_dot_product dot = ulna_dot_product_of(call, b.line_axis);
    ulna_make_dynamic(&dot, ulna_matmul_scope(call->desc, call->inputs));
    ulna_shape batch = a.batch;
    ULNA_TRY(ulna_broadcast(call, &batch, &b.batch));
    const size_t rows = (size_t)a.lines;
    const size_t columns = (size_t)b.lines;
    const size_t depth = (size_t)a.depth;
    ulna_number *matrix = call->scratch;
    ulna_number *scales = matrix + (rows * depth);
    ulna_number *panel = scales + rows;
    for (size_t i = 0; i < (size_t)ulna_shape_count(&batch); i++) {
        load_lines(&dot, &a, ulna_broadcast_index(&a.batch, &batch, i), 0, rows, matrix);
        for (size_t row = 0; row < rows; row++) {
            scales[row].real = ulna_round_input(&dot, matrix + (row * depth), depth).scale;
        }
        for (size_t first = 0; first < columns; first += PANEL) {
            const size_t width = ulna_min_size(PANEL, columns - first);
            load_lines(&dot, &b, ulna_broadcast_index(&b.batch, &batch, i), first, width, panel);
            for (size_t row = 0; row < rows; row++) {
                dot.dynamic.scale = (float)scales[row].real;
                const size_t output = (((i * rows) + row) * columns) + first;
                for (size_t n = 0; n < width; n++) {
                    ulna_number sum = {0};
                    ulna_accumulate(&dot, matrix + (row * depth), panel + (n * depth), depth, &sum);
                    ulna_store_sum(&dot, sum, first + n, output + n);
                }
            }
        }
    }
    return ULNA_OK;
}

static uint64_t macs(const ulna_op_call *call) {
    const int64_t depth = ulna_max_int(operand_of(call, 0).depth, operand_of(call, 1).depth);
    return depth < 0 ? 0 : ulna_work_mul((uint64_t)depth, ulna_tensor_count(call->outputs[0]));
}

const ulna_op_def ulna_op_matmul_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES | ULNA_FUSES_QDQ | ULNA_GEMM,
    .desc_size = sizeof(ulna_matmul_desc),
    .fields = fields,
    .min_inputs = 2,
    .max_inputs = 3,
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
    .macs = macs,
};
