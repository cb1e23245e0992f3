// Drawing classes by their logits: a search of the running sums of their exponentials.
#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/random/key.h"
#include "semantics/random.h"

#include <math.h>

enum { KEY, LOGITS, COUNT };

static ulna_status infer(const ulna_op_call *call) {
    const ulna_tensor *logits = call->inputs[LOGITS];
    const ulna_tensor *count = call->inputs[COUNT];
    ULNA_TRY(ulna_need_random_key(call));
    ULNA_TRY(ulna_need_real(call, logits, "the logits"));
    ULNA_TRY(ulna_need_rank(call, logits, "the logits", 2, 2));
    ULNA_TRY(ulna_need_one_integer(call, count, "the number of draws"));
    const int64_t draws = count->data ? ulna_parameter_at(count, 0) : ULNA_UNKNOWN;
    if (count->data && draws < 0) {
        return ULNA_INVALID(call, "it cannot make %lld draws", (long long)draws);
    }
    if (ulna_dim(logits, 1) == 0) {
        return ULNA_INVALID(call, "there are no classes to draw from");
    }
    ulna_set_type(call->outputs[0], ULNA_INT64);
    call->outputs[0]->shape = (ulna_shape){2, {ulna_dim(logits, 0), draws}};
    return ULNA_OK;
}

static size_t scratch_size(const ulna_op_call *call) {
    return ulna_size_mul((size_t)ulna_dim(call->inputs[LOGITS], 1), sizeof(double));
}

static void sum_chances(double *logits, size_t classes) {
    double largest = -INFINITY;
    for (size_t i = 0; i < classes; i++) {
        largest = isfinite(logits[i]) && logits[i] > largest ? logits[i] : largest;
    }
    double sum = 0;
    for (size_t i = 0; i < classes; i++) {
        sum += isfinite(logits[i]) ? exp(logits[i] - largest) : 0;
        logits[i] = sum;
    }
}

static size_t first_above(const double *sums, size_t count, double value) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        const size_t middle = low + ((high - low) / 2);
        if (sums[middle] > value) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

static ulna_status run(const ulna_op_call *call) {
    static const ulna_random_desc uniform = {ULNA_DISTRIBUTION_UNIFORM, ULNA_FLOAT64};
    const ulna_tensor *y = call->outputs[0];
    const size_t classes = (size_t)ulna_dim(call->inputs[LOGITS], 1);
    const size_t draws = (size_t)ulna_dim(y, 1);
    const size_t count = ulna_tensor_count(y);
    double *sums = call->scratch;
    double numbers[ULNA_RANDOM_BATCH];
    for (size_t i = 0; i < count; i++) {
        if (i % draws == 0) {
            ulna_load_reals(call->inputs[LOGITS], i / draws * classes, classes, sums);
            sum_chances(sums, classes);
        }
        if (i % ULNA_RANDOM_BATCH == 0) {
            ulna_draw_random(&uniform, call->inputs[KEY]->data, i, ULNA_RANDOM_BATCH, numbers);
        }
        const double place = numbers[i % ULNA_RANDOM_BATCH] * sums[classes - 1];
        ((int64_t *)y->data)[i] = (int64_t)first_above(sums, classes, place);
    }
    return ULNA_OK;
}

const ulna_op_def ulna_op_multinomial_def = {
    .since_minor = 1,
    .min_inputs = 3,
    .parameter_inputs = ULNA_BIT(COUNT),
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
};
