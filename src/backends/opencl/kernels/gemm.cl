// The portable GEMM. A work-item keeps ROWS rows of four columns in registers, and reads
// straight from global memory, as mobile GPUs and processors like best.
//
// A pack is four elements. Weights are [group][depth][columns, padded to four]. Where there are too
// few results to fill the device, SLICES work-items share the depth and add up in local memory.
#include "im2col.cl"
#include "sums.cl"

typedef VECTOR(SUM, 4) sum4;

#define GROUP_SIZE 64 // if there are slices
#define TILES (GROUP_SIZE / SLICES)

static inline void multiply(const gemm_parameters *p, global const char *input,
                            global const char *weights, const patch *patches, int depth,
                            sum4 *found) {
    const int stride = p->column_tiles.value * 4;
    const sum4 w0 = WEIGHTS(4, weights, depth * 4 * stride);
    const sum4 w1 = WEIGHTS(4, weights, (depth * 4 + 1) * stride);
    const sum4 w2 = WEIGHTS(4, weights, (depth * 4 + 2) * stride);
    const sum4 w3 = WEIGHTS(4, weights, (depth * 4 + 3) * stride);
    const tap at = find_tap(p, depth);
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
        uint offset;
        const bool is_inside = find_pack(p, patches[row], at, &offset);
        const sum4 x = INPUT_IF(is_inside, 4, input, offset * 4, p->zero_point);
        found[row] = MULTIPLY_ADD(x.xxxx, w0, found[row]);
        found[row] = MULTIPLY_ADD(x.yyyy, w1, found[row]);
        found[row] = MULTIPLY_ADD(x.zzzz, w2, found[row]);
        found[row] = MULTIPLY_ADD(x.wwww, w3, found[row]);
    }
}

static inline void conclude(const gemm_parameters *p, const epilogue *last, global const char *bias,
                            sum4 found, int group, int row, int column) {
    const int channel = group * p->bias_group_step + column;
    const int index = group * p->output_group_step + row * p->output_row_step + column;
#if LANES == 4
    store_results(last, add_bias(found, bias, channel, p->bias_count), index);
#else
    for (int i = 0; i < min(4, p->columns - column); i++, found = found.yzwx) {
        store_results(last, add_bias(found.x, bias, channel + i, p->bias_count), index + i);
    }
#endif
}

kernel void gemm(const gemm_parameters p, TENSOR(input), TENSOR(weights), TENSOR(bias),
                 EPILOGUE_PARAMETERS) {
    const epilogue last = TAKE_EPILOGUE;
    const int item = get_local_id(0);
    const int slice = SLICES > 1 ? item / TILES : 0;
    int group = SLICES > 1 ? get_group_id(0) * TILES + item % TILES : get_global_id(0);
    const int column = peel(&group, p.column_tiles) * 4;
    const int first_row = peel(&group, p.row_tiles) * ROWS;
    const bool has_tile = group < p.groups;

    patch patches[ROWS];
    sum4 found[ROWS];
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
        patches[row] = find_patch(&p, group, first_row + row);
        found[row] = 0;
    }
    global const char *own_weights =
        AT(weights) + ((size_t)group * p.weight_group_step * 4 + column) * WEIGHT_SIZE;
    for (int depth = slice; has_tile && depth < p.depth; depth += SLICES) {
        multiply(&p, AT(input), own_weights, patches, depth, found);
    }

#if SLICES > 1
    local sum4 shares[ROWS][GROUP_SIZE];
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
        shares[row][item] = found[row];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int row = slice; has_tile && row < min(ROWS, p.rows - first_row); row += SLICES) {
        sum4 total = 0;
        for (int other = item % TILES; other < GROUP_SIZE; other += TILES) {
            total += shares[row][other];
        }
        conclude(&p, &last, AT(bias), total, group, first_row + row, column);
    }
#else
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
        if (has_tile && first_row + row < p.rows) {
            conclude(&p, &last, AT(bias), found[row], group, first_row + row, column);
        }
    }
#endif
}
