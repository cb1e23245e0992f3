// One token of linear attention, on a strip of a head's state. The strip is dense in scratch, as
// `depth` rows of VECTORS vectors, and is read twice: for what the key recalls, and to change it
// while the first query reads it. Each pass keeps VECTORS sums in registers.
// Targets: portable avx2 avx512 neon
#include "semantics/linear_attention.h"
#include "backends/cpu/kernels/simd/vector.h"
#include "backends/cpu/kernels/table.h"

enum { VECTORS = CPU_STRIP_VECTORS };

VEC_INLINE size_t lanes_of(size_t v, size_t columns) {
    return v * VEC_LANES < columns ? columns - (v * VEC_LANES) : 0;
}

// `decay` may be NULL.
VEC_INLINE void read_strip(const vf32 *strip, const float *row, const float *decay, size_t depth,
                           vf32 sums[VECTORS]) {
    VEC_ROLLED
    for (size_t k = 0; k < depth; k++, strip += VECTORS) {
        const vf32 factor = vf32_splat(decay ? row[k] * decay[k] : row[k]);
        VEC_EACH(v, VECTORS) {
            sums[v] = vf32_fma(factor, strip[v], sums[v]);
        }
    }
}

VEC_INLINE void store_sums(float *to, const vf32 sums[VECTORS], size_t columns) {
    VEC_EACH(v, VECTORS) {
        if (lanes_of(v, columns)) {
            vf32_store_first(to + (v * VEC_LANES), sums[v], lanes_of(v, columns));
        }
    }
}

static void take_token(const ulna_linear_head *given, void *scratch, size_t first, size_t columns) {
    const ulna_linear_head head = *given;
    vf32 updates[VECTORS] = {{0}};
    if (head.beta) {
        read_strip(scratch, head.key, head.decay, head.depth, updates);
    }
    VEC_EACH(v, VECTORS) {
        if (lanes_of(v, columns)) {
            const vf32 value =
                vf32_load_first(head.value + first + (v * VEC_LANES), lanes_of(v, columns));
            updates[v] = head.beta ? (value - updates[v]) * *head.beta : value;
        }
    }
    const float *query = head.group ? head.queries : head.key;
    vf32 sums[VECTORS] = {{0}};
    vf32 *strip = scratch;
    VEC_ROLLED
    for (size_t k = 0; k < head.depth; k++, strip += VECTORS) {
        const vf32 decay = vf32_splat(head.decay ? head.decay[k] : 1);
        VEC_EACH(v, VECTORS) {
            const vf32 next = vf32_fma(vf32_splat(head.key[k]), updates[v], strip[v] * decay);
            sums[v] = vf32_fma(vf32_splat(query[k]), next, sums[v]);
            strip[v] = next;
        }
    }
    if (head.group) {
        store_sums(head.output + first, sums, columns);
    }
    for (size_t i = 1; i < head.group; i++) {
        vf32 others[VECTORS] = {{0}};
        read_strip(scratch, head.depth ? head.queries + (i * head.depth) : NULL, NULL, head.depth,
                   others);
        store_sums(head.output + (i * head.width) + first, others, columns);
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->attend_linearly = take_token;
}
