// The place of the largest or smallest 8-bit value along the last axis.
#include "backends/cpu/ops/maps.h"
#include "backends/cpu/registry.h"

#include <ulna/ops/reducing.h>

enum { MAX_SEARCH = 1 << 16, CHUNK = 256 };

static ulna_status plan(cpu_plan *plan) {
    const ulna_tensor *x = plan->layer->inputs[0];
    const size_t count = ulna_tensor_count(x);
    const size_t lines = count / ulna_row_length(x);
    plan->phases[0] = (cpu_phase){lines, (lines * 20) + (count / 4)};
    return ULNA_OK;
}

static size_t find_largest(const cpu_model *model, const uint8_t *line, size_t length, uint8_t flip,
                           bool last) {
    size_t best = 0;
    for (size_t start = 0; start < length; start += MAX_SEARCH) {
        const cpu_block part = {(uint8_t *)line + start, 1,
                                ulna_min_size(MAX_SEARCH, length - start)};
        uint32_t place = 0;
        model->kernels.find_largest(&part, flip, last, &place);
        const size_t found = start + place;
        if (start == 0 || (line[found] ^ flip) + last > (line[best] ^ flip)) {
            best = found;
        }
    }
    return best;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    const ulna_tensor *x = layer->inputs[0];
    if (!cpu_is_8_bits(x) ||
        (ulna_is_quantized(x) && !(cpu_has_one_scale(x) && cpu_scale(x) > 0))) {
        return ULNA_UNSUPPORTED;
    }
    if (x->shape.rank < 1 ||
        !cpu_is_last_axis(x, ((const ulna_arg_reduce_desc *)layer->desc)->axis)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "the 8-bit kernel only works along the last axis");
    }
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const ulna_arg_reduce_desc *desc = tasks->layer->desc;
    const ulna_tensor *x = tasks->layer->inputs[0];
    const ulna_tensor *y = tasks->layer->outputs[0];
    const size_t length = ulna_row_length(x);
    const uint8_t flip = cpu_flip(x) ^ (desc->function == ULNA_REDUCE_MIN ? UINT8_MAX : 0);
    for (size_t first = tasks->first; first < tasks->end; first += CHUNK) {
        const cpu_block lines = {(uint8_t *)x->data + (first * length),
                                 ulna_min_size(CHUNK, tasks->end - first), length, length};
        uint32_t places[CHUNK];
        if (length <= MAX_SEARCH) {
            tasks->model->kernels.find_largest(&lines, flip, desc->last, places);
        }
        for (size_t i = 0; i < lines.rows; i++) {
            const size_t index =
                length <= MAX_SEARCH
                    ? places[i]
                    : find_largest(tasks->model, (const uint8_t *)lines.data + (i * length), length,
                                   flip, desc->last);
            cpu_store_integer(y, first + i, (int64_t)index);
        }
    }
}

const cpu_implementation ulna_cpu_arg_reduce_q8 = {
    .name = "arg_reduce_q8",
    .ops = {ULNA_OP_ARG_REDUCE},
    .supports = supports,
    .plan = plan,
    .run = run,
};
