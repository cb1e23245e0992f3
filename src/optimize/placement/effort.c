#include "optimize/placement/effort.h"

#include "graph/infer.h"
#include "graph/shapes.h"
#include "graph/values.h"
#include "ops/elements.h"
#include "semantics/strided_copy.h"

#include <math.h>

enum {
    USUAL_SIZE = 128, // the tokens of a text or the side of a picture, to within a small factor
    USUAL_TURNS = 16, // of a While layer
};

// One pass through one network.
typedef struct walk {
    ulna_optimizer *optimizer;
    ulna_effort_visitor *visit;
    void *user;
    double repeats;              // how often a run is expected to come through
    const ulna_tensor **guesses; // by index: a copy of each tensor so far, with its shape guessed
} walk;

// An open first axis is taken for a batch of one, unless it counts what a run finds.
static void guess_shape(ulna_tensor *tensor) {
    ulna_shape *shape = &tensor->shape;
    if (ulna_shapes_agree(shape, &tensor->typical_shape)) {
        ulna_shape_refine(shape, &tensor->typical_shape);
    }
    const bool is_found = ulna_has_trait(tensor->producer, ULNA_SIZED_BY_RUN) &&
                          !ulna_has_trait(tensor->producer, ULNA_ENGINE_OP);
    const bool has_batch = shape->rank > 1 && !is_found;
    ulna_shape guess = *shape;
    for (int32_t axis = 0; axis < guess.rank; axis++) {
        const int64_t usual = axis == 0 && has_batch ? 1 : USUAL_SIZE;
        guess.dims[axis] = guess.dims[axis] < 0 ? usual : guess.dims[axis];
    }
    if (ulna_check_shape(&guess, NULL) == ULNA_OK &&
        ulna_check_scale_count(&guess, &tensor->quantization, NULL) == ULNA_OK) {
        *shape = guess;
    }
}

// `like` is what it was found to be, or NULL. Returns the copy, or NULL without memory.
static ulna_tensor *remember(walk *w, const ulna_tensor *tensor, const ulna_tensor *like) {
    ulna_tensor *copy = ULNA_SCRATCH_NEW(w->optimizer, ulna_tensor, 1);
    if (copy) {
        *copy = *tensor;
        if (like && ulna_shapes_agree(&copy->shape, &like->shape)) {
            ulna_shape_refine(&copy->shape, &like->shape);
            copy->data = like->data;
        }
        guess_shape(copy);
        w->guesses[tensor->index] = copy;
    }
    return copy;
}

static const ulna_tensor *look_up(const walk *w, const ulna_tensor *tensor) {
    return tensor && !tensor->is_constant && w->guesses[tensor->index] ? w->guesses[tensor->index]
                                                                       : tensor;
}

// The layer on the guesses for its inputs, and with outputs that may be written.
static bool copy_layer(const walk *w, const ulna_layer *stored, ulna_layer *layer) {
    const ulna_tensor **tensors = ULNA_SCRATCH_NEW(w->optimizer, const ulna_tensor *,
                                                   stored->input_count + stored->output_count);
    ulna_tensor *outputs = ULNA_SCRATCH_NEW(w->optimizer, ulna_tensor, stored->output_count);
    if (!tensors || !outputs) {
        return false;
    }
    *layer = *stored;
    layer->inputs = tensors;
    layer->outputs = tensors + stored->input_count;
    for (size_t i = 0; i < stored->input_count; i++) {
        tensors[i] = look_up(w, stored->inputs[i]);
    }
    for (size_t i = 0; i < stored->output_count; i++) {
        outputs[i] = *stored->outputs[i];
        outputs[i].data = NULL;
        tensors[stored->input_count + i] = &outputs[i];
    }
    return true;
}

// Arithmetic on shapes, and so the conditions that depend on them alone.
static void evaluate(const walk *w, const ulna_layer *layer) {
    ulna_tensor *const *outputs = ulna_layer_call(layer, NULL).outputs;
    for (size_t i = 0; i < layer->output_count; i++) {
        outputs[i]->data = ULNA_SCRATCH_NEW(w->optimizer, char, ulna_tensor_bytes(outputs[i]));
    }
    const ulna_status status = ulna_optimizer_ok(w->optimizer)
                                   ? ulna_evaluate(layer, w->optimizer->scratch.allocator, NULL)
                                   : ULNA_OUT_OF_MEMORY;
    if (status == ULNA_OUT_OF_MEMORY) {
        ulna_graph_check(w->optimizer->network, NULL);
    }
    for (size_t i = 0; status != ULNA_OK && i < layer->output_count; i++) {
        outputs[i]->data = NULL;
    }
}

// Whether the shape rule takes the guesses, and has all that it would have in a run.
static bool infer(const ulna_node *node, const ulna_layer *layer) {
    const ulna_op_call call = ulna_layer_call(layer, NULL);
    if (node->def->flags & ULNA_GIVEN_OUTPUTS) {
        return false;
    }
    if (ulna_infer_shapes(node->def, &call) != ULNA_OK) {
        for (size_t i = 0; i < layer->output_count; i++) {
            call.outputs[i]->shape = ulna_unknown_shape(ULNA_UNKNOWN);
        }
        return false;
    }
    bool is_known = true;
    for (size_t i = 0; i < layer->input_count; i++) {
        const ulna_tensor *input = layer->inputs[i];
        const bool lacks_value =
            input && !input->data && ulna_has_bit(node->def->parameter_inputs, i);
        is_known = is_known && !lacks_value && (!input || ulna_shape_is_known(&input->shape));
    }
    for (size_t i = 0; i < layer->output_count; i++) {
        is_known = is_known && ulna_shape_is_known(&layer->outputs[i]->shape);
    }
    return is_known;
}

