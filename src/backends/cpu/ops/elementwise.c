// Element-wise layers on floats, plain integers and bool, alone or in a chain: an expression with
// one result, which may read any value more than once. A chain works through a piece of the output
// at a time, and keeps what its links give in slots of the thread's scratch, which stay in the
// level-1 cache.
#include "backends/cpu/ops/typed_link.h"
#include "backends/cpu/partition.h"
#include "backends/cpu/registry.h"

#include <stdatomic.h>
#include <string.h>

enum { MOST_LINKS = 16, OUTPUT = 0 };

// What a link reads or writes: an operand of the walk, or a slot.
typedef struct place {
    bool is_slot;
    uint8_t index;
} place;

typedef struct chain_link {
    const ulna_layer *layer;
    ulna_type working_type; // of a typed link, or 0 for float32 arithmetic
    place inputs[3], output;
} chain_link;

typedef struct chain {
    size_t link_count, operand_count, slot_count;
    chain_link links[MOST_LINKS];
    const ulna_tensor *operands[CPU_WALK_OPERANDS];
    const char *packed[CPU_WALK_OPERANDS]; // the constants of a Fused layer
    cpu_walk walk;
    atomic_size_t fault; // the first element of this run that divides by zero, or SIZE_MAX
} chain;

static bool is_float32_arithmetic(const cpu_model *model, const ulna_layer *layer) {
    if ((layer->op != ULNA_OP_UNARY && layer->op != ULNA_OP_BINARY) || !cpu_is_float32(layer, 2)) {
        return false;
    }
    const ulna_binary_desc *desc = layer->desc;
    return layer->op == ULNA_OP_UNARY || model->kernels.binary(desc->function, &(cpu_pairs){0});
}

static bool is_link(const cpu_model *model, const ulna_layer *layer) {
    return is_float32_arithmetic(model, layer) || ulna_cpu_working_type(&model->kernels, layer);
}

// False if that would be one operand too many. `held` has the tensor in each slot.
static bool place_input(chain *c, const ulna_tensor *const *held, const ulna_tensor *input,
                        place *found) {
    for (size_t slot = 0; slot < c->slot_count; slot++) {
        if (held[slot] == input) {
            *found = (place){true, (uint8_t)slot};
            return true;
        }
    }
    if (c->operand_count == CPU_WALK_OPERANDS) {
        return false;
    }
    *found = (place){false, (uint8_t)c->operand_count};
    c->operands[c->operand_count++] = input;
    return true;
}

// Whether the first of these links may write over a tensor. It can as it reads the tensor for the
// last time, if their elements are as large.
static bool may_overwrite(const ulna_layer *const *links, size_t count, const ulna_tensor *tensor) {
    const size_t skipped = cpu_element_size(tensor) == cpu_element_size(links[0]->outputs[0]);
    return ulna_cpu_count_uses(links + skipped, count - skipped, tensor) == 0;
}

// False if the layer is not a chain.
static bool read_chain(const cpu_model *model, const ulna_layer *layer, chain *c) {
    const bool is_fused = layer->op == ULNA_OP_FUSED;
    const ulna_layer *const *layers = is_fused ? layer->body->layers : &layer;
    const size_t count = c->link_count = is_fused ? layer->body->layer_count : 1;
    if (count == 0 || count > MOST_LINKS || layer->output_count != 1) {
        return false;
    }
    c->operands[OUTPUT] = layer->outputs[0];
    c->operand_count = 1;
    c->slot_count = 0;
    const ulna_tensor *held[MOST_LINKS];
    for (size_t i = 0; i < count; i++) {
        if (!is_link(model, layers[i])) {
            return false;
        }
        chain_link *next = &c->links[i];
        *next = (chain_link){layers[i]};
        if (!is_float32_arithmetic(model, layers[i])) {
            next->working_type = ulna_cpu_working_type(&model->kernels, layers[i]);
        }
        for (size_t side = 0; side < layers[i]->input_count; side++) {
            if (!place_input(c, held, layers[i]->inputs[side], &next->inputs[side])) {
                return false;
            }
        }
        if (i + 1 < count) {
            size_t slot = 0;
            while (slot < c->slot_count && !may_overwrite(layers + i, count - i, held[slot])) {
                slot++;
            }
            held[slot] = layers[i]->outputs[0];
            c->slot_count += slot == c->slot_count;
            next->output = (place){true, (uint8_t)slot};
        }
    }
    return !is_fused || cpu_gives_only_last(layer->body);
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)reason;
    chain c;
    return cpu_supports_if(read_chain(model, layer, &c));
}

