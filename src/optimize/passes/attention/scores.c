#include "optimize/passes/attention/scores.h"

#include "optimize/passes/reshapes.h"
#include "semantics/axes.h"

#include <math.h>

const ulna_layer *ulna_match_plain_matmul(const ulna_layer *layer) {
    const bool is_plain = layer && layer->op == ULNA_OP_MATMUL && !layer->inputs[2] &&
                          ulna_is_float32_layer(layer) && layer->inputs[0]->shape.rank >= 2 &&
                          layer->inputs[1]->shape.rank >= 2;
    return is_plain ? layer : NULL;
}

const ulna_tensor *ulna_match_unscaled(const ulna_tensor *tensor, float *scale) {
    const ulna_product product = ulna_match_product(tensor, false);
    if (product.count != 1) {
        return tensor;
    }
    *scale *= product.coefficient;
    return product.factors[0];
}

// Each of the following takes what has been read between the softmax and `tensor`, and leaves that
// as it was unless it matches all the way to the product.
static bool match_from(const ulna_tensor *tensor, ulna_scores *found);

static bool match_under(const ulna_tensor *tensor, ulna_masking mask, ulna_scores *found) {
    ulna_scores longer = *found;
    mask.scale = found->scale;
    longer.masks[longer.mask_count++] = mask;
    const bool matches = mask.operand->shape.rank >= 0 && match_from(tensor, &longer);
    *found = matches ? longer : *found;
    return matches;
}

static bool match_sum(const ulna_tensor *tensor, ulna_scores *found) {
    const ulna_layer *sum = ulna_match_binary(tensor, ULNA_ADD);
    return sum && (match_under(sum->inputs[0], (ulna_masking){sum->inputs[1]}, found) ||
                   match_under(sum->inputs[1], (ulna_masking){sum->inputs[0]}, found));
}

static bool match_choice(const ulna_tensor *tensor, ulna_scores *found) {
    const ulna_layer *select = ulna_match(tensor, ULNA_OP_SELECT);
    for (size_t side = 1; select && side <= 2; side++) {
        ulna_masking mask = {select->inputs[0], .selects = true, .hides_where_true = side == 2};
        if (ulna_match_scalar(select->inputs[3 - side], select->inputs[side], &mask.fill)) {
            return match_under(select->inputs[side], mask, found);
        }
    }
    return false;
}

// The input of a reshape whose result is of a known shape, with matrices like those of `like`.
static const ulna_tensor *match_regrouped(const ulna_tensor *tensor, const ulna_shape *like) {
    const ulna_shape *shape = &tensor->shape;
    const bool is = tensor->reader_count == 1 && ulna_only_reshapes(tensor->producer) &&
                    ulna_shape_is_known(shape) && shape->rank >= 2 && like->rank >= 2 &&
                    ulna_dim_from_end(shape, 1) == ulna_dim_from_end(like, 1) &&
                    ulna_dim_from_end(shape, 2) == ulna_dim_from_end(like, 2);
    return is ? tensor->producer->inputs[0] : NULL;
}

const ulna_tensor *ulna_match_regrouped(const ulna_tensor *tensor) {
    const ulna_tensor *x =
        ulna_only_reshapes(tensor->producer) ? tensor->producer->inputs[0] : NULL;
    return x && ulna_shape_is_known(&x->shape) && ulna_tensor_count(x)
               ? match_regrouped(tensor, &x->shape)
               : NULL;
}

bool ulna_has_matrix_for_each(const ulna_tensor *x, const ulna_tensor *like) {
    bool has = ulna_shape_is_known(&x->shape) && ulna_tensor_count(x);
    for (int32_t back = 3; back <= ULNA_MAX_RANK; back++) {
        has = has && ulna_dim_from_end(&x->shape, back) == ulna_dim_from_end(&like->shape, back);
    }
    return has;
}

// Converters from PyTorch merge the batch and the heads for a product, and part them again.
static bool match_regrouped_product(const ulna_tensor *tensor, ulna_scores *found) {
    const ulna_tensor *flat = ulna_match_regrouped(tensor);
    const ulna_layer *product = ulna_match_plain_matmul(ulna_match(flat, ULNA_OP_MATMUL));
    if (!product || !ulna_has_matrix_for_each(product->inputs[0], flat) ||
        !ulna_has_matrix_for_each(product->inputs[1], flat)) {
        return false;
    }
    found->product = product;
    found->regrouped = &tensor->shape;
    return true;
}

// Swin takes its windows out of the batch to mask them, as BART does its heads.
static bool match_grouped_sum(const ulna_tensor *tensor, ulna_scores *found) {
    const ulna_layer *sum = ulna_match_binary(match_regrouped(tensor, &tensor->shape), ULNA_ADD);
    for (size_t side = 0; sum && side < 2; side++) {
        const ulna_shape *grouped = &sum->outputs[0]->shape;
        const ulna_tensor *scores = match_regrouped(sum->inputs[side], &tensor->shape);
        const ulna_masking mask = {sum->inputs[1 - side], .grouped = grouped,
                                   .plain = &tensor->shape};
        if (scores && ulna_shape_equal(&scores->shape, &tensor->shape) &&
            ulna_shape_equal(&sum->inputs[side]->shape, grouped) &&
            ulna_shape_is_known(&mask.operand->shape) && match_under(scores, mask, found)) {
            return true;
        }
    }
    return false;
}

