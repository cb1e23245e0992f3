// TensorFlow writes one item of a list as Concat(list[:i], item, list[i + 1:]). Those slices change
// their shapes in each turn of a loop, which would then be planned again. An UpdateSlice does not.
#include "optimize/passes/loops/loops.h"

#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/rules.h"

enum { MOST_DEPTH = 4 }; // of conjunctions, or of reshapes

size_t ulna_loop_index(const ulna_node *loop, const ulna_tensor *tensor) {
    const ulna_list *tested = &ulna_node_body(loop, 0)->inputs;
    for (size_t i = 0; i < loop->layer.input_count; i++) {
        if (tensor == ulna_loop_value(loop, i) || tensor == ulna_port_tensor(tested, i)) {
            return i;
        }
    }
    return SIZE_MAX;
}

static bool is_fixed_indexes(const ulna_tensor *tensor) {
    return tensor->is_constant && tensor->data && !ulna_is_quantized(tensor) &&
           (tensor->type == ULNA_INT32 || tensor->type == ULNA_INT64);
}

static bool is_filled_with(const ulna_tensor *tensor, int64_t value) {
    bool is = is_fixed_indexes(tensor) && ulna_tensor_count(tensor) <= ULNA_MAX_RANK;
    for (size_t i = 0; is && i < ulna_tensor_count(tensor); i++) {
        is = ulna_load_integer(tensor, i) == value;
    }
    return is;
}

static bool is_number(const ulna_tensor *tensor, int64_t value) {
    return tensor->shape.rank == 0 && is_filled_with(tensor, value);
}

bool ulna_is_loop_counter(const ulna_node *loop, size_t index) {
    if (index >= loop->layer.output_count || !is_number(loop->layer.inputs[index], 0)) {
        return false;
    }
    const ulna_tensor *value = ulna_loop_value(loop, index);
    const ulna_layer *sum = ulna_loop_next(loop, index)->producer;
    return ulna_binary_function_of(sum) == ULNA_ADD &&
           ((sum->inputs[0] == value && is_number(sum->inputs[1], 1)) ||
            (sum->inputs[1] == value && is_number(sum->inputs[0], 1)));
}

static int64_t turns_while(const ulna_node *loop, const ulna_tensor *condition, int depth) {
    const ulna_layer *layer = condition->producer;
    const ulna_binary_function function = ulna_binary_function_of(layer);
    if (function == ULNA_AND && depth) {
        return ulna_min_int(turns_while(loop, layer->inputs[0], depth - 1),
                            turns_while(loop, layer->inputs[1], depth - 1));
    }
    const bool is_counted = function == ULNA_LESS && is_fixed_indexes(layer->inputs[1]) &&
                            layer->inputs[1]->shape.rank == 0 &&
                            ulna_is_loop_counter(loop, ulna_loop_index(loop, layer->inputs[0]));
    return is_counted ? ulna_max_int(ulna_load_integer(layer->inputs[1], 0), 0) : -1;
}

int64_t ulna_loop_turns(const ulna_node *loop) {
    return turns_while(loop, ulna_port_tensor(&ulna_node_body(loop, 0)->outputs, 0), MOST_DEPTH);
}

// ---- Lists

const ulna_tensor *ulna_before_views(const ulna_tensor *tensor) {
    for (int i = 0; i < MOST_DEPTH && tensor->producer; i++) {
        if (!ulna_has_trait(tensor->producer, ULNA_VIEW) ||
            tensor->producer->op == ULNA_OP_BITCAST) {
            break;
        }
        tensor = tensor->producer->inputs[0];
    }
    return tensor;
}

// A Concat of two or more along axis 0.
static const ulna_layer *match_join(const ulna_tensor *tensor, size_t count) {
    const ulna_node *concat = ulna_producer_if(tensor, ULNA_OP_CONCAT);
    const bool is = concat && concat->layer.input_count == count &&
                    ((const ulna_axis_desc *)concat->layer.desc)->axis == 0;
    return is ? &concat->layer : NULL;
}

