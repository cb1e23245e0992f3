// Float32 products with constant weights that stay int4, int8, float16 or bfloat16. A few rows are
// multiplied straight from those; for more, each panel is widened into scratch for the float32
// kernel.
//
//     packed: float [output] bias   the panels
#include "backends/cpu/integer/kinds.h"
#include "backends/cpu/integer/linear.h"
#include "backends/cpu/matrix/product.h"

#include <math.h>
#include <string.h>
#include <ulna/ops/matrix.h>

enum { FEW_ROWS = 4 };
enum { STRIP_ROWS = 1 << 20 }; // the float32 kernel counts rows in 32 bits

typedef struct narrow_layout {
    cpu_linear linear;
    cpu_narrow_panel panel; // but for its data
    size_t width, panel_count;
    size_t line_size, block_size, panel_size, bias_size; // in bytes
} narrow_layout;

// Scales may change from column to column, and from block to block along the depth.
static bool read_weights(const cpu_linear *linear, cpu_narrow_panel *panel) {
    const ulna_tensor *weights = linear->weights;
    const ulna_quantization *quantization = &weights->quantization;
    *panel = (cpu_narrow_panel){NULL, weights->type, linear->depth, linear->depth};
    if (weights->type == ULNA_FLOAT16 || weights->type == ULNA_BFLOAT16) {
        return true;
    }
    const bool is_by_column = quantization->axis == linear->is_depth_major;
    panel->type = ulna_type_bits(weights->type) == 4 ? ULNA_INT4 : ULNA_INT8;
    if (quantization->block_size) {
        panel->block = ulna_min_size((size_t)quantization->block_size, linear->depth);
    }
    return ulna_is_quantized(weights) && ulna_type_bits(weights->type) <= 8 &&
           (quantization->block_size ? !is_by_column : quantization->count <= 1 || is_by_column);
}

static bool read_layer(const cpu_model *model, const ulna_layer *layer, narrow_layout *layout) {
    const cpu_linear *linear = &layout->linear;
    if (layer->op != ULNA_OP_MATMUL || ((const ulna_matmul_desc *)layer->desc)->quantize_a ||
        !ulna_cpu_read_linear(layer, &layout->linear) || linear->x->type != ULNA_FLOAT32 ||
        linear->y->type != ULNA_FLOAT32 || (linear->bias && linear->bias->type != ULNA_FLOAT32) ||
        !read_weights(linear, &layout->panel)) {
        return false;
    }
    const size_t lanes = model->kernels.integer.product.lanes;
    layout->width = CPU_NARROW_VECTORS * lanes;
    layout->panel_count = ulna_divide_up(linear->columns, layout->width);
    layout->line_size = layout->width * ulna_type_bits(layout->panel.type) / 8;
    layout->block_size =
        (2 * layout->width * sizeof(float)) +
        ulna_round_up(layout->panel.block * layout->line_size, lanes * sizeof(float));
    layout->panel_size = ulna_divide_up(linear->depth, layout->panel.block) * layout->block_size;
    layout->bias_size = layout->panel_count * layout->width * sizeof(float);
    return true;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)reason;
    narrow_layout layout;
    return read_layer(model, layer, &layout) ? ULNA_OK : ULNA_UNSUPPORTED;
}

static size_t packed_size(const narrow_layout *layout) {
    return ulna_size_add(layout->bias_size, ulna_size_mul(layout->panel_count, layout->panel_size));
}

// Unsigned codes are stored as signed ones, half their range lower.
static int32_t code_shift(const ulna_tensor *weights) {
    return weights->type == ULNA_UINT8 ? 128 : weights->type == ULNA_UINT4 ? 8 : 0;
}

// One column of one block.
static void pack_column(const narrow_layout *layout, size_t column, size_t block, uint8_t *to) {
    const cpu_linear *linear = &layout->linear;
    const ulna_quantization *quantization = &linear->weights->quantization;
    const size_t place = column % layout->width;
    const size_t lanes = layout->width / CPU_NARROW_VECTORS;
    const size_t blocks = ulna_divide_up(linear->depth, layout->panel.block);
    const size_t by_block =
        linear->is_depth_major ? (block * linear->columns) + column : (column * blocks) + block;
    const size_t index = quantization->count > 1 ? by_block : 0;
    const int32_t shift = code_shift(linear->weights);
    float *scales = (float *)to;
    scales[place] = ulna_scale_at(quantization, index);
    scales[layout->width + place] =
        (float)(shift - ulna_zero_point_at(quantization, index)) * scales[place];

    const size_t first = block * layout->panel.block;
    const size_t step = linear->is_depth_major ? linear->columns : 1;
    const size_t start =
        (first * step) + (linear->is_depth_major ? column : column * linear->depth);
    const size_t end = start + (ulna_min_size(layout->panel.block, linear->depth - first) * step);
    const size_t line_size = layout->line_size;
    const uint8_t *from = linear->weights->data;
    uint8_t *line = (uint8_t *)(scales + (2 * layout->width));
    if (layout->panel.type == ULNA_INT4) {
        line += (place / (2 * lanes) * lanes) + (place % lanes);
        const unsigned half = place / lanes % 2 * 4;
        for (size_t i = start; i < end; i += step, line += line_size) {
            *line |= (uint8_t)((((from[i / 2] >> (i % 2 * 4)) ^ shift) & 15) << half);
        }
    } else if (layout->panel.type == ULNA_INT8) {
        for (size_t i = start; i < end; i += step, line += line_size) {
            line[place] = (uint8_t)(from[i] ^ shift);
        }
    } else {
        for (size_t i = start; i < end; i += step, line += line_size) {
            memcpy(line + (2 * place), from + (2 * i), 2);
        }
    }
}

