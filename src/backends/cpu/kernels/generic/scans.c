// Running sums and products. Float32's are kept in float64, as those of `ref` are.
// Targets: portable avx2 neon
#include "backends/cpu/kernels/simd/loops.h"
#include "backends/cpu/kernels/table.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SCAN_LINES(type, total_type, operator, identity)                                           \
    for (size_t line = 0; line < scan.loop.count; line++) {                                        \
        const type *x = (const type *)scan.x + (line * scan.loop.x_step);                          \
        type *y = (type *)scan.y + (line * scan.loop.y_step);                                      \
        const ptrdiff_t end = (ptrdiff_t)scan.length * scan.step;                                  \
        if (scan.width == 1) {                                                                     \
            total_type total = identity;                                                           \
            for (ptrdiff_t at = 0; at != end; at += scan.step) {                                   \
                total = total operator x[at];                                                      \
                y[at] = (type)total;                                                               \
            }                                                                                      \
            continue;                                                                              \
        }                                                                                          \
        total_type *totals = scan.totals;                                                          \
        for (size_t i = 0, whole = vec_whole_batches(scan.width); i < whole; i++) {                \
            totals[i] = identity;                                                                  \
        }                                                                                          \
        for (ptrdiff_t at = 0; at != end; at += scan.step) {                                       \
            VEC_INDEPENDENT                                                                        \
            for (size_t i = 0; i < scan.width; i++) {                                              \
                totals[i] = totals[i] operator(x + at)[i];                                         \
                (y + at)[i] = (type)totals[i];                                                     \
            }                                                                                      \
        }                                                                                          \
    }

#define SCAN(name, type, total_type)                                                               \
    static void name(const cpu_scan *given) {                                                      \
        const cpu_scan scan = *given;                                                              \
        if (scan.multiplies) {                                                                     \
            SCAN_LINES(type, total_type, *, 1)                                                     \
        } else {                                                                                   \
            SCAN_LINES(type, total_type, +, 0)                                                     \
        }                                                                                          \
    }
// NOLINTEND(bugprone-macro-parentheses)

SCAN(scan_float32, float, double)
SCAN(scan_float64, double, double)
SCAN(scan_int32, uint32_t, uint32_t)
SCAN(scan_int64, uint64_t, uint64_t)

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->of_type[ULNA_FLOAT32].scan = scan_float32;
    kernels->of_type[ULNA_FLOAT64].scan = scan_float64;
    kernels->of_type[ULNA_INT32].scan = scan_int32;
    kernels->of_type[ULNA_INT64].scan = scan_int64;
}