// Where an operand's constants are packed; with `operand_count`, their size.
static size_t packed_offset(const chain *c, size_t operand) {
    size_t offset = 0;
    for (size_t i = 1; i < operand; i++) {
        const size_t bytes = c->operands[i]->is_constant ? ulna_tensor_bytes(c->operands[i]) : 0;
        offset += ulna_round_up(bytes, sizeof(int64_t));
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

// The bytes of the largest element that any link reads, writes or computes with.
static size_t widest_size(const chain *c) {
    size_t widest = 1;
    for (const chain_link *each = c->links; each < c->links + c->link_count; each++) {
        widest = ulna_max_size(widest, cpu_size_of(each->working_type));
        widest = ulna_max_size(widest, cpu_element_size(each->layer->inputs[0]));
        widest = ulna_max_size(widest, cpu_element_size(each->layer->outputs[0]));
    }
    return widest;
}

// Whether it is one typed link that spreads and widens nothing. It then uses no scratch, and takes
// this many pieces as one, since it is so quick that starting each would show.
enum { DIRECT_PIECES = 4 };
static bool is_direct(const chain *c) {
    if (c->link_count != 1) {
        return false;
    }
    const ulna_layer *layer = c->links[0].layer;
    const bool is_cast = layer->op == ULNA_OP_CAST || layer->op == ULNA_OP_CONVERT;
    const bool is_power = layer->op == ULNA_OP_BINARY &&
                          ((const ulna_binary_desc *)layer->desc)->function == ULNA_POW;
    bool is = !is_power;
    for (size_t i = 0; is && !is_cast && i < layer->input_count; i++) {
        is = layer->inputs[i]->type == c->links[0].working_type &&
             ulna_tensor_count(layer->inputs[i]) == ulna_tensor_count(layer->outputs[0]);
    }
    return is;
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_layer *layer = plan->layer;
    chain *c = ulna_cpu_reserve_state(plan, sizeof *c);
    ULNA_NEED_MEMORY(c, plan->error);
    read_chain(plan->model, layer, c);
    for (size_t i = 1; layer->op == ULNA_OP_FUSED && i < c->operand_count; i++) {
        if (c->operands[i]->is_constant) {
            c->packed[i] = (const char *)plan->packed + packed_offset(c, i);
        }
    }
    for (size_t i = 0; i < layer->input_count; i++) { // only the last link writes
        const bool fits = cpu_element_size(layer->inputs[i]) == cpu_element_size(layer->outputs[0]);
        plan->step->in_place_inputs |= (uint64_t)fits << i;
    }
    size_t link_scratch = 0;
    for (size_t i = 0; i < c->link_count; i++) {
        link_scratch = c->links[i].working_type ? CPU_LINK_SCRATCH : link_scratch;
    }
    plan->thread_scratch = (c->slot_count * CPU_PIECE_BYTES) + link_scratch;
    const size_t size = widest_size(c);
    ulna_cpu_walk_broadcast(&c->walk, c->operands, c->operand_count);
    const size_t piece = (is_direct(c) ? DIRECT_PIECES : 1) * CPU_PIECE_BYTES / size;
    ulna_cpu_walk_cut(&c->walk, piece, piece);
    const uint64_t count = ulna_tensor_count(layer->outputs[0]);
    plan->phases[0] = (cpu_phase){c->walk.tasks, count * size * c->link_count / 8};
    atomic_init(&c->fault, SIZE_MAX);
    return ULNA_OK;
}

static void *slot_at(const cpu_tasks *tasks, size_t index) {
    return (char *)tasks->thread_scratch + (index * CPU_PIECE_BYTES);
}

static cpu_operand operand_at(const cpu_tasks *tasks, const cpu_piece *piece, place at) {
    const chain *c = tasks->state;
    const size_t i = at.index;
    if (at.is_slot) {
        return (cpu_operand){slot_at(tasks, i), 1, piece->columns};
    }
    const char *data = c->packed[i] ? c->packed[i] : c->operands[i]->data;
    return (cpu_operand){data + ((size_t)piece->starts[i] * cpu_element_size(c->operands[i])),
                         (size_t)c->walk.axes[0].strides[i], (size_t)c->walk.axes[1].strides[i]};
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
    kernels->unary(desc, x, pairs->y.data, count);
}

static void run_typed_link(const cpu_tasks *tasks, const cpu_piece *piece, const chain_link *link,
                           const cpu_pairs *pairs) {
    chain *c = (chain *)tasks->state;
    const cpu_typed_link job = {link->layer,
                                link->working_type,
                                {pairs->a, pairs->b, operand_at(tasks, piece, link->inputs[2])},
                                pairs->y,
                                slot_at(tasks, c->slot_count)};
    const size_t done = ulna_cpu_run_typed_link(&tasks->model->kernels, &job);
    if (done < piece->rows * piece->columns) {
        const size_t element = (size_t)piece->starts[OUTPUT] + done;
        size_t first = SIZE_MAX;
        while (element < first && !atomic_compare_exchange_weak(&c->fault, &first, element)) {
        }
    }
}

static void run(const cpu_tasks *tasks) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const chain *c = tasks->state;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const cpu_piece piece = ulna_cpu_walk_piece(&c->walk, task);
        for (const chain_link *each = c->links; each < c->links + c->link_count; each++) {
            void *y = (void *)operand_at(tasks, &piece, each->output).data;
            cpu_pairs pairs = {operand_at(tasks, &piece, each->inputs[0]),
                               operand_at(tasks, &piece, each->inputs[1]),
                               {y, piece.rows, piece.columns, piece.columns}};
            if (each->working_type) {
                run_typed_link(tasks, &piece, each, &pairs);
            } else if (each->layer->op == ULNA_OP_UNARY) {
                apply_unary(kernels, each->layer->desc, &pairs);
            } else {
                kernels->binary(((const ulna_binary_desc *)each->layer->desc)->function, &pairs);
            }
        }
    }
}