static bool match_softcap(const ulna_tensor *tensor, ulna_scores *found) {
    const ulna_tensor *inner = ulna_match_unary(tensor, ULNA_TANH);
    ulna_scores longer = *found;
    longer.softcap = found->scale;
    const bool matches = inner && isnormal(longer.softcap) && match_from(inner, &longer);
    *found = matches ? longer : *found;
    return matches;
}

// Such as by the root of a depth that is unknown, or by a temperature for each head.
static bool match_weighing(const ulna_tensor *tensor, ulna_scores *found) {
    ulna_scores longer = *found;
    const ulna_layer *quotient = ulna_match_binary(tensor, ULNA_DIV);
    longer.weighing = quotient ? quotient : ulna_match_binary(tensor, ULNA_MUL);
    for (longer.factor = quotient != NULL; longer.weighing && longer.factor < 2; longer.factor++) {
        const ulna_shape *shape = &longer.weighing->inputs[longer.factor]->shape;
        if ((shape->rank == 0 || (shape->rank > 0 && ulna_dim_from_end(shape, 1) == 1)) &&
            match_from(longer.weighing->inputs[1 - longer.factor], &longer)) {
            *found = longer;
            return true;
        }
    }
    return false;
}

static bool match_from(const ulna_tensor *tensor, ulna_scores *found) {
    ulna_scores longer = *found;
    tensor = ulna_match_unscaled(tensor, &longer.scale);
    longer.product = ulna_match_plain_matmul(ulna_match(tensor, ULNA_OP_MATMUL));
    const bool may_cap = !longer.weighing && longer.softcap == 0;
    const bool may_mask = may_cap && longer.mask_count < ULNA_MOST_MASKS;
    const bool matches =
        longer.product || match_regrouped_product(tensor, &longer) ||
        (may_mask && (match_sum(tensor, &longer) || match_choice(tensor, &longer) ||
                      match_grouped_sum(tensor, &longer))) ||
        (may_cap && match_softcap(tensor, &longer)) ||
        (!longer.weighing && match_weighing(tensor, &longer));
    *found = matches ? longer : *found;
    return matches;
}

// A Select by itself becomes a bool mask. Beside other masks it has to become an addition.
bool ulna_match_scores(const ulna_tensor *tensor, ulna_scores *found) {
    *found = (ulna_scores){.scale = 1};
    bool matches = match_from(tensor, found);
    for (size_t i = 0; i < found->mask_count; i++) {
        const float fill = found->masks[i].fill * found->masks[i].scale;
        matches = matches && (!found->masks[i].selects ||
                              (found->mask_count == 1 ? fill < 0 : fill <= ULNA_SWALLOWS_SCORES));
    }
    return matches;
}

static bool has_bool_mask(const ulna_scores *scores) {
    return scores->mask_count == 1 && scores->masks[0].selects;
}

float ulna_hidden_score(const ulna_scores *scores) {
    const float fill = scores->masks[0].fill * scores->masks[0].scale;
    return has_bool_mask(scores) && isfinite(fill) ? fill : 0;
}

// It stays as small as it is along the last two axes, and along all if it has no others.
static const ulna_tensor *ungrouped(ulna_network *network, const ulna_masking *mask) {
    const ulna_tensor *x = mask->operand;
    ulna_shape spread = *mask->grouped;
    ulna_shape wanted = *mask->plain;
    for (int32_t back = 1; back <= 2; back++) {
        const int64_t size = ulna_dim_from_end(&x->shape, back);
        spread.dims[spread.rank - back] = wanted.dims[wanted.rank - back] = size;
    }
    const ulna_shape matrix =
        ULNA_SHAPE(ulna_dim_from_end(&wanted, 2), ulna_dim_from_end(&wanted, 1));
    if (ulna_shape_count(&x->shape) == ulna_shape_count(&matrix)) {
        wanted = matrix;
    } else {
        x = ulna_add_broadcast(network, NULL, x,
                               ulna_add_integers(network, spread.dims, (size_t)spread.rank));
    }
    return x ? ulna_add_reshaped(network, x, &wanted) : NULL;
}

// `earlier` is the sum of the masks before it, or NULL.
static const ulna_tensor *add_mask(ulna_network *network, const ulna_masking *mask,
                                   const ulna_tensor *earlier) {
    if (mask->selects) {
        const ulna_tensor *shown = earlier ? earlier : ulna_add_float(network, 0);
        const ulna_tensor *hidden = ulna_add_float(network, mask->fill * mask->scale);
        return mask->hides_where_true
                   ? ulna_add_select(network, NULL, mask->operand, hidden, shown)
                   : ulna_add_select(network, NULL, mask->operand, shown, hidden);
    }
    const ulna_tensor *x = mask->grouped ? ungrouped(network, mask) : mask->operand;
    if (mask->scale != 1) {
        x = ulna_add_binary(network, NULL, ULNA_MUL, x, ulna_add_float(network, mask->scale));
    }
    return earlier ? ulna_add_binary(network, NULL, ULNA_ADD, earlier, x) : x;
}

const ulna_tensor *ulna_add_joint_mask(ulna_network *network, const ulna_scores *scores) {
    if (has_bool_mask(scores)) {
        const ulna_tensor *flags = scores->masks[0].operand;
        return scores->masks[0].hides_where_true
                   ? ulna_add_unary(network, NULL, flags, &(ulna_unary_desc){ULNA_NOT})
                   : flags;
    }
    const ulna_tensor *sum = NULL;
    for (size_t i = scores->mask_count; i-- > 0;) {
        sum = add_mask(network, &scores->masks[i], sum);
    }
    return sum;
}
