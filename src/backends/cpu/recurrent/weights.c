// Joins a recurrent layer's gates into matrices, packs those, and finds them again in the bytes.
#include "backends/cpu/recurrent/weights.h"

#include <string.h>

typedef struct header {
    _Alignas(ULNA_CACHE_LINE) uint64_t sizes[CPU_MOST_MATRICES];
} header;

// ---- Laying out

static size_t gate_rows(const cpu_stacked_gates *gates) {
    return (size_t)gates->weights[gates->count - 1]->shape.dims[0];
}

static size_t depth_of(const cpu_stacked_gates *gates) {
    return ulna_row_length(gates->weights[gates->count - 1]);
}

static cpu_columns columns_of(const cpu_recurrent_tensors *tensors, size_t matrix) {
    const cpu_stacked_gates *gates = &tensors->matrices[matrix];
    return (cpu_columns){gates->count * gate_rows(gates), tensors->quantizes_rows};
}

// It has no data yet.
static cpu_packing packing_of(const cpu_recurrent_tensors *tensors, size_t matrix) {
    const ulna_type type = tensors->quantizes_rows ? ULNA_UINT8 : ULNA_FLOAT32;
    const cpu_weights weights = cpu_plain_weights(type, NULL, depth_of(&tensors->matrices[matrix]),
                                                  columns_of(tensors, matrix).count, false);
    return (cpu_packing){
        .problem = {.input = type, .rows = tensors->matrices[matrix].rows, .weights = weights},
        .groups = 1,
        .slices = 1};
}

// That of the vector past the last is where the matrices start.
static size_t vector_start(const cpu_recurrent_tensors *tensors, size_t vector) {
    size_t start = sizeof(header);
    for (size_t i = 0; i < vector; i++) {
        const size_t count = tensors->vectors[i] ? ulna_tensor_count(tensors->vectors[i]) : 0;
        start = ulna_size_add(start,
                              ulna_round_up(ulna_size_mul(count, sizeof(float)), ULNA_CACHE_LINE));
    }
    return start;
}

static size_t matrix_count(const cpu_recurrent_tensors *tensors) {
    size_t count = 0;
    while (count < CPU_MOST_MATRICES && tensors->matrices[count].count) {
        count++;
    }
    return count;
}

static bool has_byte_rows(const ulna_tensor *weights) {
    const ulna_quantization *own = &weights->quantization;
    const bool is_scaled_by_row = own->count && !own->axis && !own->block_size;
    return cpu_is_8_bits(weights) && (cpu_has_one_scale(weights) || is_scaled_by_row) &&
           ulna_row_length(weights) <= CPU_MOST_BYTE_DEPTH;
}

ulna_status ulna_cpu_supports_recurrent(const cpu_recurrent_tensors *tensors, ulna_error *reason) {
    for (size_t i = 0; tensors->quantizes_rows && i < CPU_MOST_MATRICES; i++) {
        for (size_t gate = 0; gate < tensors->matrices[i].count; gate++) {
            const ulna_tensor *weights = tensors->matrices[i].weights[gate];
            if (weights && !has_byte_rows(weights)) {
                return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                                 "quantize_rows needs 8-bit weights with one scale for a row of "
                                 "up to %d",
                                 CPU_MOST_BYTE_DEPTH);
            }
        }
    }
    return ULNA_OK;
}

// ---- Packing

// The gates as one matrix, in temporaries.
typedef struct joined_gates {
    cpu_packing packing;
    ulna_quantization quantization; // it has only zero points
} joined_gates;

static ulna_status join_floats(cpu_preparation *job, const cpu_stacked_gates *gates, float *to) {
    for (size_t gate = 0; gate < gates->count; gate++) {
        ULNA_TRY(ulna_cpu_widen(job, gates->weights[gate],
                                to + (gate * gate_rows(gates) * depth_of(gates))));
    }
    return ULNA_OK;
}

// As unsigned bytes, since gates may differ in type.
static void join_bytes(const cpu_stacked_gates *gates, uint8_t *to, int32_t *zero_points) {
    const size_t rows = gate_rows(gates);
    const size_t size = rows * depth_of(gates);
    for (size_t gate = 0; gate < gates->count; gate++, to += size, zero_points += rows) {
        const ulna_tensor *weights = gates->weights[gate];
        const uint8_t flip = weights ? cpu_flip(weights) : 0;
        for (size_t i = 0; weights && i < size; i++) {
            to[i] = ((const uint8_t *)weights->data)[i] ^ flip;
        }
        for (size_t row = 0; row < rows; row++) {
            zero_points[row] = weights ? ulna_zero_point_at(&weights->quantization, row) + flip : 0;
        }
    }
}

static ulna_status join(cpu_preparation *job, const cpu_recurrent_tensors *tensors, size_t matrix,
                        joined_gates *joined) {
    *joined = (joined_gates){.packing = packing_of(tensors, matrix)};
    cpu_weights *weights = &joined->packing.problem.weights;
    const size_t size =
        ulna_size_mul(ulna_size_mul(weights->depth, weights->columns), cpu_size_of(weights->type));
    void *data = ulna_cpu_temporary(job, size);
    ULNA_NEED_MEMORY(data, job->error);
    weights->data = memset(data, 0, size);
    if (!tensors->quantizes_rows) {
        return join_floats(job, &tensors->matrices[matrix], data);
    }
    int32_t *zero_points = ulna_cpu_temporary(job, weights->columns * sizeof *zero_points);
    ULNA_NEED_MEMORY(zero_points, job->error);
    join_bytes(&tensors->matrices[matrix], data, zero_points);
    joined->quantization =
        (ulna_quantization){.count = weights->columns, .zero_points = zero_points};
    weights->quantization = &joined->quantization;
    weights->scale_column_stride = 1;
    return ULNA_OK;
}