static ulna_status end(const cpu_tasks *tasks, ulna_error *error) {
    chain *c = (chain *)tasks->state;
    const size_t element = atomic_load_explicit(&c->fault, memory_order_relaxed);
    if (element == SIZE_MAX) {
        return ULNA_OK;
    }
    atomic_store(&c->fault, SIZE_MAX);
    return ULNA_FAIL(error, ULNA_INVALID_DATA, "element %zu divides an integer by zero", element);
}

#define ONE_LINK(called, ...)                                                                      \
    {                                                                                              \
        .name = (called), .ops = {__VA_ARGS__}, .supports = supports, .plan = plan, .run = run,    \
        .end = end                                                                                 \
    }

const cpu_implementation ulna_cpu_unary = ONE_LINK("unary", ULNA_OP_UNARY);
const cpu_implementation ulna_cpu_binary = ONE_LINK("binary", ULNA_OP_BINARY);
const cpu_implementation ulna_cpu_select = ONE_LINK("select", ULNA_OP_SELECT);
const cpu_implementation ulna_cpu_cast = ONE_LINK("cast", ULNA_OP_CAST, ULNA_OP_CONVERT);
const cpu_implementation ulna_cpu_chain = {
    .name = "chain",
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan,
    .run = run,
    .end = end,
};

// The layers of a chain that is growing backwards from its last.
typedef struct growth {
    const ulna_layer *layers[MOST_LINKS];
    size_t count, operand_count;
} growth;

// A link that is broadcast by a later one would be computed many times over.
static void absorb_producer(const cpu_fuser *fuser, growth *g, const ulna_tensor *tensor) {
    const ulna_layer *producer = tensor->producer;
    if (g->count == MOST_LINKS || !ulna_cpu_is_free(fuser, producer) ||
        !is_link(fuser->model, producer) ||
        !ulna_shape_equal(&tensor->typical_shape, &g->layers[0]->outputs[0]->typical_shape)) {
        return;
    }
    for (size_t i = 0; i < g->count; i++) {
        if (g->layers[i] == producer) {
            return;
        }
    }
    const size_t uses = ulna_cpu_count_uses(g->layers, g->count, tensor);
    const size_t operand_count = g->operand_count - uses + producer->input_count;
    if (uses != tensor->reader_count || operand_count > CPU_WALK_OPERANDS) {
        return;
    }
    g->layers[g->count++] = producer;
    g->operand_count = operand_count;
}

// A tensor with several readers is absorbed when the last of them to have joined is visited.
void ulna_cpu_fuse_chain(cpu_fuser *fuser, const ulna_layer *last) {
    if (!is_link(fuser->model, last)) {
        return;
    }
    growth g = {{last}, 1, 1 + last->input_count};
    for (size_t i = 0; i < g.count; i++) {
        for (size_t side = 0; side < g.layers[i]->input_count; side++) {
            absorb_producer(fuser, &g, g.layers[i]->inputs[side]);
        }
    }
    if (g.count > 1) {
        ulna_cpu_fuse(fuser, g.layers, g.count, &ulna_cpu_chain);
    }
}
