// Float32 Unary and Binary layers, alone or in a chain. A chain works through a piece of the output
// at a time, and each layer after the first updates that piece while it is in the level-1 cache.
#include "backends/cpu/partition.h"
#include "backends/cpu/registry.h"
#include "semantics/unary.h"

#include <string.h>

enum { MOST_LINKS = CPU_WALK_OPERANDS - 2, PIECE = 2048, OUTPUT = 0 };

typedef struct chain {
    size_t link_count, operand_count;
    struct {
        const ulna_layer *layer;
        size_t operands[2];
    } links[MOST_LINKS];
    const ulna_tensor *operands[CPU_WALK_OPERANDS];
    const float *packed[CPU_WALK_OPERANDS]; // the constants of a Fused layer
    cpu_walk walk;
} chain;

static bool is_link(const cpu_model *model, const ulna_layer *layer) {
    if ((layer->op != ULNA_OP_UNARY && layer->op != ULNA_OP_BINARY) || !cpu_is_float32(layer, 2)) {
        return false;
    }
    const ulna_binary_desc *desc = layer->desc;
    return layer->op == ULNA_OP_UNARY || model->kernels.binary(desc->function, &(cpu_pairs){0});
}

// False if the layer is not a chain, in which each link reads the result of the one before.
static bool read_chain(const cpu_model *model, const ulna_layer *layer, chain *c) {
    const bool is_fused = layer->op == ULNA_OP_FUSED;
    c->link_count = is_fused ? layer->body->layer_count : 1;
    c->operands[OUTPUT] = layer->outputs[0];
    c->operand_count = 1;
    const ulna_tensor *result = NULL;
    for (size_t i = 0; i < c->link_count; i++) {
        const ulna_layer *link = is_fused ? layer->body->layers[i] : layer;
        if (i == MOST_LINKS || !is_link(model, link) ||
            (result && link->inputs[0] != result && ulna_optional_input(link, 1) != result)) {
            return false;
        }
        c->links[i].layer = link;
        for (size_t side = 0; side < link->input_count; side++) {
            const ulna_tensor *input = link->inputs[side];
            c->links[i].operands[side] = input == result ? OUTPUT : c->operand_count;
            if (input == result) {
                continue;
            }
            for (size_t earlier = 0; earlier < i; earlier++) {
                if (input == c->links[earlier].layer->outputs[0]) {
                    return false;
                }
            }
            c->operands[c->operand_count++] = input;
        }
        result = link->outputs[0];
    }
    return layer->output_count == 1 && (!is_fused || layer->body->outputs[0] == result);
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)reason;
    chain c;
    return read_chain(model, layer, &c) ? ULNA_OK : ULNA_UNSUPPORTED;
}

// Where an operand's constants are packed; with `operand_count`, their size.
static size_t packed_offset(const chain *c, size_t operand) {
    size_t offset = 0;
    for (size_t i = 1; i < operand; i++) {
        offset += c->operands[i]->is_constant ? ulna_tensor_bytes(c->operands[i]) : 0;
    }
    return offset;
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    chain c;
    read_chain(model, layer, &c);
    return packed_offset(&c, c.operand_count);
}

static ulna_status prepare(cpu_preparation *job) {
    chain c;
    read_chain(job->model, job->layer, &c);
    for (size_t i = 1; i < c.operand_count; i++) {
        if (c.operands[i]->is_constant && ulna_tensor_bytes(c.operands[i])) {
            memcpy((char *)job->packed + packed_offset(&c, i), c.operands[i]->data,
                   ulna_tensor_bytes(c.operands[i]));
        }
    }
    return ULNA_OK;
}

