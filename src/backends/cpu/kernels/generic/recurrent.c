// What recurrent layers do between their matrix products.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/bytes.h"
#include "backends/cpu/kernels/simd/functions.h"
#include "backends/cpu/kernels/table.h"

#include <ulna/ops/recurrent.h>

// All the memories move on as one array. Each then ends with the oldest of the next, in the place
// of its own response.
VEC_INLINE void forget_oldest(const cpu_svdf_row *job, size_t size) {
    memmove(job->after, (const char *)job->before + size,
            ((job->units * job->rank * job->memory) - 1) * size);
}

static void svdf(const cpu_svdf_row *given) {
    const cpu_svdf_row job = *given;
    const size_t length = job.rank * job.memory;
    const float *weights = job.time_weights;
    float *state = job.after;
    forget_oldest(&job, sizeof *state);
    for (size_t filter = 0; filter < job.units * job.rank; filter++) {
        state[((filter + 1) * job.memory) - 1] = ((const float *)job.responses)[filter];
    }
    for (size_t unit = 0; unit < job.units; unit++) {
        vf32 sums = {0};
        for (size_t i = unit * length, end = i + length; i < end; i += VEC_LANES) {
            sums = vf32_fma(vf32_load_first(state + i, end - i),
                            vf32_load_first(weights + i, end - i), sums);
        }
        job.y[unit] = vf32_sum(sums) + (job.bias ? ((const float *)job.bias)[unit] : 0);
    }
}

// Only the bias of a damaged file can make a sum wrap around.
static void svdf_q16(const cpu_svdf_row *given, float response_factor, float output_factor) {
    const cpu_svdf_row job = *given;
    const size_t filters = job.units * job.rank;
    const size_t length = job.rank * job.memory;
    const int16_t *weights = job.time_weights;
    int16_t *state = job.after;
    forget_oldest(&job, sizeof *state);
    for (size_t first = 0; first < filters; first += VEC_LANES) {
        const vf32 steps =
            vi32_to_float(vi32_load((const int32_t *)job.responses + first)) * response_factor;
        const vf32 lowest = vf32_splat(INT16_MIN);
        const vi32 stored = vf32_to_nearest(
            vf32_min(vf32_splat(INT16_MAX), vf32_if_less(lowest, steps, steps, lowest)));
        for (size_t i = 0; i < ulna_min_size(VEC_LANES, filters - first); i++) {
            state[((first + i + 1) * job.memory) - 1] = (int16_t)stored[i];
        }
    }
    for (size_t unit = 0; unit < job.units; unit++, state += length, weights += length) {
        uint64_t sum = ((const uint64_t *)job.bias)[unit];
        for (size_t i = 0; i < length; i++) {
            sum += (uint64_t)(state[i] * weights[i]);
        }
        job.y[unit] = (float)(int64_t)sum * output_factor;
    }
}

// The second tanh has a pass of its own, as one chain through both would be too long to overlap.
static void lstm_gates(const cpu_gate_sums *given, float cell_bound) {
    const cpu_gate_sums job = *given;
    const size_t units = job.hidden.columns;
    for (size_t row = 0; row < job.hidden.rows; row++) {
        float *cell = job.cell + (row * job.hidden.stride);
        for (size_t i = 0; i < units; i += VEC_LANES) {
            vf32 sums[ULNA_LSTM_OUTPUT];
            VEC_EACH(gate, ULNA_LSTM_OUTPUT) {
                sums[gate] =
                    vf32_load_first(job.sums + (row * job.stride) + (gate * units) + i, units - i);
            }
            const vf32 kept =
                vf32_sigmoid(sums[ULNA_LSTM_FORGET], false) * vf32_load_first(cell + i, units - i);
            const vf32 next = vf32_fma(vf32_sigmoid(sums[ULNA_LSTM_INPUT], false),
                                       vf32_tanh(sums[ULNA_LSTM_CANDIDATE]), kept);
            vf32_store_first(cell + i,
                             vf32_clamp(next, vf32_splat(-cell_bound), vf32_splat(cell_bound)),
                             units - i);
        }
    }
    for (size_t row = 0; row < job.hidden.rows; row++) {
        const float *output = job.sums + (row * job.stride) + (ULNA_LSTM_OUTPUT * units);
        const float *cell = job.cell + (row * job.hidden.stride);
        float *hidden = (float *)job.hidden.data + (row * job.hidden.stride);
        for (size_t i = 0; i < units; i += VEC_LANES) {
            const vf32 gate = vf32_sigmoid(vf32_load_first(output + i, units - i), false);
            vf32_store_first(hidden + i, gate * vf32_tanh(vf32_load_first(cell + i, units - i)),
                             units - i);
        }
    }
}

// Its reset gate comes after the product.
static void gru_gates(const cpu_gate_sums *given) {
    const cpu_gate_sums job = *given;
    const size_t units = job.hidden.columns;
    for (size_t row = 0; row < job.hidden.rows; row++) {
        float *hidden = (float *)job.hidden.data + (row * job.hidden.stride);
        for (size_t i = 0; i < units; i += VEC_LANES) {
            vf32 x[ULNA_GRU_GATES];
            vf32 h[ULNA_GRU_GATES];
            VEC_EACH(gate, ULNA_GRU_GATES) {
                const size_t at = (row * job.stride) + (gate * units) + i;
                x[gate] = vf32_load_first(job.sums + at, units - i);
                h[gate] = vf32_load_first(job.recurrent + at, units - i);
            }
            const vf32 update = vf32_sigmoid(x[ULNA_GRU_UPDATE] + h[ULNA_GRU_UPDATE], false);
            const vf32 reset = vf32_sigmoid(x[ULNA_GRU_RESET] + h[ULNA_GRU_RESET], false);
            const vf32 candidate =
                vf32_tanh(vf32_fma(reset, h[ULNA_GRU_CANDIDATE], x[ULNA_GRU_CANDIDATE]));
            const vf32 kept = update * vf32_load_first(hidden + i, units - i);
            vf32_store_first(hidden + i, vf32_fma(1.0F - update, candidate, kept), units - i);
        }
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->svdf = svdf;
    kernels->svdf_q16 = svdf_q16;
    kernels->lstm_gates = lstm_gates;
    kernels->gru_gates = gru_gates;
}
