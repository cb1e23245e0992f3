#include "backends/cpu/gemm/dynamic_input.h"

#include "semantics/dynamic.h"

enum {
    PIECE_LENGTH = 4096, // a third of the level-1 cache
    MOST_PIECES = 32,    // since each reads the ranges of all
};

typedef float value_range[2];

static size_t count_parts(const ulna_layer *layer, const cpu_geometry *geometry) {
    switch (ulna_dynamic_scope_of(layer)) {
    case ULNA_EACH_ROW:
        return cpu_output_pixels(geometry);
    case ULNA_EACH_IMAGE:
        return (size_t)layer->inputs[0]->shape.dims[0];
    default:
        return 1;
    }
}

cpu_dynamic_input ulna_cpu_plan_dynamic_input(cpu_plan *plan, const cpu_geometry *geometry,
                                              ulna_type type) {
    const size_t count = ulna_tensor_count(plan->layer->inputs[0]);
    cpu_dynamic_input input = {.type = type, .parts = count_parts(plan->layer, geometry)};
    input.part_length = count / input.parts;
    input.pieces = ulna_min_size(ulna_max_size(input.part_length / PIECE_LENGTH, 1), MOST_PIECES);
    input.piece_length =
        ulna_round_up(ulna_divide_up(input.part_length, input.pieces), ULNA_CACHE_LINE);
    const size_t tasks = input.parts * input.pieces;
    const size_t measured = input.pieces > 1 ? tasks : 0;
    input.ranges_start = ulna_size_mul(input.parts, sizeof(cpu_row_encoding));
    input.values_start = ulna_round_up(
        ulna_size_add(input.ranges_start, measured * sizeof(value_range)), ULNA_CACHE_LINE);
    plan->phases[CPU_MEASURE_PHASE] = (cpu_phase){measured, count / 8};
    plan->phases[CPU_ROUND_PHASE] = (cpu_phase){tasks, count / 2};
    plan->shared_scratch = ulna_size_add(input.values_start + CPU_ROW_SLACK,
                                         ulna_size_mul(count, ulna_type_bits(type) / 8));
    return input;
}

static void round_to_floats(const cpu_kernels *kernels, const float *x, cpu_row_encoding encoding,
                            float *y, size_t count) {
    const cpu_rounding rounding = cpu_dynamic_rounding(encoding);
    uint8_t bytes[PIECE_LENGTH];
    for (size_t done = 0; done < count; done += sizeof bytes) {
        const size_t length = ulna_min_size(sizeof bytes, count - done);
        kernels->quantize(x + done, encoding.scale, rounding, bytes, length);
        kernels->dequantize(bytes, encoding.scale, rounding, y + done, length);
    }
}

static cpu_row_encoding encoding_over(value_range *ranges, size_t count) {
    float low = 0;
    float high = 0;
    for (size_t i = 0; i < count; i++) {
        low = ranges[i][0] < low ? ranges[i][0] : low;
        high = ranges[i][1] > high ? ranges[i][1] : high;
    }
    const ulna_quantization quantization = ulna_dynamic_quantization(low, high);
    return (cpu_row_encoding){quantization.scale, quantization.zero_point};
}

static void run_piece(const cpu_tasks *tasks, const cpu_dynamic_input *input, size_t part,
                      size_t piece) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const size_t offset = ulna_min_size(piece * input->piece_length, input->part_length);
    const size_t count = ulna_min_size(input->piece_length, input->part_length - offset);
    const size_t first = (part * input->part_length) + offset;
    const float *x = (const float *)tasks->layer->inputs[0]->data + first;
    value_range own;
    value_range *ranges = &own;
    if (input->pieces > 1) {
        ranges = (value_range *)((char *)tasks->shared_scratch + input->ranges_start) +
                 (part * input->pieces);
    }
    if (tasks->phase == CPU_MEASURE_PHASE || input->pieces == 1) {
        kernels->find_range(x, count, ranges[piece]);
    }
    if (tasks->phase == CPU_MEASURE_PHASE) {
        return;
    }
    const cpu_row_encoding encoding = encoding_over(ranges, input->pieces);
    if (piece == 0) {
        cpu_dynamic_encodings(tasks)[part] = encoding;
    }
    void *values = cpu_dynamic_values(tasks, input);
    if (input->type == ULNA_FLOAT32) {
        round_to_floats(kernels, x, encoding, (float *)values + first, count);
    } else {
        kernels->quantize(x, encoding.scale, cpu_dynamic_rounding(encoding),
                          (uint8_t *)values + first, count);
    }
}

void ulna_cpu_run_dynamic_input(const cpu_tasks *tasks, const cpu_dynamic_input *input) {
    if (input->pieces == 1 && input->type == ULNA_UINT8) {
        const size_t length = input->part_length;
        const cpu_block rows = {(uint8_t *)cpu_dynamic_values(tasks, input) +
                                    (tasks->first * length),
                                tasks->end - tasks->first, length, length};
        tasks->model->kernels.quantize_rows((const float *)tasks->layer->inputs[0]->data +
                                                (tasks->first * length),
                                            &rows, cpu_dynamic_encodings(tasks) + tasks->first);
        return;
    }
    for (size_t task = tasks->first; task < tasks->end; task++) {
        run_piece(tasks, input, task / input->pieces, task % input->pieces);
    }
}
