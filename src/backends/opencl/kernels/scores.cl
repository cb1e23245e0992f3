// Where attention finds its operands, which keys a query sees, and their scores. The host defines
// the type MASK.
#include "attention.h"
#include "epilogue.cl"

static inline int start_of(head_strides strides, int batch, int head, int token) {
    return (uint)batch * strides.batch + (uint)head * strides.head + (uint)token * strides.token;
}

static inline int count_visible(const attention_parameters *p, global const char *offsets,
                                int batch, int query) {
    const long offset =
        p->offset_size ? load_integer(offsets, p->offset_size, batch * p->offset_stride) : 0;
    return p->is_causal ? (int)clamp(add_sat(offset, query + 1L), 0L, (long)p->key_count)
                        : p->key_count;
}

// As safe_tanh(), for one number.
static inline float squash(float x) {
    return fabs(x) > 10 ? sign(x) : tanh(x);
}

static inline float score_of(const attention_parameters *p, float product, global const char *mask,
                             int mask_index) {
    const float scaled = product * p->scale;
    const float capped = p->softcap == 0 ? scaled : p->softcap * squash(scaled / p->softcap);
    const float entry = LOAD_IF(p->has_mask, MASK, 1, mask, mask_index);
    return !p->is_mask_bool ? capped + entry : (entry != 0 ? capped : p->hidden_score);
}
