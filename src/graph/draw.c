// A network as a Graphviz graph. Constants are left out.
#include "graph/text.h"

#include <string.h>

typedef struct drawing {
    const ulna_text *text;
    ulna_look (*look_of)(const ulna_node *node);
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

static void put_layer(const ulna_text *text, size_t id, const ulna_layer *layer,
                      const ulna_look *look) {
    enum { MOST_ORIGINS = 4 };
    put_layer_id(text, id, layer);
    ulna_put(text, " [shape=%s, fillcolor=\"%s\", label=\"", look->shape, look->colour);
    put_line(text, ulna_layer_kind(layer));
    if (look->kernel && strcmp(look->kernel, ulna_layer_kind(layer)) != 0) {
        put_line(text, look->kernel);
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
        const ulna_look look = draw->look_of(node);
        if (look.cluster != SIZE_MAX) { // naming a cluster again adds to it
            ulna_put(draw->text,
                     "  subgraph cluster_partition%zu { label=\"%s\"; labeljust=l; color=gray60;",
                     look.cluster, look.backend);
        }
        put_layer(draw->text, id, &node->layer, &look);
        ulna_put(draw->text, "%s", look.cluster != SIZE_MAX ? "  }\n" : "");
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
        const ulna_look look = draw->look_of(node);
        for (size_t i = 0; i < layer->input_count; i++) {
            const ulna_tensor *input = layer->inputs[i];
            if (input && (input->producer || !input->is_constant)) {
                put_source(text, id, input);
                ulna_put(text, " ->");
                put_layer_id(text, id, layer);
                put_edge_label(text, input, look.edge_style ? look.edge_style(node, i) : "");
            }
        }
        const ulna_network *body = NULL;
        for (size_t i = 0; !(layer->body && look.backend) && (body = ulna_node_body(node, i));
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

void ulna_draw(const ulna_text *text, const ulna_network *network,
               ulna_look (*look_of)(const ulna_node *node)) {
    ulna_put(text, "digraph network {\n"
                   "  graph [fontname=Helvetica, fontsize=11, ranksep=0.25];\n"
                   "  node [fontname=Helvetica, fontsize=10, style=filled, fillcolor=white];\n"
                   "  edge [fontname=Helvetica, fontsize=9];\n");
    put_network(&(drawing){text, look_of}, network);
    ulna_put(text, "}\n");
}

static ulna_look plain_look(const ulna_node *node) {
    (void)node;
    return (ulna_look){"#eeeeee", "box", .cluster = SIZE_MAX};
}

void ulna_network_draw(const ulna_network *network, ulna_writer *write, void *user) {
    ulna_draw(&(ulna_text){write, user}, network, plain_look);
}
