// Classes' chances from those of their pairs. With r[i][j] the chance that i wins against j, they
// are the p that sums to 1 and makes the sum of (r[j][i] p[i] - r[i][j] p[j])^2, or p'Qp, least.
// There, every element of Qp is p'Qp; each step moves one element of p to make its own so.
#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/rules.h"

#include <math.h>
#include <ulna/ops/normalizing.h>

enum { MOST_SWEEPS = 100 };
#define TOLERANCE 0.005 // shared among the classes

typedef struct problem {
    size_t classes;
    double *q;      // [classes, classes]
    double *p, *qp; // [classes]
    double pqp;
} problem;

static int64_t classes_of(const ulna_op_call *call) {
    return ((const ulna_pairwise_coupling_desc *)call->desc)->classes;
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_tensor *x = call->inputs[0];
    const int64_t classes = classes_of(call);
    if (classes < 2) {
        return ULNA_INVALID(call, "it needs two classes or more, not %lld", (long long)classes);
    }
    if (!ulna_type_is_float(x->type)) {
        return ULNA_CANNOT(call, "the input must be of floats, not %s", ulna_type_name(x->type));
    }
    const ulna_shape pairs = {2, {ULNA_UNKNOWN, classes * (classes - 1) / 2}};
    ULNA_TRY(ulna_need_shape(call, x, "the input", &pairs));
    call->outputs[0]->shape = (ulna_shape){2, {ulna_dim(x, 0), classes}};
    return ULNA_OK;
}

static size_t scratch_size(const ulna_op_call *call) {
    const size_t classes = (size_t)classes_of(call);
    return ulna_size_mul(ulna_size_mul(classes, classes + 2), sizeof(double));
}

static void set_up(const problem *at, const ulna_tensor *x, size_t first_pair) {
    const size_t n = at->classes;
    for (size_t i = 0; i < n; i++) {
        at->p[i] = 1 / (double)n;
        at->q[(i * n) + i] = 0;
    }
    for (size_t i = 0, pair = first_pair; i < n; i++) {
        for (size_t j = i + 1; j < n; j++) {
            const double wins = ulna_load_real(x, pair++);
            const double loses = 1 - wins;
            at->q[(i * n) + i] += loses * loses;
            at->q[(j * n) + j] += wins * wins;
            at->q[(i * n) + j] = at->q[(j * n) + i] = -wins * loses;
        }
    }
}

// Works out `qp` and `pqp` afresh.
static bool is_solved(problem *at) {
    const size_t n = at->classes;
    at->pqp = 0;
    for (size_t i = 0; i < n; i++) {
        double sum = 0;
        for (size_t j = 0; j < n; j++) {
            sum += at->q[(i * n) + j] * at->p[j];
        }
        at->qp[i] = sum;
        at->pqp += at->p[i] * sum;
    }
    bool is_near = true;
    for (size_t i = 0; is_near && i < n; i++) {
        is_near = !(fabs(at->qp[i] - at->pqp) >= TOLERANCE / (double)n);
    }
    return is_near;
}

static void move_class(problem *at, size_t i) {
    const double *row = at->q + (i * at->classes);
    const double move = (at->pqp - at->qp[i]) / row[i];
    const double shrink = 1 / (1 + move); // so that p sums to 1 again
    at->p[i] += move;
    at->pqp = (at->pqp + (2 * move * at->qp[i]) + (move * move * row[i])) * shrink * shrink;
    for (size_t j = 0; j < at->classes; j++) {
        at->qp[j] = (at->qp[j] + (move * row[j])) * shrink;
        at->p[j] *= shrink;
    }
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_tensor *x = call->inputs[0];
    const size_t n = (size_t)classes_of(call);
    double *scratch = call->scratch;
    problem at = {.classes = n, .q = scratch + (2 * n), .p = scratch, .qp = scratch + n};
    for (size_t row = 0; row < (size_t)ulna_dim(x, 0); row++) {
        set_up(&at, x, row * (size_t)ulna_dim(x, 1));
        for (int sweep = 0; sweep < MOST_SWEEPS && !is_solved(&at); sweep++) {
            for (size_t i = 0; i < n; i++) {
                move_class(&at, i);
            }
        }
        ulna_store_reals(call->outputs[0], row * n, n, at.p);
    }
    return ULNA_OK;
}

static uint64_t work(const ulna_op_call *call) {
    return ulna_work_mul(ulna_tensor_count(call->outputs[0]),
                         (uint64_t)classes_of(call) * MOST_SWEEPS);
}

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_pairwise_coupling_desc, classes, INT32)},
    {0},
};

const ulna_op_def ulna_op_pairwise_coupling_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES,
    .since_minor = 1,
    .desc_size = sizeof(ulna_pairwise_coupling_desc),
    .fields = fields,
    .min_inputs = 1,
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
    .work = work,
};
