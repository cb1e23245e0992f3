// Grows, reads, packs and plans a head with its prologue and epilogue.
#include "backends/cpu/fusion/group.h"

#define MASK_BITS 64 // of `in_place_inputs`; a fused Concat can bring more inputs than that

static cpu_group begin_group(const ulna_layer *head, unsigned fusion) {
    cpu_group group = {head, ulna_cpu_empty_prologue(head, fusion),
                       cpu_empty_epilogue(head->outputs[0], fusion)};
    // A matrix times a vector is written as rows of one column, whatever its last axis.
    if (head->op == ULNA_OP_MATMUL && head->inputs[1]->shape.rank < 2) {
        group.epilogue.columns = ULNA_UNKNOWN;
    }
    return group;
}

cpu_group ulna_cpu_grow_group(const cpu_fuser *fuser, const ulna_layer *head, unsigned fusion) {
    cpu_group group = begin_group(head, fusion);
    ulna_cpu_grow_epilogue(fuser, &group.epilogue, true);
    for (;;) {
        const ulna_tensor *x = group.prologue.parts[0];
        if (x->reader_count != 1 || !ulna_cpu_is_free(fuser, x->producer) ||
            !ulna_cpu_extend_prologue(&group.prologue, x->producer)) {
            return group;
        }
    }
}

size_t ulna_cpu_list_group(const cpu_group *group, const ulna_layer **layers) {
    size_t count = 0;
    for (size_t i = group->prologue.layer_count; i-- > 0;) {
        layers[count++] = group->prologue.layers[i];
    }
    layers[count++] = group->head;
    return count + ulna_cpu_list_epilogue(&group->epilogue, layers + count);
}

const ulna_layer *ulna_cpu_find_head(const ulna_subgraph *body, size_t position) {
    while (position + 1 < body->layer_count && cpu_may_be_prologue(body->layers[position])) {
        position++;
    }
    return body->layers[position];
}

bool ulna_cpu_read_next_group(const cpu_model *model, const ulna_subgraph *body, size_t *position,
                              unsigned fusion, cpu_group *group) {
    const ulna_layer *const *layers = body->layers;
    *group = begin_group(fusion & CPU_FUSES_PROLOGUE ? ulna_cpu_find_head(body, *position)
                                                     : layers[*position],
                         fusion);
    size_t head = *position;
    while (layers[head] != group->head) {
        head++;
    }
    for (size_t i = head; i-- > *position;) {
        if (!ulna_cpu_extend_prologue(&group->prologue, layers[i])) {
            return false;
        }
    }
    *position = head + 1;
    while (*position < body->layer_count &&
           ulna_cpu_extend_epilogue(model, &group->epilogue, layers[*position])) {
        ++*position;
    }
    return cpu_is_closed(&group->epilogue);
}

bool ulna_cpu_read_group(const cpu_model *model, const ulna_layer *layer, unsigned fusion,
                         cpu_group *group) {
    if (layer->op != ULNA_OP_FUSED) {
        *group = begin_group(layer, fusion);
        return true;
    }
    size_t position = 0;
    return ulna_cpu_read_next_group(model, layer->body, &position, fusion, group) &&
           position == layer->body->layer_count && layer->output_count == 1 &&
           layer->body->outputs[0] == group->epilogue.result;
}

size_t ulna_cpu_group_size(const cpu_group *group) {
    return ulna_cpu_prologue_size(&group->prologue) + ulna_cpu_epilogue_size(&group->epilogue);
}

ulna_status ulna_cpu_pack_group(const cpu_preparation *job, const cpu_group *group, void *to) {
    ulna_cpu_pack_prologue(&group->prologue, to);
    return ulna_cpu_pack_epilogue(job, &group->epilogue,
                                  (char *)to + ulna_cpu_prologue_size(&group->prologue));
}

void ulna_cpu_plan_group(const cpu_model *model, const cpu_group *group, const void *packed,
                         cpu_planned_group *planned) {
    const cpu_epilogue *epilogue = &group->epilogue;
    const size_t count = ulna_tensor_count(epilogue->result);
    planned->prologue = group->prologue;
    planned->prologue.packed = packed;
    planned->sums = epilogue->source;
    planned->result = epilogue->result;
    planned->residual = epilogue->residual;
    planned->pitch = (size_t)ulna_dim_from_end(&epilogue->result->shape, 1);
    planned->is_deferred = epilogue->residual && (ulna_tensor_count(epilogue->residual) != count ||
                                                  ulna_tensor_count(epilogue->source) != count);
    const unsigned store_flags = epilogue->fusion & ~(planned->is_deferred ? CPU_STORE_ADDS : 0U);
    ulna_cpu_plan_epilogue(model, epilogue, store_flags,
                           (const char *)packed + ulna_cpu_prologue_size(&group->prologue),
                           &planned->epilogue);
}

// Whether the head or its prologue reads it too, and so needs it after the first store.
static bool is_read_by_head(const cpu_group *group, const ulna_tensor *tensor) {
    bool reads = tensor == group->prologue.scales;
    for (size_t i = 0; i < group->prologue.part_count; i++) {
        reads |= tensor == group->prologue.parts[i];
    }
    for (size_t i = 0; i < group->head->input_count; i++) {
        reads |= tensor == group->head->inputs[i];
    }
    return reads;
}

// A residual is laid out as the output is, so with one the rows stay together.
void ulna_cpu_plan_output(const cpu_group *group, ulna_step *step, cpu_planned_group *planned) {
    if (!planned->residual && (group->epilogue.fusion & CPU_STORE_STRIDES)) {
        step->spreads_output = true;
        planned->pitch = step->output_pitch ? step->output_pitch : planned->pitch;
    }
    const bool may_overwrite =
        planned->epilogue.store_adds && !is_read_by_head(group, planned->residual);
    for (size_t i = 0; may_overwrite && i < step->layer->input_count && i < MASK_BITS; i++) {
        step->in_place_inputs |= (uint64_t)(step->layer->inputs[i] == planned->residual) << i;
    }
}

void ulna_cpu_plan_deferred(cpu_planned_group *planned, cpu_plan *plan) {
    if (planned->is_deferred) {
        const size_t count = ulna_tensor_count(planned->result);
        planned->deferred_start = plan->shared_scratch;
        planned->deferred_phase = (cpu_phase){count / planned->pitch, count};
        plan->shared_scratch = ulna_size_add(
            plan->shared_scratch, ulna_round_up(ulna_tensor_bytes(planned->sums), ULNA_CACHE_LINE));
    }
}
