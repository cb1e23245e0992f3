#include "ops/attention/heads.h"

#include "ops/rules.h"

ulna_status ulna_check_heads(const ulna_op_call *call, const ulna_tensor *tensor, const char *what,
                             int32_t heads) {
    ULNA_TRY(ulna_need_real(call, tensor, what));
    ULNA_TRY(ulna_need_rank(call, tensor, what, 3, 4));
    bool fits = heads >= 0;
    if (tensor->shape.rank == 3) {
        fits = heads > 0 && (ulna_dim(tensor, 2) < 0 || ulna_dim(tensor, 2) % heads == 0);
    } else if (heads > 0) {
        fits = ulna_dims_agree(ulna_dim(tensor, 1), heads);
    }
    if (!fits) {
        return ULNA_INVALID(call, "%s, of shape %s, cannot have %d heads", what,
                            ulna_shape_text(&tensor->shape).text, heads);
    }
    return ULNA_OK;
}

ulna_heads ulna_heads_of(const ulna_tensor *tensor, int32_t heads) {
    ulna_heads result = {.batch = ulna_dim(tensor, 0),
                         .heads = heads ? heads : ulna_dim(tensor, 1),
                         .length = ulna_dim(tensor, -2),
                         .depth = ulna_dim(tensor, -1),
                         .packed = tensor->shape.rank == 3};
    if (result.packed && result.depth > 0) {
        result.depth /= result.heads;
    }
    return result;
}

bool ulna_next_token(const ulna_heads *heads, ulna_token *token) {
    if (++token->position == heads->length) {
        token->position = 0;
        token->head++;
    }
    if (token->head == heads->heads) {
        token->head = 0;
        token->batch++;
    }
    return token->batch < heads->batch;
}
