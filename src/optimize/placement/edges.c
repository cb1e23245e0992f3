// Choosing each tensor's kind of memory for the fewest copies, and adding the copies that are left.
#include "graph/sort.h"
#include "graph/values.h"
#include "optimize/placement/placement.h"

// Readers are kept as a mask of providers, with the top bit for all who need a host address.
#define HOST_READER ((uint32_t)1 << ULNA_MAX_PROVIDERS)

typedef struct joiner {
    ulna_optimizer *optimizer;
    const ulna_model *model;
    ulna_network *network;
    uint32_t *readers; // by tensor
} joiner;

static bool is_view(const ulna_use *use) {
    return use->node && (use->node->def->flags & ULNA_VIEW) && use == &use->node->uses[0];
}

// 0 for a reader that does not look at the data.
static uint32_t reader_of(const ulna_use *use) {
    const ulna_node *node = use->node;
    if (!node) {
        return HOST_READER;
    }
    if (is_view(use) || (node->def->flags & ULNA_READS_SHAPES) || node->layer.op == ULNA_OP_COPY) {
        return 0;
    }
    const ulna_provider *provider = ulna_provider_of(node);
    const bool is_parameter = ulna_is_parameter(node, (size_t)(use - node->uses));
    return provider && !is_parameter ? (uint32_t)ULNA_BIT(provider->index) : HOST_READER;
}

// The readers that can use a kind of memory as it is.
static uint32_t able_readers(const ulna_model *model, const ulna_memory *memory) {
    uint32_t able = memory->provider ? (uint32_t)ULNA_BIT(memory->provider->index) : 0;
    for (size_t i = 0; ulna_is_host_visible(memory->kind) && i < model->provider_count; i++) {
        able |= model->providers[i]->device.no_host_inputs ? 0 : (uint32_t)ULNA_BIT(i);
    }
    return able | (ulna_is_host_visible(memory->kind) ? HOST_READER : 0);
}

static size_t copies_needed(const ulna_model *model, const ulna_memory *memory, uint32_t readers) {
    const uint32_t unable = readers & ~able_readers(model, memory);
    const uint32_t devices = unable & ~able_readers(model, &model->memories[0]);
    // What the host cannot see gets anywhere else by way of one copy in host memory.
    return (size_t)__builtin_popcount(devices) + (unable && !ulna_is_host_visible(memory->kind));
}

static const ulna_memory_kind *choose(const joiner *join, const ulna_node *node,
                                      const ulna_tensor *tensor) {
    const ulna_model *model = join->model;
    const ulna_provider *provider = ulna_provider_of(node);
    const bool is_sized_by_run =
        (node->def->flags & ULNA_SIZED_BY_RUN) && !ulna_shape_is_known(&tensor->shape);
    if (!provider || (is_sized_by_run && !provider->device.no_host_outputs)) {
        return NULL;
    }
    const ulna_memory_kind *best = NULL;
    size_t least = SIZE_MAX;
    for (const ulna_memory *memory = model->memories;
         memory < model->memories + model->memory_count; memory++) {
        const bool is_own = memory->provider == provider;
        const bool can_write =
            is_own ? !memory->kind->input_only
                   : ulna_is_host_visible(memory->kind) && !provider->device.no_host_outputs;
        // Of two kinds that need as many copies, its own wins.
        const size_t cost =
            (2 * copies_needed(model, memory, join->readers[tensor->index])) + !is_own;
        if (can_write && cost < least) {
            best = memory->kind;
            least = cost;
        }
    }
    return best;
}

