// Packs a unit's constants, whatever their type, as float32.
#include "backends/cpu/matrix/packing.h"

#include "backends/cpu/widening.h"

static size_t vector_count(const cpu_unit *unit) {
    return ulna_round_up(unit->columns, CPU_LINE_FLOATS);
}

static size_t source_offset(const cpu_unit *unit) {
    return vector_count(unit) * (unit->activation == CPU_PRELU ? 2 : 1);
}

static size_t weights_offset(const cpu_unit *unit) {
    return source_offset(unit) +
           ulna_round_up(ulna_cpu_source_floats(&unit->source), CPU_LINE_FLOATS);
}

size_t ulna_cpu_packed_count(const cpu_model *model, const cpu_unit *unit,
                             const cpu_packer *packer) {
    const size_t weights = ulna_round_up(packer->count(model, unit->layers[0]), CPU_LINE_FLOATS);
    return ulna_size_add(weights_offset(unit), weights);
}

const float *ulna_cpu_packed_weights(const cpu_unit *unit, const float *packed) {
    return packed + weights_offset(unit);
}

cpu_input ulna_cpu_unit_input(const cpu_unit *unit, const float *packed) {
    const cpu_source *source = &unit->source;
    return (cpu_input){source->parts[0]->data, source->layer_count ? source : NULL,
                       packed + source_offset(unit)};
}

static ulna_status pack_weights(const cpu_model *model, const ulna_layer *head,
                                const cpu_packer *packer, float *to, ulna_error *error) {
    const ulna_tensor *weights = head->inputs[1];
    if (weights->type == ULNA_FLOAT32) {
        return packer->pack(model, head, weights->data, to, error);
    }
    const ulna_allocator *allocator = &model->host->allocator;
    float *wide = ulna_allocate(allocator, ulna_size_mul(ulna_tensor_count(weights), sizeof *wide));
    if (!wide) {
        return ulna_out_of_memory(error);
    }
    ulna_status status = ulna_cpu_widen(model, weights, wide, error);
    if (status == ULNA_OK) {
        status = packer->pack(model, head, wide, to, error);
    }
    ulna_release(allocator, wide);
    return status;
}

ulna_status ulna_cpu_pack_unit(const cpu_model *model, const cpu_unit *unit,
                               const cpu_packer *packer, float *to, ulna_error *error) {
    ULNA_TRY(ulna_cpu_widen(model, ulna_optional_input(unit->layers[0], 2), to, error));
    ulna_cpu_pack_source(&unit->source, to + source_offset(unit));
    for (size_t i = 0; unit->activation == CPU_PRELU && i < unit->columns; i++) {
        const float *slopes = unit->slopes ? unit->slopes->data : &unit->slope;
        const bool varies = unit->slopes && ulna_tensor_count(unit->slopes) > 1;
        to[vector_count(unit) + i] = slopes[varies ? i : 0];
    }
    return pack_weights(model, unit->layers[0], packer, to + weights_offset(unit), error);
}

bool ulna_cpu_is_coarse(const cpu_model *model, const cpu_unit *unit) {
    return model->fast_math && unit->activation >= CPU_SIGMOID;
}

ulna_status ulna_cpu_prepare_unit(const cpu_model *model, const ulna_layer *layer,
                                  const cpu_packer *packer, ulna_prepared *prepared,
                                  ulna_error *error) {
    const cpu_unit unit = ulna_cpu_read_unit(layer, 0);
    const size_t count = ulna_cpu_packed_count(model, &unit, packer);
    float *to = ulna_cpu_reserve_packed(model, prepared, ulna_size_mul(count, sizeof *to));
    if (!to) {
        return ulna_out_of_memory(error);
    }
    prepared->packed_inputs = cpu_weights_and_bias(layer);
    ulna_cpu_name_kernel(model, prepared, "%s%s", packer->kernel,
                         ulna_cpu_is_coarse(model, &unit) ? "_fast" : "");
    return ulna_cpu_pack_unit(model, &unit, packer, to, error);
}

bool ulna_cpu_unit_fits(const cpu_model *model, const ulna_layer *layer, const cpu_packer *packer,
                        ulna_bytes packed) {
    const cpu_unit unit = ulna_cpu_read_unit(layer, 0);
    return packed.size == ulna_size_mul(ulna_cpu_packed_count(model, &unit, packer), sizeof(float));
}

cpu_finish ulna_cpu_unit_finish(const cpu_model *model, const cpu_unit *unit, const float *packed) {
    cpu_finish finish = {.bias = packed, .low = unit->low, .high = unit->high};
    if (unit->residual) {
        *(unit->residual_is_late ? &finish.late_addend : &finish.addend) = unit->residual->data;
    }
    if (unit->activation == CPU_PRELU) {
        finish.slopes = packed + vector_count(unit);
    }
    if (unit->activation != CPU_NO_ACTIVATION || finish.late_addend) {
        finish.activate = model->kernels.matrix.activate[model->fast_math][unit->activation];
    }
    return finish;
}