// Little of a constant may be read, as of a table.
static double largest_count(const ulna_tensor *const *tensors, size_t count) {
    double largest = 0;
    for (size_t i = 0; i < count; i++) {
        if (tensors[i] && !tensors[i]->is_constant) {
            largest = fmax(largest, (double)ulna_shape_count(&tensors[i]->shape));
        }
    }
    return largest;
}

// `work` is the operator's own count of its work, or 0.
static ulna_effort effort_of(const ulna_layer *layer, double work) {
    const double written = largest_count(layer->outputs, layer->output_count);
    const double macs = (double)ulna_layer_macs(layer);
    if (ulna_has_trait(layer, ULNA_VIEW | ULNA_READS_SHAPES)) {
        return (ulna_effort){0};
    }
    if (macs > 0) {
        return (ulna_effort){.macs = macs, .elements = written};
    }
    if (ulna_has_trait(layer, ULNA_MOVES_DATA | ULNA_PICKS_ELEMENTS) ||
        ulna_is_strided_copy(layer) || layer->op == ULNA_OP_TRIANGLE) {
        return (ulna_effort){.copies = written};
    }
    const double read = largest_count(layer->inputs, layer->input_count);
    return (ulna_effort){.elements = fmax(work, fmax(read, written))};
}

static ulna_effort walk_network(walk w, const ulna_network *network,
                                const ulna_tensor *const *inputs, const ulna_layer *owner);

// A branch whose condition depends on data counts for half. A loop is given its first turn's
// shapes.
static void walk_bodies(const walk *w, const ulna_node *node, const ulna_layer *layer) {
    const bool is_if = layer->op == ULNA_OP_IF;
    const ulna_tensor *condition = is_if ? layer->inputs[0] : NULL;
    const bool is_decided = condition && condition->data && ulna_tensor_count(condition) == 1;
    for (size_t i = 0; i < 2; i++) {
        walk inner = *w;
        inner.repeats *= is_if ? (is_decided ? 1 : 0.5) : USUAL_TURNS;
        if (!is_decided || (ulna_load_real(condition, 0) != 0) == (i == 0)) {
            const bool gives_outputs = is_if || i == 1;
            walk_network(inner, ulna_node_body(node, i), layer->inputs + is_if,
                         gives_outputs ? layer : NULL);
        }
    }
}

static ulna_effort walk_layer(walk *w, const ulna_node *node) {
    ulna_layer layer;
    if (!copy_layer(w, &node->layer, &layer)) {
        return (ulna_effort){0};
    }
    ulna_effort effort = {0};
    double work = 0;
    if (layer.body) {
        const walk silent = {w->optimizer};
        effort = walk_network(silent, ulna_node_body(node, 0), layer.inputs, &layer);
    } else if (ulna_control_body(node, 0)) {
        walk_bodies(w, node, &layer);
    } else if (infer(node, &layer)) {
        const ulna_op_call call = ulna_layer_call(&layer, NULL);
        const bool is_worst_case = node->def->flags & ULNA_COUNTS_WORK;
        work = node->def->work && !is_worst_case ? (double)node->def->work(&call) : 0;
        if (ulna_can_evaluate_early(&layer)) {
            evaluate(w, &layer);
        }
    }
    const ulna_tensor **outputs = (const ulna_tensor **)layer.outputs;
    for (size_t i = 0; i < layer.output_count; i++) {
        outputs[i] = remember(w, node->layer.outputs[i], outputs[i]);
    }
    const bool has_body = ulna_node_body(node, 0) != NULL;
    return has_body || !ulna_optimizer_ok(w->optimizer) ? effort : effort_of(&layer, work);
}

// A body gets `inputs`, and gives its outputs' shapes to `owner`'s. Either may be NULL.
static ulna_effort walk_network(walk w, const ulna_network *network,
                                const ulna_tensor *const *inputs, const ulna_layer *owner) {
    ulna_effort total = {0};
    w.guesses = ULNA_SCRATCH_NEW(w.optimizer, const ulna_tensor *, network->values.count);
    for (size_t i = 0; w.guesses && i < network->inputs.count; i++) {
        remember(&w, ulna_port_tensor(&network->inputs, i), inputs ? inputs[i] : NULL);
    }
    for (size_t i = 0; w.guesses && i < network->states.count; i++) {
        remember(&w, ulna_port_tensor(&network->states, i), NULL);
    }
    for (const ulna_node *node = network->first; node && ulna_optimizer_ok(w.optimizer);
         node = node->next) {
        const ulna_effort once = walk_layer(&w, node);
        if (w.visit && !ulna_control_body(node, 0)) {
            w.visit(w.user, node,
                    (ulna_effort){once.macs * w.repeats, once.elements * w.repeats,
                                  once.copies * w.repeats});
        }
        // Fused layers share a pass over their elements.
        total = (ulna_effort){total.macs + once.macs, fmax(total.elements, once.elements),
                              fmax(total.copies, once.copies)};
    }
    for (size_t i = 0; owner && i < owner->output_count && ulna_optimizer_ok(w.optimizer); i++) {
        const ulna_tensor *result = look_up(&w, ulna_port_tensor(&network->outputs, i));
        ulna_layer_call(owner, NULL).outputs[i]->shape = result->shape;
    }
    return total;
}

void ulna_visit_efforts(ulna_optimizer *optimizer, ulna_effort_visitor *visit, void *user) {
    walk_network((walk){optimizer, visit, user, 1}, optimizer->network, NULL, NULL);
}