// The first link overwrites the output, so no later one may read what that replaces.
static bool is_read_late(const chain *c, const ulna_tensor *input) {
    for (size_t i = 1 + c->links[0].layer->input_count; i < c->operand_count; i++) {
        if (c->operands[i] == input) {
            return true;
        }
    }
    return false;
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_layer *layer = plan->step->layer;
    chain *c = ulna_cpu_reserve_state(plan, sizeof *c);
    ULNA_NEED_MEMORY(c, plan->error);
    read_chain(plan->model, layer, c);
    for (size_t i = 1; layer->op == ULNA_OP_FUSED && i < c->operand_count; i++) {
        if (c->operands[i]->is_constant) {
            c->packed[i] = (const float *)((const char *)plan->packed + packed_offset(c, i));
        }
    }
    for (size_t i = 0; i < layer->input_count; i++) {
        plan->step->in_place_inputs |= (uint64_t)!is_read_late(c, layer->inputs[i]) << i;
    }
    ulna_cpu_walk_broadcast(&c->walk, c->operands, c->operand_count);
    ulna_cpu_walk_cut(&c->walk, PIECE, PIECE);
    const uint64_t count = ulna_tensor_count(layer->outputs[0]);
    plan->phases[0] = (cpu_phase){c->walk.tasks, count * c->link_count / 2};
    return ULNA_OK;
}

static cpu_operand operand_at(const chain *c, const cpu_piece *piece, size_t i) {
    const float *data = c->packed[i] ? c->packed[i] : c->operands[i]->data;
    return (cpu_operand){data + piece->starts[i], (size_t)c->walk.axes[0].strides[i],
                         (size_t)c->walk.axes[1].strides[i]};
}

static void apply_unary(const cpu_kernels *kernels, const ulna_unary_desc *desc, cpu_pairs *pairs) {
    const size_t count = pairs->y.rows * pairs->y.columns;
    const float *x = pairs->a.data;
    if (count > 1 &&
        (!pairs->a.step || (pairs->y.rows > 1 && pairs->a.stride != pairs->y.columns))) {
        pairs->b = (cpu_operand){&(const float){1}}; // a later link broadcasts it: spread it first
        kernels->binary(ULNA_MUL, pairs);
        x = pairs->y.data;
    }
    if (!kernels->unary(desc, x, pairs->y.data, count)) {
        for (size_t i = 0; i < count; i++) {
            ((float *)pairs->y.data)[i] = (float)ulna_unary_value(desc, x[i]);
        }
    }
}

static void run(const cpu_tasks *tasks) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const chain *c = tasks->state;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const cpu_piece piece = ulna_cpu_walk_piece(&c->walk, task);
        float *y = (float *)c->operands[OUTPUT]->data + piece.starts[OUTPUT];
        for (size_t i = 0; i < c->link_count; i++) {
            const ulna_layer *link = c->links[i].layer;
            cpu_pairs pairs = {operand_at(c, &piece, c->links[i].operands[0]),
                               operand_at(c, &piece, c->links[i].operands[1]),
                               {y, piece.rows, piece.columns, piece.columns}};
            if (link->op == ULNA_OP_UNARY) {
                apply_unary(kernels, link->desc, &pairs);
            } else {
                kernels->binary(((const ulna_binary_desc *)link->desc)->function, &pairs);
            }
        }
    }
}

const cpu_implementation ulna_cpu_unary = {
    .name = "unary",
    .ops = {ULNA_OP_UNARY},
    .supports = supports,
    .plan = plan,
    .run = run,
};
const cpu_implementation ulna_cpu_binary = {
    .name = "binary",
    .ops = {ULNA_OP_BINARY},
    .supports = supports,
    .plan = plan,
    .run = run,
};
const cpu_implementation ulna_cpu_chain = {
    .name = "chain",
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan,
    .run = run,
};

void ulna_cpu_fuse_chain(cpu_fuser *fuser, const ulna_layer *layer) {
    const ulna_layer *links[MOST_LINKS];
    size_t count = 0;
    // A link that is broadcast by the next would be computed many times over.
    for (const ulna_layer *next = layer;
         next && count < MOST_LINKS && is_link(fuser->model, next) &&
         ulna_shape_equal(&next->outputs[0]->typical_shape, &layer->outputs[0]->typical_shape);
         next = ulna_cpu_sole_reader(fuser, next->outputs[0])) {
        links[count++] = next;
    }
    if (count > 1) {
        ulna_cpu_fuse(fuser, links, count, &ulna_cpu_chain);
    }
}
