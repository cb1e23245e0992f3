// Float16 Unary and Binary layers: the float32 kernels, on pieces that stay in the level-1 cache.
#include "backends/cpu/float16/kinds.h"
#include "backends/cpu/general/walk.h"

enum { PIECE = 1024, OUTPUT = 0 };

static void widen(const cpu_model *model, const cpu_half *from, float *to, size_t count) {
    model->kernels.integer.to_floats(&(cpu_cast){to, (void *)from, count, ULNA_FLOAT16});
}

static void narrow(const cpu_model *model, float *from, cpu_half *to, size_t count) {
    model->kernels.integer.from_floats(&(cpu_cast){from, to, count, ULNA_FLOAT16});
}

void ulna_cpu_apply_to_halves(const cpu_model *model, const ulna_unary_desc *desc,
                              const cpu_half *x, cpu_half *y, size_t count) {
    float values[PIECE];
    for (size_t done = 0; done < count; done += PIECE) {
        const size_t length = ulna_min_size(PIECE, count - done);
        widen(model, x + done, values, length);
        model->kernels.general.unary(desc, values, values, length);
        narrow(model, values, y + done, length);
    }
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)reason;
    const cpu_general_kernels *kernels = &model->kernels.general;
    if (layer->op == ULNA_OP_FUSED || !cpu_runs_in_float16(model, layer)) {
        return ULNA_UNSUPPORTED;
    }
    const bool has_kernel =
        layer->op == ULNA_OP_UNARY
            ? kernels->unary(layer->desc, NULL, NULL, 0)
            : kernels->binary(((const ulna_binary_desc *)layer->desc)->function, &(cpu_pairs){0});
    return has_kernel ? ULNA_OK : ULNA_UNSUPPORTED;
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    const ulna_layer *layer = step->layer;
    cpu_walk *walk = ulna_cpu_reserve_state(model, step, plan, sizeof *walk);
    if (!walk) {
        return ulna_out_of_memory(error);
    }
    const ulna_tensor *operands[] = {layer->outputs[0], layer->inputs[0],
                                     ulna_optional_input(layer, 1)};
    ulna_cpu_walk_broadcast(walk, operands, 1 + layer->input_count);
    ulna_cpu_walk_cut(walk, PIECE, PIECE);
    plan->phases[0] = (cpu_phase){walk->tasks, ulna_tensor_count(layer->outputs[0])};
    plan->thread_scratch = 3 * walk->rows * walk->columns * sizeof(float);
    step->in_place_inputs = 3;
    return ULNA_OK;
}

// Widens each value that the piece reads of an input once.
static cpu_operand widen_input(const cpu_tasks *tasks, const cpu_piece *piece, size_t input) {
    const cpu_walk *walk = tasks->state;
    const size_t operand = 1 + input;
    const size_t step = (size_t)walk->axes[0].strides[operand];
    const size_t stride = (size_t)walk->axes[1].strides[operand];
    const size_t width = step ? piece->columns : 1;
    const cpu_half *from =
        (const cpu_half *)tasks->layer->inputs[input]->data + piece->starts[operand];
    float *to = (float *)tasks->thread_scratch + (operand * walk->rows * walk->columns);
    // A piece of several rows has whole ones, so they follow each other unless they are the same.
    widen(tasks->model, from, to, stride ? piece->rows * width : width);
    return (cpu_operand){to, step, stride ? width : 0};
}

static void run(const cpu_tasks *tasks) {
    const ulna_layer *layer = tasks->layer;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const cpu_piece piece = ulna_cpu_walk_piece(tasks->state, task);
        const size_t count = piece.rows * piece.columns;
        cpu_half *y = (cpu_half *)layer->outputs[0]->data + piece.starts[OUTPUT];
        if (layer->op == ULNA_OP_UNARY) {
            const cpu_half *x = (const cpu_half *)layer->inputs[0]->data + piece.starts[OUTPUT];
            ulna_cpu_apply_to_halves(tasks->model, layer->desc, x, y, count);
            continue;
        }
        const cpu_pairs pairs = {widen_input(tasks, &piece, 0), widen_input(tasks, &piece, 1),
                                 tasks->thread_scratch, piece.rows, piece.columns};
        tasks->model->kernels.general.binary(((const ulna_binary_desc *)layer->desc)->function,
                                             &pairs);
        narrow(tasks->model, pairs.y, y, count);
    }
}

const cpu_kind ulna_cpu_half_unary = {
    "unary_f16", ULNA_OP_UNARY, supports, .plan = plan_step, .run = run,
};
const cpu_kind ulna_cpu_half_binary = {
    "binary_f16", ULNA_OP_BINARY, supports, .plan = plan_step, .run = run,
};