static void choose_all(const joiner *join) {
    for (const ulna_node *node = join->network->last; node; node = node->previous) {
        for (size_t i = 0; i < node->layer.output_count; i++) {
            const ulna_value *value = ulna_value_of(node->layer.outputs[i]);
            for (const ulna_use *use = value->uses; use; use = use->next) {
                join->readers[value->tensor.index] |=
                    is_view(use) ? join->readers[use->node->layer.outputs[0]->index]
                                 : reader_of(use);
            }
        }
    }
    for (const ulna_node *node = join->network->first; node; node = node->next) {
        for (size_t i = 0; i < node->layer.output_count; i++) {
            ulna_tensor *output = &ulna_value_of(node->layer.outputs[i])->tensor;
            output->storage.kind = node->def->flags & ULNA_VIEW
                                       ? node->layer.inputs[0]->storage.kind
                                       : choose(join, node, output);
        }
    }
}

// The copy of `tensor` in a memory, made on first use. `copies` has one for each memory.
static const ulna_tensor *copy_in(const joiner *join, const ulna_tensor *tensor, size_t memory,
                                  const ulna_tensor **copies) {
    if (copies[memory]) {
        return copies[memory];
    }
    const bool via_host = memory && !ulna_is_host_visible(tensor->storage.kind);
    const ulna_tensor *source = via_host ? copy_in(join, tensor, 0, copies) : tensor;
    const ulna_tensor *copy = ulna_add_op(join->network, ULNA_OP_COPY, NULL, NULL, 0, &source, 1);
    ulna_assignment *assignment =
        copy ? ulna_need_assignment(join->optimizer, ulna_node_of(copy->producer)) : NULL;
    if (assignment) {
        assignment->is_placed = true;
        ulna_value_of(copy)->tensor.name = tensor->name;
        ulna_value_of(copy)->tensor.storage.kind = join->model->memories[memory].kind;
        copies[memory] = copy;
    }
    return copies[memory];
}

static void join_readers(const joiner *join, ulna_value *value) {
    const ulna_model *model = join->model;
    const ulna_tensor *copies[ULNA_MAX_MEMORIES] = {0};
    const size_t home = ulna_memory_index(model, value->tensor.storage.kind);
    const uint32_t able = able_readers(model, &model->memories[home]);
    ulna_use *next = NULL;
    for (ulna_use *use = value->uses; use && ulna_graph_ok(join->network); use = next) {
        next = use->next;
        const uint32_t reader = reader_of(use);
        if (!(reader & ~able)) {
            continue;
        }
        size_t memory = 0;
        while (!(able_readers(model, &model->memories[memory]) & reader)) {
            memory++;
        }
        // It has the name and origins of the first layer that needs it.
        ulna_graph_insert_before(join->network,
                                 use->node ? use->node : ulna_node_of(value->tensor.producer));
        const ulna_tensor *copy = copy_in(join, &value->tensor, memory, copies);
        if (copy) {
            const ulna_tensor **slot = use->slot;
            ulna_value_of(copy)->tensor.dim_names = value->tensor.dim_names;
            ulna_use_unlink(use);
            ulna_use_link(use, use->node, slot, copy);
        }
    }
}

// What makes no step must not split a partition.
static size_t by_runner(const ulna_node *node) {
    const bool is_free = ulna_assignment_of(node)->is_early || (node->def->flags & ULNA_VIEW);
    return is_free ? 0 : ulna_runner_of(node);
}

void ulna_join_edges(ulna_optimizer *optimizer, ulna_network *network) {
    const size_t count = network->values.count;
    joiner join = {optimizer, optimizer->model, network};
    if (optimizer->model->memory_count > 1) {
        join.readers = ULNA_SCRATCH_NEW(optimizer, uint32_t, count);
    }
    if (join.readers) {
        choose_all(&join);
        for (size_t i = 0; i < count; i++) {
            ulna_value *value = network->values.items[i];
            if (!value->tensor.is_constant) {
                join_readers(&join, value);
            }
        }
        ulna_graph_insert_before(network, NULL);
    }
    if (ulna_graph_ok(network)) {
        ulna_graph_sort(network, by_runner);
    }
    for (const ulna_node *node = network->first; node && ulna_graph_ok(network);
         node = node->next) {
        for (ulna_network *body = ulna_control_body(node, 0); body; body = body->next) {
            ulna_join_edges(optimizer, body);
        }
    }
}
