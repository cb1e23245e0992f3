// Products of any two float32 tensors: batched, transposed, or known only at run time. A first
// phase packs each right side, and turns each transposed left side, into scratch.
#include "backends/cpu/matrix/kinds.h"
#include "backends/cpu/matrix/product.h"

#include <ulna/ops/matrix.h>

enum { PACK, MULTIPLY };

typedef struct operand {
    ulna_shape batch; // its leading axes
    size_t count;     // of matrices
    size_t rows, columns;
    bool is_transposed; // it is stored as [columns][rows]
} operand;

typedef struct matmul_step {
    operand a, b;
    cpu_panels panels;
    size_t block_rows, blocks;
    size_t turned_offset; // in the scratch, where the packed right sides end
} matmul_step;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    return layer->op == ULNA_OP_MATMUL && cpu_is_float32(layer, 3) ? ULNA_OK : ULNA_UNSUPPORTED;
}

static operand read_operand(const ulna_shape *shape, bool is_transposed, bool is_left) {
    if (shape->rank == 1) {
        const size_t length = (size_t)shape->dims[0];
        return (operand){{0}, 1, is_left ? 1 : length, is_left ? length : 1, false};
    }
    operand side = {*shape, 0, (size_t)shape->dims[shape->rank - (is_transposed ? 1 : 2)],
                    (size_t)shape->dims[shape->rank - (is_transposed ? 2 : 1)], is_transposed};
    side.batch.rank -= 2;
    side.count = (size_t)ulna_shape_count(&side.batch);
    return side;
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    const ulna_layer *layer = step->layer;
    const ulna_matmul_desc *desc = layer->desc;
    matmul_step *self = ulna_cpu_reserve_state(model, step, plan, sizeof *self);
    if (!self) {
        return ulna_out_of_memory(error);
    }
    const operand a = self->a = read_operand(&layer->inputs[0]->shape, desc->transpose_a, true);
    const operand b = self->b = read_operand(&layer->inputs[1]->shape, desc->transpose_b, false);
    self->panels = ulna_cpu_panels(model, b.rows, b.columns);
    self->block_rows = ulna_cpu_block_rows(model, &self->panels, a.rows, a.columns, 0);
    self->blocks = ulna_divide_up(a.rows, self->block_rows);
    self->turned_offset = ulna_size_mul(b.count, self->panels.floats);

    const size_t turned = a.is_transposed ? ulna_tensor_count(layer->inputs[0]) : 0;
    const size_t floats = ulna_size_add(self->turned_offset, turned);
    const size_t products = ulna_tensor_count(layer->outputs[0]) / (a.rows * b.columns);
    plan->shared_scratch = ulna_max_size(ulna_size_mul(floats, sizeof(float)), 1);
    if (floats) {
        plan->phases[PACK] =
            (cpu_phase){(b.count * self->panels.count) + (turned ? a.count : 0), floats / 2};
    }
    plan->phases[MULTIPLY] =
        (cpu_phase){products * self->blocks * self->panels.count,
                    ulna_size_mul(ulna_cpu_product_cycles(model, &self->panels, a.rows), products)};
    return ULNA_OK;
}

static cpu_matrix matrix_at(const operand *side, const ulna_tensor *tensor, size_t index) {
    const float *data = (const float *)tensor->data + (index * side->rows * side->columns);
    return (cpu_matrix){data, side->rows, side->columns, side->is_transposed ? 1 : side->columns,
                        side->is_transposed ? side->rows : 1};
}

static void pack_sides(const cpu_tasks *tasks) {
    const matmul_step *self = tasks->state;
    float *scratch = tasks->shared_scratch;
    const size_t panel_tasks = self->b.count * self->panels.count;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        if (task < panel_tasks) {
            const size_t index = task / self->panels.count;
            const size_t panel = task % self->panels.count;
            const cpu_matrix b = matrix_at(&self->b, tasks->layer->inputs[1], index);
            ulna_cpu_pack_panels(tasks->model, &b, panel, panel + 1,
                                 scratch + (index * self->panels.floats));
        } else {
            const size_t index = task - panel_tasks;
            const cpu_matrix a = matrix_at(&self->a, tasks->layer->inputs[0], index);
            float *to = scratch + self->turned_offset + (index * a.depth * a.columns);
            tasks->model->kernels.matrix.pack(&a, to, a.columns);
        }
    }
}

static void multiply(const cpu_tasks *tasks) {
    const matmul_step *self = tasks->state;
    const operand *a = &self->a;
    const cpu_panels *panels = &self->panels;
    const float *scratch = tasks->shared_scratch;
    const float *left =
        a->is_transposed ? scratch + self->turned_offset : tasks->layer->inputs[0]->data;
    const ulna_tensor *bias = ulna_optional_input(tasks->layer, 2);
    float *out = tasks->layer->outputs[0]->data;
    for (size_t task = tasks->first; task < tasks->end;) {
        const size_t index = task / panels->count / self->blocks;
        const size_t row = task / panels->count % self->blocks * self->block_rows;
        const size_t a_row =
            (ulna_broadcast_index(&a->batch, &self->b.batch, index) * a->rows) + row;
        const cpu_product product = {
            ulna_cpu_plain_rows(left + (a_row * a->columns), a->columns, a->columns),
            panels,
            scratch + (ulna_broadcast_index(&self->b.batch, &a->batch, index) * panels->floats),
            {out + (((index * a->rows) + row) * panels->columns),
             ulna_min_size(self->block_rows, a->rows - row), panels->columns, panels->columns},
            cpu_plain_finish(bias ? bias->data : NULL),
            tasks->upcoming,
        };
        const size_t panel = task % panels->count;
        const size_t taken = ulna_min_size(panels->count - panel, tasks->end - task);
        ulna_cpu_multiply(tasks->model, &product, panel, panel + taken);
        task += taken;
    }
}

static void run(const cpu_tasks *tasks) {
    (tasks->phase == PACK ? pack_sides : multiply)(tasks);
}

const cpu_kind ulna_cpu_matmul = {
    "matmul_f32", ULNA_OP_MATMUL, supports, .plan = plan_step, .run = run,
};
