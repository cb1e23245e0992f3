#include "ops/normalizing/statistics.h"

#include "base/sizes.h"
#include "ops/rules.h"
#include "ops/runs.h"
#include "semantics/norms.h"

#include <math.h>

enum { SET, SCALE, BIAS }; // the parts of a run; the last two are also the inputs' positions

typedef struct statistics {
    double mean, divisor;
} statistics;

ulna_status ulna_normalization_infer(const ulna_op_call *call, float epsilon) {
    ULNA_TRY(ulna_need_real(call, call->inputs[0], "the input"));
    ULNA_TRY(ulna_need_real(call, call->inputs[SCALE], "the scale"));
    ULNA_TRY(ulna_need_real(call, call->inputs[BIAS], "the bias"));
    if (!(epsilon >= 0)) {
        return ULNA_INVALID(call, "epsilon cannot be %g", (double)epsilon);
    }
    call->outputs[0]->shape = call->inputs[0]->shape;
    return ULNA_OK;
}

size_t ulna_normalization_scratch_size(const ulna_normalization *how) {
    return ulna_size_mul((size_t)ulna_shape_count(&how->sets), sizeof(statistics));
}

static statistics *set_at(const ulna_op_call *call, const ulna_runs *at, size_t i) {
    return (statistics *)call->scratch + at->parts[SET].first + (i * at->parts[SET].stride);
}

static void sum_values(const ulna_op_call *call, ulna_runs at) {
    while (ulna_next_run(&at)) {
        double values[ULNA_CHUNK];
        ulna_load_reals(call->inputs[0], at.first, at.length, values);
        for (size_t i = 0; i < at.length; i++) {
            set_at(call, &at, i)->mean += values[i];
        }
    }
}

static void sum_deviations(const ulna_op_call *call, ulna_runs at, bool squared) {
    while (ulna_next_run(&at)) {
        double values[ULNA_CHUNK];
        ulna_load_reals(call->inputs[0], at.first, at.length, values);
        for (size_t i = 0; i < at.length; i++) {
            statistics *set = set_at(call, &at, i);
            const double deviation = values[i] - set->mean;
            set->divisor += squared ? deviation * deviation : fabs(deviation);
        }
    }
}

static void store_results(const ulna_op_call *call, ulna_runs at) {
    while (ulna_next_run(&at)) {
        double values[ULNA_CHUNK];
        ulna_load_reals(call->inputs[0], at.first, at.length, values);
        for (size_t i = 0; i < at.length; i++) {
            const statistics *set = set_at(call, &at, i);
            values[i] = set->divisor == 0 ? 0 : (values[i] - set->mean) / set->divisor;
        }
        for (size_t part = SCALE; part <= BIAS; part++) {
            if (!call->inputs[part]) {
                continue;
            }
            double operands[ULNA_CHUNK];
            ulna_load_run_reals(&at, part, call->inputs[part], operands);
            for (size_t i = 0; i < at.length; i++) {
                values[i] = part == SCALE ? values[i] * operands[i] : values[i] + operands[i];
            }
        }
        ulna_store_reals(call->outputs[0], at.first, at.length, values);
    }
}

void ulna_normalization_run(const ulna_op_call *call, const ulna_normalization *how) {
    const ulna_shape *parts[] = {&how->sets, &how->scale, &how->bias};
    const ulna_runs runs = ulna_runs_over(&how->values, parts, 3);
    const size_t count = (size_t)ulna_shape_count(&how->sets);
    const double terms = (double)ulna_shape_count(&how->values) / (double)count;
    statistics *sets = call->scratch;
    for (size_t i = 0; i < count; i++) {
        sets[i] = (statistics){0, 0};
    }
    if (how->norm == ULNA_NORM_MEAN_VARIANCE) {
        sum_values(call, runs);
        for (size_t i = 0; i < count; i++) {
            sets[i].mean /= terms;
        }
    }
    sum_deviations(call, runs, how->norm != ULNA_NORM_L1);
    for (size_t i = 0; i < count; i++) {
        sets[i].divisor = ulna_norm_divisor(how->norm, how->epsilon, sets[i].divisor, terms);
    }
    store_results(call, runs);
}
