// A network as text: a line for each input, layer and output.
#include "inspect/text.h"

static void put_type(const ulna_text *text, const ulna_tensor *tensor) {
    const ulna_quantization *quantization = &tensor->quantization;
    ulna_put(text, "%s%s", ulna_type_name(tensor->type), ulna_shape_text(&tensor->shape).text);
    if (quantization->count) {
        ulna_put(text, "{%zu scales on axis %d}", quantization->count, quantization->axis);
    } else if (ulna_is_quantized(tensor)) {
        ulna_put(text, "{scale %g, zero %d}", (double)quantization->scale,
                 quantization->zero_point);
    }
}

static void put_operand(const ulna_text *text, const ulna_tensor *tensor) {
    if (!tensor) {
        ulna_put(text, "none");
    } else if (tensor->is_constant && !tensor->producer) {
        put_type(text, tensor);
    } else {
        ulna_put(text, "%%%zu", tensor->index);
    }
}

static void put_ports(const ulna_text *text, const ulna_list *ports, const char *role, int indent) {
    for (size_t i = 0; i < ports->count; i++) {
        const ulna_boundary *boundary = ports->items[i];
        ulna_put(text, "%*s%s %%%zu '", indent, "", role, boundary->port.tensor->index);
        ulna_put_name(text, boundary->port.name, false);
        ulna_put(text, "': ");
        put_type(text, boundary->port.tensor);
        if (boundary->next) {
            ulna_put(text, ", next ");
            put_operand(text, boundary->next);
        }
        ulna_put(text, "\n");
    }
}

static void put_layer(const ulna_text *text, const ulna_layer *layer, int indent) {
    ulna_put(text, "%*s", indent, "");
    for (size_t i = 0; i < layer->output_count; i++) {
        ulna_put(text, "%s%%%zu ", i ? ", " : "", layer->outputs[i]->index);
        put_type(text, layer->outputs[i]);
    }
    ulna_put(text, " = %s '", ulna_op_name(layer->op));
    ulna_put_name(text, layer->name, false);
    ulna_put(text, "' (");
    size_t count = layer->input_count;
    while (count && !layer->inputs[count - 1]) {
        count--;
    }
    for (size_t i = 0; i < count; i++) {
        ulna_put(text, "%s", i ? ", " : "");
        put_operand(text, layer->inputs[i]);
    }
    char attributes[1024];
    ulna_put(text, ")%s", ulna_layer_describe(layer, attributes, sizeof attributes) ? " " : "");
    ulna_put_name(text, attributes, false);
    ulna_put(text, "\n");
}

static void put_network(const ulna_text *text, const ulna_network *network, int indent) {
    put_ports(text, &network->inputs, "input", indent);
    put_ports(text, &network->states, "state", indent);
    for (const ulna_node *node = network->first; node; node = node->next) {
        put_layer(text, &node->layer, indent);
        const ulna_network *body = NULL;
        for (size_t i = 0; (body = ulna_node_body(node, i)); i++) {
            ulna_put(text, "%*s  body %zu:\n", indent, "", i);
            put_network(text, body, indent + 4);
        }
    }
    put_ports(text, &network->outputs, "output", indent);
}

void ulna_network_print(const ulna_network *network, ulna_writer *write, void *user) {
    put_network(&(ulna_text){write, user}, network, 0);
}
