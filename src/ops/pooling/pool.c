// Maximum, average, root-mean-square and Lp pooling.
#include "ops/elements.h"
#include "ops/pooling/windows.h"
#include "semantics/quantized.h"

static const char *kind(const void *desc) {
    static const char *const kinds[] = {
        [ULNA_POOL_MAX] = "max_pool",
        [ULNA_POOL_AVERAGE] = "average_pool",
        [ULNA_POOL_RMS] = "rms_pool",
        [ULNA_POOL_LP] = "lp_pool",
    };
    return kinds[((const ulna_pool_desc *)desc)->function];
}

static void pool_maximum(const ulna_op_call *call, const ulna_pool_window *window) {
    double maxima[ULNA_CHUNK];
    int64_t pixels[ULNA_CHUNK];
    ulna_pool_maxima(call->inputs[0], window, maxima, pixels);
    ulna_store_reals(call->outputs[0], window->output, window->channels, maxima);
}

static void pool_quantized_average(const ulna_op_call *call, const ulna_pool_window *window) {
    const ulna_tensor *x = call->inputs[0];
    const ulna_tensor *y = call->outputs[0];
    int64_t sums[ULNA_CHUNK] = {0};
    for (size_t t = 0; t < window->tap_count; t++) {
        int64_t steps[ULNA_CHUNK];
        ulna_load_steps(x, window->input + (window->taps[t].pixel * window->pixel_size),
                        window->channels, steps);
        for (size_t c = 0; c < window->channels; c++) {
            sums[c] += steps[c];
        }
    }
    const float factor = ulna_sum_factor(ulna_only_scale(x), ulna_only_scale(y), window->divisor);
    for (size_t c = 0; c < window->channels; c++) {
        ulna_store_steps(y, window->output + c, (float)sums[c] * factor);
    }
}

static void pool_powers(const ulna_op_call *call, const ulna_pool_window *window) {
    const ulna_pool_desc *desc = call->desc;
    const bool is_average = desc->function == ULNA_POOL_AVERAGE;
    const double p = desc->function == ULNA_POOL_LP ? desc->p : 2;
    const double divisor = desc->function == ULNA_POOL_LP ? 1 : (double)window->divisor;
    double sums[ULNA_CHUNK] = {0};
    for (size_t t = 0; t < window->tap_count; t++) {
        double values[ULNA_CHUNK];
        ulna_load_reals(call->inputs[0],
                        window->input + (window->taps[t].pixel * window->pixel_size),
                        window->channels, values);
        for (size_t c = 0; c < window->channels; c++) {
            sums[c] += is_average ? values[c] : pow(fabs(values[c]), p);
        }
    }
    for (size_t c = 0; c < window->channels; c++) {
        sums[c] = is_average ? sums[c] / divisor : pow(sums[c] / divisor, 1 / p);
    }
    ulna_store_reals(call->outputs[0], window->output, window->channels, sums);
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_pool_desc *desc = call->desc;
    if (desc->function == ULNA_POOL_MAX) {
        ulna_pool_each_window(call, pool_maximum);
    } else if (desc->function == ULNA_POOL_AVERAGE && ulna_has_one_scale(call->inputs[0]) &&
               ulna_has_one_scale(call->outputs[0])) {
        ulna_pool_each_window(call, pool_quantized_average);
    } else {
        ulna_pool_each_window(call, pool_powers);
    }
    return ULNA_OK;
}

const ulna_op_def ulna_op_pool_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES | ULNA_FUSES_QDQ | ULNA_KEEPS_BATCH,
    .desc_size = sizeof(ulna_pool_desc),
    .fields = ulna_pool_fields,
    .min_inputs = 1,
    .layout_inputs = ULNA_BIT(0),
    .infer = ulna_pool_infer,
    .run = run,
    .scratch_size = ulna_pool_scratch_size,
    .work = ulna_pool_work,
    .kind = kind,
};