static ulna_status prepare(const cpu_model *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    narrow_layout layout;
    if (!read_layer(model, layer, &layout)) {
        return ULNA_UNSUPPORTED;
    }
    const cpu_linear *linear = &layout.linear;
    uint8_t *packed = ulna_cpu_reserve_packed(model, prepared, packed_size(&layout));
    if (!packed) {
        return ulna_out_of_memory(error);
    }
    if (linear->bias) {
        memcpy(packed, linear->bias->data, linear->columns * sizeof(float));
    }
    uint8_t *to = packed + layout.bias_size;
    for (size_t first = 0; first < linear->columns; first += layout.width) {
        for (size_t block = 0; block * layout.panel.block < linear->depth;
             block++, to += layout.block_size) {
            for (size_t c = first; c < ulna_min_size(first + layout.width, linear->columns); c++) {
                pack_column(&layout, c, block, to);
            }
        }
    }
    prepared->packed_inputs = cpu_weights_and_bias(layer);
    ulna_cpu_name_kernel(model, prepared, "matmul_f32_%s", ulna_type_name(layout.panel.type));
    return ULNA_OK;
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    narrow_layout layout;
    return read_layer(model, layer, &layout) && packed.size == packed_size(&layout);
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    narrow_layout *self = ulna_cpu_reserve_state(model, step, plan, sizeof *self);
    if (!self) {
        return ulna_out_of_memory(error);
    }
    read_layer(model, step->layer, self);
    const size_t rows = cpu_output_pixels(&self->linear.geometry);
    const size_t vectors = self->panel_count * CPU_NARROW_VECTORS * self->linear.depth;
    plan->phases[0] = (cpu_phase){self->panel_count, ulna_size_mul(vectors, 2 + (rows / 2))};
    plan->thread_scratch = (rows > FEW_ROWS ? self->linear.depth : 2) * self->width * sizeof(float);
    return ULNA_OK;
}

static void multiply_few(const cpu_tasks *tasks, const cpu_narrow_panel *panel, const float *bias,
                         cpu_block out) {
    const narrow_layout *self = tasks->state;
    const float *x = self->linear.x->data;
    const float *sums = tasks->thread_scratch;
    for (size_t row = 0; row < out.rows; row++) {
        if (row % 2 == 0) {
            tasks->model->kernels.integer.multiply_narrow(panel, x + (row * panel->depth),
                                                          ulna_min_size(2, out.rows - row),
                                                          tasks->thread_scratch);
        }
        for (size_t c = 0; c < out.columns; c++) {
            out.data[(row * out.stride) + c] = sums[(row % 2 * self->width) + c] + bias[c];
        }
    }
}

static void multiply_many(const cpu_tasks *tasks, const cpu_narrow_panel *panel, const float *bias,
                          cpu_block out) {
    const narrow_layout *self = tasks->state;
    const size_t half = self->width / 2;
    float *weights = tasks->thread_scratch;
    tasks->model->kernels.integer.widen_narrow(panel, weights);
    for (size_t c = 0; c < out.columns; c += half, weights += panel->depth * half) {
        const size_t columns = ulna_min_size(half, out.columns - c);
        // The float32 kernel takes a panel of one vector without gaps.
        for (size_t k = 1; columns <= half / 2 && k < panel->depth; k++) {
            memcpy(weights + (k * half / 2), weights + (k * half), half / 2 * sizeof *weights);
        }
        for (size_t row = 0; row < out.rows; row += STRIP_ROWS) {
            const float *x = (const float *)self->linear.x->data + (row * panel->depth);
            const cpu_strip strip = {ulna_cpu_plain_rows(x, panel->depth, panel->depth),
                                     weights,
                                     {out.data + (row * out.stride) + c,
                                      ulna_min_size(STRIP_ROWS, out.rows - row), columns,
                                      out.stride},
                                     {bias + c, .low = -INFINITY, .high = INFINITY}};
            tasks->model->kernels.matrix.multiply(&strip);
        }
    }
}

static void run(const cpu_tasks *tasks) {
    const narrow_layout *self = tasks->state;
    const size_t rows = cpu_output_pixels(&self->linear.geometry);
    const size_t columns = self->linear.columns;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const size_t column = task * self->width;
        cpu_narrow_panel panel = self->panel;
        panel.data = (const uint8_t *)tasks->packed + self->bias_size + (task * self->panel_size);
        const cpu_block out = {(float *)self->linear.y->data + column, rows,
                               ulna_min_size(self->width, columns - column), columns};
        (rows > FEW_ROWS ? multiply_many
                         : multiply_few)(tasks, &panel, (const float *)tasks->packed + column, out);
    }
}

const cpu_kind ulna_cpu_narrow_matmul = {
    "matmul_narrow", ULNA_OP_MATMUL, supports, prepare, fits, plan_step, .run = run,
};
