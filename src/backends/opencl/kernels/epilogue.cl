// The end of a kernel: its results go through the element-wise layers that were fused with it, and
// are stored. The host defines EPILOGUE, their code, and LANES, how many results go at once.
//
// A kernel ends its parameters with EPILOGUE_PARAMETERS, makes an `epilogue` with TAKE_EPILOGUE
// and calls store_results(). Results that are quantised are given in units of their scale.
#include "prelude.cl"

typedef VECTOR(float, LANES) reals;

static inline float sum_lanes(reals values) {
#if LANES == 1
    return values;
#elif LANES == 4
    return (values.x + values.y) + (values.z + values.w);
#else
    const float4 halves = values.lo + values.hi;
    return (halves.x + halves.y) + (halves.z + halves.w);
#endif
}

// Unlike clamp(), this passes NaN on.
static inline reals limit(reals x, reals low, reals high) {
    const reals raised = x < low ? low : x;
    return raised > high ? high : raised;
}

// Nothing overflows on the way, so the smallest results stay above 0 and keep a finite logarithm.
static inline reals sigmoid(reals x) {
    const reals fraction = EXP(-fabs(x));
    return (x < 0.0f ? fraction : (reals)1.0f) / (1.0f + fraction);
}

// For uses that can do without denormals.
#if NVIDIA
#define DEFINE_QUICK(name, on_nvidia, elsewhere)                                                   \
    static inline reals name(reals x) {                                                            \
        _Pragma("unroll") for (int lane = 0; lane < LANES; lane++) {                               \
            ((float *)&x)[lane] = on_nvidia(((float *)&x)[lane]);                                  \
        }                                                                                          \
        return x;                                                                                  \
    }
#else
#define DEFINE_QUICK(name, on_nvidia, elsewhere)                                                   \
    static inline reals name(reals x) {                                                            \
        return elsewhere;                                                                          \
    }
#endif
DEFINE_QUICK(quick_exp2, nvidia_exp2, FAST_MATH ? native_exp2(x) : exp2(x))
DEFINE_QUICK(quick_reciprocal, nvidia_reciprocal, 1.0f / x)

#define HORNER(sum, x, coefficient) mad(sum, x, (reals)(coefficient))

// The normal distribution's tail beyond t is exp(-t^2 / 2) times a smooth function of u, here a
// minimax fit with a relative error of 7e-8. It has no branches, unlike the drivers' erfc().
static inline reals gelu(reals x) {
    const reals t = fmin(fabs(x), 15.0f);
    const reals u = quick_reciprocal(HORNER((reals)0.25f, t, 1.0f));
    reals fit = HORNER(HORNER((reals)0.025174885f, u, -0.150110863f), u, 0.290470029f);
    fit = HORNER(HORNER(HORNER(fit, u, -0.199214315f), u, 0.197134769f), u, 0.034941451f);
    fit = HORNER(HORNER(HORNER(fit, u, 0.103217908f), u, 0.098593271f), u, 0.099792832f);
    const reals tail = fit * u * quick_exp2(t * t * (-0.5f * M_LOG2E_F));
    return x * (x < 0.0f ? tail : 1.0f - tail);
}

// For results that are halves. This fit is to the tail's logarithm, and errs by a fifth of a half's
// rounding.
static inline reals gelu_for_half(reals x) {
    const reals t = fabs(x);
    const reals fit = HORNER(HORNER((reals)-3.2022365e-4f, t, 5.8245075e-3f), t, -4.8228073e-2f);
    const reals tail =
        quick_exp2(HORNER(HORNER(HORNER(fit, t, -0.46413277f), t, -1.149171f), t, -1.0001209f));
    return x * (x < 0.0f ? tail : 1.0f - tail);
}

static inline reals sigmoid_for_half(reals x) {
    return quick_reciprocal(1.0f + quick_exp2(x * -M_LOG2E_F));
}

static inline reals softplus(reals x) {
    return fmax(x, 0.0f) + log1p(exp(-fabs(x)));
}

// Some drivers' tanh overflows for large numbers.
static inline reals safe_tanh(reals x) {
    return tanh(limit(x, (reals)-10.0f, (reals)10.0f));
}

static inline reals to_half(reals x) {
    // Adding a number 2^13 times as large leaves no room for the bits that a half lacks.
    const reals size = clamp(fabs(x), 0x1p-14f, 0x1p16f);
    const reals large =
        JOIN(as_, VECTOR(float, LANES))(JOIN(as_, VECTOR(uint, LANES))(size) & 0x7F800000u) *
        0x1p13f;
    const reals rounded = (fabs(x) + large) - large;
    return copysign(rounded > 65504.0f ? (reals)INFINITY : rounded, x);
}

static inline reals to_finite_half(reals x) {
    return to_half(isinf(x) ? x : limit(x, (reals)-65504.0f, (reals)65504.0f));
}

static inline reals look_up(global const char *table, reals stored) {
    const VECTOR(int, LANES) at = CONVERT(int, LANES)(stored) & 255;
#define ENTRY(lane) RAW(float, 1, table, at.lane)
#if LANES == 1
    return RAW(float, 1, table, at);
#elif LANES == 4
    return (reals)(ENTRY(s0), ENTRY(s1), ENTRY(s2), ENTRY(s3));
#else
    return (reals)(ENTRY(s0), ENTRY(s1), ENTRY(s2), ENTRY(s3), ENTRY(s4), ENTRY(s5), ENTRY(s6),
                   ENTRY(s7));
#endif
}

typedef struct epilogue_words {
    uint at[EPILOGUE_WORDS];
} epilogue_words;

#define OPERAND_MEMBER(name) global const char *name;
#define OPERAND_PARAMETER(name) TENSOR(name),
#define OPERAND_VALUE(name) AT(name),

typedef struct epilogue {
    global char *output;
    EACH_OPERAND(OPERAND_MEMBER)
    epilogue_words words;
} epilogue;

#define EPILOGUE_PARAMETERS                                                                        \
    OUTPUT_TENSOR(output), EACH_OPERAND(OPERAND_PARAMETER) const epilogue_words words AND_CONSTANTS
#define TAKE_EPILOGUE                                                                              \
    { AT(output), EACH_OPERAND(OPERAND_VALUE) words }

#define OPERAND(number) last->operand##number
#define WORD(position) ((int)last->words.at[position])
#define NUMBER(position) as_float(last->words.at[position])
#define DIVISOR(position) ((fast_divisor){WORD(position), WORD(position + 1), WORD(position + 2)})

// What to store for the results from element `index` on, which is a multiple of LANES.
static inline reals apply_epilogue(const epilogue *last, reals v, int index) {
    const reals zero = 0.0f, one = 1.0f;
    EPILOGUE return v;
}

static inline void store_results(const epilogue *last, reals results, int index) {
    STORE(OUTPUT, LANES, last->output, index, apply_epilogue(last, results, index));
}