// Whether a list is the number of this turn, or of the next, and then `rest` for each other axis.
static bool starts_with_turn(const ulna_node *loop, const ulna_tensor *list, bool is_next,
                             int64_t rest) {
    const ulna_layer *join = match_join(list, 2);
    if (!join || !is_filled_with(join->inputs[1], rest)) {
        return false;
    }
    const ulna_tensor *first = ulna_before_views(join->inputs[0]);
    for (size_t i = 0; i < loop->layer.output_count; i++) {
        if (first == (is_next ? ulna_loop_next(loop, i) : ulna_loop_value(loop, i))) {
            return ulna_is_loop_counter(loop, i);
        }
    }
    return false;
}

static const ulna_layer *match_box(const ulna_tensor *tensor, const ulna_tensor *list) {
    const ulna_node *slice = ulna_producer_if(tensor, ULNA_OP_SLICE);
    const bool is = slice && ((const ulna_slice_desc *)slice->layer.desc)->by_size &&
                    slice->layer.inputs[0] == list && !ulna_optional_input(&slice->layer, 3);
    return is ? &slice->layer : NULL;
}

static bool is_item_of(const ulna_shape *item, const ulna_shape *list) {
    ulna_shape one = *list;
    one.dims[0] = 1;
    return list->rank > 1 && ulna_shape_is_known(item) && ulna_shape_equal(item, &one);
}

// The slices fail at a turn past the list's end, so the update never has to clamp its start.
static bool update_list(const ulna_node *loop, size_t index) {
    enum { STARTS = 1, SIZES };
    const ulna_tensor *list = ulna_loop_value(loop, index);
    const ulna_layer *join = match_join(ulna_loop_next(loop, index), 3);
    const ulna_layer *before = join ? match_box(join->inputs[0], list) : NULL;
    const ulna_layer *after = join ? match_box(join->inputs[2], list) : NULL;
    if (!before || !after ||
        !is_item_of(&join->inputs[1]->shape, &loop->layer.inputs[index]->shape) ||
        !ulna_same_encoding(list, join->inputs[1]) || !ulna_same_encoding(list, join->outputs[0]) ||
        !is_filled_with(before->inputs[STARTS], 0) || !is_filled_with(after->inputs[SIZES], -1) ||
        !starts_with_turn(loop, before->inputs[SIZES], false, -1) ||
        !starts_with_turn(loop, after->inputs[STARTS], true, 0) ||
        ulna_dim(after->inputs[STARTS], 0) != list->shape.rank) {
        return false;
    }
    ulna_network *body = ulna_node_body(loop, 1);
    ulna_graph_insert_before(body, ulna_node_of(join));
    const ulna_tensor *turn = before->inputs[SIZES]->producer->inputs[0];
    const ulna_tensor_info rest = {turn->type, {1, {list->shape.rank - 1}}};
    const ulna_tensor *parts[] = {turn, ulna_graph_new_constant(body, "", &rest)};
    const ulna_tensor *starts = ulna_add_concat(body, NULL, parts, 2, 0);
    ulna_graph_replace(join->outputs[0],
                       ulna_add_update_slice(body, NULL, list, join->inputs[1], starts));
    ulna_graph_insert_before(body, NULL);
    return true;
}

bool ulna_update_lists(ulna_network *network, ulna_node *node) {
    bool changed = false;
    for (size_t i = 0; ulna_is_small_loop(node) && i < node->layer.output_count; i++) {
        changed |= ulna_graph_ok(network) && update_list(node, i);
    }
    return changed;
}

const ulna_tensor *ulna_loop_item(const ulna_node *loop, size_t index) {
    const ulna_node *update = ulna_producer_if(ulna_loop_next(loop, index), ULNA_OP_UPDATE_SLICE);
    const bool is_at_turn = update && update->layer.inputs[0] == ulna_loop_value(loop, index) &&
                            starts_with_turn(loop, update->layer.inputs[2], false, 0);
    return is_at_turn ? update->layer.inputs[1] : NULL;
}
