// Dequantises weights of 4 or 8 bits for a GEMM, a span to each work-item. The host defines OUTPUT.
#include "spans.cl"

kernel void dequantize(const dequantize_parameters p, TENSOR(weights), OUTPUT_TENSOR(output)) {
    int outer = get_global_id(0);
    if (outer >= p.count) {
        return;
    }
    const int inner = peel(&outer, p.inner);
    const int column = min(p.by_column ? outer : inner, p.weights.columns - 1);
    const span some = load_span(&p.weights, AT(weights), column, p.by_column ? inner : outer);
#pragma unroll
    for (int i = 0; i < SPAN / 4; i++) {
        const float4 values = some.values[i] * some.scale;
        if (p.by_column) {
            STORE(OUTPUT, 4, AT(output), (int)get_global_id(0) * SPAN + 4 * i, values);
        } else {
            const int first = (outer * SPAN + 4 * i) * p.inner.value + inner;
            STORE(OUTPUT, 1, AT(output), first, values.x);
            STORE(OUTPUT, 1, AT(output), first + p.inner.value, values.y);
            STORE(OUTPUT, 1, AT(output), first + 2 * p.inner.value, values.z);
            STORE(OUTPUT, 1, AT(output), first + 3 * p.inner.value, values.w);
        }
    }
}
