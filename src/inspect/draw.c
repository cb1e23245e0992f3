// A network as a Graphviz graph, without its constants. A model's has a colour for each backend, a
// box around each partition, and copies that stand out.
#include "inspect/text.h"
#include "model/model.h"

#include <string.h>

typedef struct drawing {
    const ulna_text *text;
    bool is_model;
    size_t networks; // drawn so far; each one's number goes into the names of its nodes
} drawing;

// Long names are paths, whose end tells most.
static void put_line(const ulna_text *text, const char *name) {
    enum { LONGEST = 40 };
    const size_t length = strlen(name);
    const char *tail = length > LONGEST ? name + length - LONGEST : name;
    while ((*tail & 0xC0) == 0x80 && tail != name) {
        tail++;
    }
    ulna_put(text, "%s", tail == name ? "" : "...");
    ulna_put_name(text, tail, true);
    ulna_put(text, "\\n");
}

static void put_source(const ulna_text *text, size_t id, const ulna_tensor *tensor) {
    const ulna_tensor *first = tensor->producer ? tensor->producer->outputs[0] : tensor;
    ulna_put(text, "  n%zu_%zu", id, first->index);
}

static void put_edge_label(const ulna_text *text, const ulna_tensor *tensor, const char *style) {
    ulna_put(text, " [label=\" %s%s\"%s];\n", ulna_type_name(tensor->type),
             ulna_shape_text(&tensor->shape).text, style);
}

static void put_layer_id(const ulna_text *text, size_t id, const ulna_layer *layer) {
    if (layer->output_count) {
        put_source(text, id, layer->outputs[0]);
    } else {
        ulna_put(text, "  n%zu_effect%zu", id, layer->index);
    }
}

static const char *colour_of(const ulna_node *node) {
    static const char *const colours[] = {"#bcd9f5", "#fde3a7", "#c5e8c1",
                                          "#dccbec", "#b7e6e2", "#f6cfe3"};
    const ulna_provider *provider = ulna_provider_of(node);
    if (provider) {
        return colours[provider->index % ULNA_COUNT_OF(colours)];
    }
    return node->layer.op == ULNA_OP_COPY ? "#f5b7b1" : "#eeeeee";
}

static const char *edge_style(const ulna_node *node, size_t input) {
    const ulna_edge edge = ulna_assignment_of(node)->placement.edges[input];
    if (edge == ULNA_EDGE_COPIED || node->layer.op == ULNA_OP_COPY) {
        return ", color=\"#c0392b\", penwidth=2";
    }
    return edge == ULNA_EDGE_EXPORTED ? ", style=dashed, color=\"#1e8449\", penwidth=2" : "";
}

// `placement` is NULL outside a model.
static void put_layer(const ulna_text *text, size_t id, const ulna_node *node,
                      const ulna_placement *placement) {
    enum { MOST_ORIGINS = 4 };
    const ulna_layer *layer = &node->layer;
    const bool is_copy = placement && layer->op == ULNA_OP_COPY;
    put_layer_id(text, id, layer);
    ulna_put(text, " [shape=%s, fillcolor=\"%s\", label=\"", is_copy ? "hexagon" : "box",
             placement ? colour_of(node) : "#eeeeee");
    put_line(text, ulna_layer_kind(layer));
    if (is_copy) {
        put_line(text, placement->memory[0]);
    } else if (placement && strcmp(placement->kernel, ulna_layer_kind(layer)) != 0) {
        put_line(text, placement->kernel);
    }
    for (size_t i = 0; i < layer->origin_count && i < MOST_ORIGINS && layer->op != ULNA_OP_COPY;
         i++) {
        put_line(text, *layer->origins[i].name ? layer->origins[i].name : layer->name);
    }
    if (layer->origin_count > MOST_ORIGINS && layer->op != ULNA_OP_COPY) {
        ulna_put(text, "and %zu more", layer->origin_count - MOST_ORIGINS);
    }
    ulna_put(text, "\"];\n");
}

static void put_ports(const ulna_text *text, size_t id, const ulna_list *ports, bool are_outputs) {
    for (size_t i = 0; i < ports->count; i++) {
        const ulna_port *port = ports->items[i];
        if (are_outputs) {
            put_source(text, id, port->tensor);
            ulna_put(text, " -> n%zu_output%zu", id, i);
            put_edge_label(text, port->tensor, "");
            ulna_put(text, "  n%zu_output%zu", id, i);
        } else {
            put_source(text, id, port->tensor);
        }
        ulna_put(text, " [shape=oval, label=\"");
        put_line(text, port->name);
        ulna_put(text, "\"];\n");
    }
}

static void put_layers(const drawing *draw, size_t id, const ulna_network *network) {
    for (const ulna_node *node = network->first; node; node = node->next) {
        const ulna_placement *placement =
            draw->is_model ? &ulna_assignment_of(node)->placement : NULL;
        const bool is_boxed = placement && placement->partition != SIZE_MAX;
        if (is_boxed) { // naming a cluster again adds to it
            ulna_put(draw->text,
                     "  subgraph cluster_partition%zu { label=\"%s\"; labeljust=l; color=gray60;",
                     placement->partition, placement->backend);
        }
        put_layer(draw->text, id, node, placement);
        ulna_put(draw->text, "%s", is_boxed ? "  }\n" : "");
    }
}

static void put_network(drawing *draw, const ulna_network *network) {
    const ulna_text *text = draw->text;
    const size_t id = draw->networks++;
    put_ports(text, id, &network->inputs, false);
    put_ports(text, id, &network->states, false);
    put_layers(draw, id, network);
    for (const ulna_node *node = network->first; node; node = node->next) {
        const ulna_layer *layer = &node->layer;
        for (size_t i = 0; i < layer->input_count; i++) {
            const ulna_tensor *input = layer->inputs[i];
            if (input && (input->producer || !input->is_constant)) {
                put_source(text, id, input);
                ulna_put(text, " ->");
                put_layer_id(text, id, layer);
                put_edge_label(text, input, draw->is_model ? edge_style(node, i) : "");
            }
        }
        const ulna_network *body = NULL;
        for (size_t i = 0; !(layer->body && draw->is_model) && (body = ulna_node_body(node, i));
             i++) {
            ulna_put(text, "  subgraph cluster_body%zu { style=dashed; label=\"body %zu of ",
                     draw->networks, i);
            put_line(text, layer->name);
            ulna_put(text, "\";\n");
            put_network(draw, body);
            ulna_put(text, "  }\n");
        }
    }
    put_ports(text, id, &network->outputs, true);
}

static void put_graph(const ulna_text *text, const ulna_network *network, bool is_model) {
    ulna_put(text, "digraph network {\n"
                   "  graph [fontname=Helvetica, fontsize=11, ranksep=0.25];\n"
                   "  node [fontname=Helvetica, fontsize=10, style=filled, fillcolor=white];\n"
                   "  edge [fontname=Helvetica, fontsize=9];\n");
    put_network(&(drawing){text, is_model}, network);
    ulna_put(text, "}\n");
}

void ulna_network_draw(const ulna_network *network, ulna_writer *write, void *user) {
    put_graph(&(ulna_text){write, user}, network, false);
}

void ulna_model_draw(const ulna_model *model, ulna_writer *write, void *user) {
    put_graph(&(ulna_text){write, user}, model->network, true);
}
