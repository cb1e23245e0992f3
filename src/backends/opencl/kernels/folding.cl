// How pooling and reductions turn many values into one. The host defines FOLD.
#include "epilogue.cl"
#include "folding.h"

#if FOLD == FOLD_INTEGERS
#define TOTAL long
#else
#define TOTAL float
#endif
typedef VECTOR(TOTAL, LANES) totals;

static inline totals term(folding how, reals stored) {
    const reals value = stored - how.zero_point;
    return CONVERT(TOTAL, LANES)(FOLD == FOLD_POWERS ? powr(fabs(value), (reals)how.power) : value);
}

static inline totals fold(totals a, totals b) {
#if FOLD == FOLD_PRODUCT
    return a * b;
#elif FOLD == FOLD_MIN
    return a < b || a != a ? a : b;
#elif FOLD == FOLD_MAX
    return a > b || a != a ? a : b;
#elif FOLD == FOLD_MAX_NUMBER
    return fmax(a, b);
#else
    return a + b;
#endif
}

static inline reals conclude(folding how, totals total, float factor) {
    const reals scaled = CONVERT(float, LANES)(total) * factor;
    return FOLD == FOLD_POWERS ? powr(scaled, (reals)(1 / how.power)) : scaled;
}
