// Recognises the layers that a matrix kernel can apply to its own output.
#include "backends/cpu/matrix/unit.h"

#include <math.h>
#include <ulna/ops/elementwise.h>
#include <ulna/ops/matrix.h>

enum { SUM, EARLY_ADD, CLAMP, ACTIVATION, LATE_ADD };

static size_t columns_of(const ulna_layer *head) {
    if (head->op == ULNA_OP_POOL) {
        return 0;
    }
    const ulna_shape *weights = &head->inputs[1]->shape;
    if (head->op != ULNA_OP_MATMUL) {
        return (size_t)weights->dims[0];
    }
    const ulna_matmul_desc *desc = head->desc;
    return (size_t)weights->dims[weights->rank - (desc->transpose_b ? 2 : 1)];
}

cpu_unit ulna_cpu_begin_unit(const ulna_layer *head) {
    return (cpu_unit){.layers = {head},
                      .layer_count = 1,
                      .source = ulna_cpu_begin_source(head),
                      .columns = columns_of(head),
                      .pitch = columns_of(head),
                      .result = head->outputs[0],
                      .low = -INFINITY,
                      .high = INFINITY};
}

static bool take_clamp(cpu_unit *unit, float low, float high) {
    unit->low = low;
    unit->high = high;
    unit->stage = CLAMP;
    return !isnan(low) && !isnan(high);
}

static bool take_activation(cpu_unit *unit, cpu_activation activation) {
    unit->activation = activation;
    unit->stage = ACTIVATION;
    return true;
}

static bool take_unary(cpu_unit *unit, const ulna_unary_desc *desc) {
    switch (desc->function) {
    case ULNA_RELU:
        return take_clamp(unit, 0, INFINITY);
    case ULNA_CLAMP:
        return take_clamp(unit, desc->alpha, desc->beta);
    case ULNA_LEAKY_RELU:
        unit->slope = desc->alpha;
        return take_activation(unit, CPU_PRELU);
    case ULNA_HARD_SWISH:
        return take_activation(unit, CPU_HARD_SWISH);
    case ULNA_SIGMOID:
        return take_activation(unit, CPU_SIGMOID);
    case ULNA_SILU:
        return take_activation(unit, CPU_SILU);
    case ULNA_GELU:
        return take_activation(unit, CPU_GELU);
    case ULNA_GELU_TANH:
        return take_activation(unit, CPU_GELU_TANH);
    default:
        return false;
    }
}

static bool take_slopes(cpu_unit *unit, const ulna_tensor *slopes) {
    const size_t count = ulna_tensor_count(slopes);
    unit->slopes = slopes;
    return slopes->is_constant && slopes->shape.rank <= unit->result->shape.rank &&
           (int64_t)count == ulna_dim_from_end(&slopes->shape, 1) &&
           (count == 1 || count == unit->columns) && take_activation(unit, CPU_PRELU);
}

static bool take_residual(cpu_unit *unit, const ulna_tensor *residual) {
    const ulna_shape *shape = &residual->shape;
    const bool is_first = !unit->residual;
    unit->residual = residual;
    unit->residual_is_late = unit->stage != SUM;
    unit->stage = unit->residual_is_late ? LATE_ADD : EARLY_ADD;
    return is_first && !residual->is_constant && shape->rank > 0 &&
           shape->rank == unit->result->shape.rank &&
           ulna_dim_from_end(shape, 1) == (int64_t)unit->columns;
}

static bool take_binary(cpu_unit *unit, const ulna_layer *layer) {
    const ulna_binary_function function = ((const ulna_binary_desc *)layer->desc)->function;
    const ulna_tensor *other = layer->inputs[layer->inputs[0] == unit->result];
    if (function == ULNA_PRELU) {
        return other == layer->inputs[1] && take_slopes(unit, other);
    }
    return function == ULNA_ADD && other != unit->result && take_residual(unit, other);
}

bool ulna_cpu_extend_unit(cpu_unit *unit, const ulna_layer *next) {
    cpu_unit longer = *unit;
    bool taken = false;
    if (next->op == ULNA_OP_UNARY) {
        taken = next->inputs[0] == unit->result && take_unary(&longer, next->desc);
    } else if (next->op == ULNA_OP_BINARY) {
        taken = (next->inputs[0] == unit->result || next->inputs[1] == unit->result) &&
                take_binary(&longer, next);
    }
    if (!taken || !unit->columns || longer.stage <= unit->stage ||
        next->outputs[0]->type != ULNA_FLOAT32) {
        return false;
    }
    longer.layers[longer.layer_count++] = next;
    longer.result = next->outputs[0];
    *unit = longer;
    return true;
}

static bool is_head(const ulna_layer *layer) {
    const bool has_weights = layer->op == ULNA_OP_CONV || layer->op == ULNA_OP_CONV_TRANSPOSE ||
                             layer->op == ULNA_OP_MATMUL;
    return has_weights ? layer->inputs[1]->shape.rank >= 2 : layer->op == ULNA_OP_POOL;
}

cpu_unit ulna_cpu_read_unit(const ulna_layer *layer, size_t position) {
    if (layer->op != ULNA_OP_FUSED) {
        return ulna_cpu_begin_unit(layer);
    }
    const ulna_subgraph *body = layer->body;
    size_t head = position;
    while (head < body->layer_count && !is_head(body->layers[head])) {
        head++;
    }
    if (head == body->layer_count) {
        return (cpu_unit){0};
    }
    cpu_unit unit = ulna_cpu_begin_unit(body->layers[head]);
    for (size_t i = head; i-- > position;) {
        if (!ulna_cpu_extend_source(&unit.source, body->layers[i])) {
            return (cpu_unit){0};
        }
    }
    do {
        head++;
    } while (head < body->layer_count && ulna_cpu_extend_unit(&unit, body->layers[head]));
    return unit;
}

static ulna_status supports_head(const ulna_layer *head, ulna_op op, ulna_error *reason) {
    if (head->op != op || head->inputs[0]->type != ULNA_FLOAT32 ||
        head->outputs[0]->type != ULNA_FLOAT32) {
        return ULNA_UNSUPPORTED;
    }
    const ulna_tensor *weights = head->inputs[1];
    const ulna_tensor *bias = ulna_optional_input(head, 2);
    if (!weights->is_constant || (bias && !bias->is_constant)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "the weights or the bias are not constant");
    }
    if (weights->shape.rank < 2 || ulna_tensor_count(weights) == 0) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "the weights are empty, or not a matrix");
    }
    return ULNA_OK;
}

ulna_status ulna_cpu_supports_sourced(const ulna_layer *layer, ulna_op op, ulna_error *reason) {
    if (layer->op != ULNA_OP_FUSED) {
        return supports_head(layer, op, reason);
    }
    const cpu_unit unit = ulna_cpu_read_unit(layer, 0);
    const bool is_whole = unit.layers[0] && cpu_unit_size(&unit) == layer->body->layer_count &&
                          layer->output_count == 1 && layer->body->outputs[0] == unit.result;
    return is_whole && !unit.layers[0]->inputs[0]->is_constant
               ? supports_head(unit.layers[0], op, reason)
               : ULNA_UNSUPPORTED;
}

ulna_status ulna_cpu_supports_unit(const ulna_layer *layer, ulna_op op, ulna_error *reason) {
    return cpu_head(layer)->op == op ? ulna_cpu_supports_sourced(layer, op, reason)
                                     : ULNA_UNSUPPORTED;
}