static void pack_scales(const cpu_stacked_gates *gates, float *scales) {
    const size_t rows = gate_rows(gates);
    for (size_t column = 0; column < gates->count * rows; column++) {
        const ulna_tensor *weights = gates->weights[column / rows];
        scales[column] = weights ? ulna_scale_at(&weights->quantization, column % rows) : 0;
    }
}

static ulna_status pack_matrix(cpu_preparation *job, const cpu_recurrent_tensors *tensors,
                               size_t matrix, const joined_gates *joined,
                               const cpu_chosen_panels *chosen, char *to) {
    const cpu_stacked_gates *gates = &tensors->matrices[matrix];
    const cpu_columns columns = columns_of(tensors, matrix);
    float *bias = tensors->quantizes_rows ? cpu_column_offsets(columns, to) : (float *)to;
    for (size_t gate = 0; gate < gates->count; gate++) {
        ULNA_TRY(ulna_cpu_widen(job, gates->biases[gate], bias + (gate * gate_rows(gates))));
    }
    if (tensors->quantizes_rows) {
        ulna_cpu_sum_columns(&joined->packing.problem.weights, (int32_t *)to);
        pack_scales(gates, cpu_column_scales(columns, to));
    }
    return ulna_cpu_write_panels(job, &joined->packing, chosen, to + cpu_columns_size(columns));
}

ulna_status ulna_cpu_pack_recurrent(cpu_preparation *job, const cpu_recurrent_tensors *tensors,
                                    const char *name) {
    joined_gates joined[CPU_MOST_MATRICES];
    cpu_chosen_panels chosen[CPU_MOST_MATRICES];
    size_t starts[CPU_MOST_MATRICES + 1] = {vector_start(tensors, CPU_MOST_VECTORS)};
    const size_t count = matrix_count(tensors);
    for (size_t i = 0; i < count; i++) {
        ULNA_TRY(join(job, tensors, i, &joined[i]));
        ULNA_TRY(ulna_cpu_choose_panels(job, &joined[i].packing, &chosen[i]));
        starts[i + 1] =
            ulna_size_add(starts[i] + cpu_columns_size(columns_of(tensors, i)), chosen[i].size);
        ulna_cpu_name_kernel(job, "%s%s_%s", name, tensors->quantizes_rows ? "_dynamic" : "",
                             chosen[i].panels.microkernel->name);
    }
    ULNA_TRY(ulna_cpu_reserve_packed(job, starts[count]));
    char *packed = job->packed;
    for (size_t i = 0; i < CPU_MOST_VECTORS; i++) {
        ULNA_TRY(
            ulna_cpu_widen(job, tensors->vectors[i], (float *)(packed + vector_start(tensors, i))));
    }
    for (size_t i = 0; i < count; i++) {
        ((header *)packed)->sizes[i] = starts[i + 1] - starts[i];
        ULNA_TRY(pack_matrix(job, tensors, i, &joined[i], &chosen[i], packed + starts[i]));
    }
    return ULNA_OK;
}

// ---- Reading

bool ulna_cpu_recurrent_fits(const cpu_model *model, const cpu_recurrent_tensors *tensors,
                             ulna_bytes packed) {
    size_t start = vector_start(tensors, CPU_MOST_VECTORS);
    bool fits = start <= packed.size;
    for (size_t i = 0; fits && i < matrix_count(tensors); i++) {
        const uint64_t size = ((const header *)packed.data)->sizes[i];
        const cpu_packing packing = packing_of(tensors, i);
        const ulna_bytes own = {(const char *)packed.data + start, (size_t)size};
        fits = size <= packed.size - start && size % ULNA_CACHE_LINE == 0 &&
               ulna_cpu_panels_fit(model, &packing, own, cpu_columns_size(columns_of(tensors, i)));
        start += own.size;
    }
    return fits && start == packed.size;
}

cpu_recurrent_weights ulna_cpu_open_recurrent(const cpu_plan *plan,
                                              const cpu_recurrent_tensors *tensors) {
    const char *packed = plan->packed;
    cpu_recurrent_weights weights = {0};
    for (size_t i = 0; i < CPU_MOST_VECTORS; i++) {
        weights.vectors[i] =
            tensors->vectors[i] ? (const float *)(packed + vector_start(tensors, i)) : NULL;
    }
    const char *start = packed + vector_start(tensors, CPU_MOST_VECTORS);
    for (size_t i = 0; i < matrix_count(tensors); i++) {
        const cpu_packing packing = packing_of(tensors, i);
        const cpu_columns columns = columns_of(tensors, i);
        cpu_recurrent_matrix *matrix = &weights.matrices[i];
        matrix->panels =
            ulna_cpu_open_panels(plan->model, &packing, start + cpu_columns_size(columns));
        matrix->columns = columns;
        matrix->packed_columns = start;
        start += ((const header *)packed)->sizes[i];
    }
    return weights;
}
