// How a model's layers look in a drawing: a colour for each backend, and copies that stand out.
#include "graph/text.h"
#include "model/model.h"

static const char *edge_style(const ulna_node *node, size_t input) {
    const ulna_edge edge = node->assignment->placement.edges[input];
    if (edge == ULNA_EDGE_COPIED || node->layer.op == ULNA_OP_COPY) {
        return ", color=\"#c0392b\", penwidth=2";
    }
    return edge == ULNA_EDGE_EXPORTED ? ", style=dashed, color=\"#1e8449\", penwidth=2" : "";
}

static ulna_look placed_look(const ulna_node *node) {
    static const char *const colours[] = {"#bcd9f5", "#fde3a7", "#c5e8c1",
                                          "#dccbec", "#b7e6e2", "#f6cfe3"};
    const ulna_assignment *assignment = node->assignment;
    const ulna_placement *placement = &assignment->placement;
    ulna_look look = {"#eeeeee", "box", placement->backend, placement->kernel, placement->partition,
                      edge_style};
    if (assignment->provider) {
        look.colour = colours[assignment->provider->index % ULNA_COUNT_OF(colours)];
    } else if (node->layer.op == ULNA_OP_COPY) {
        look.colour = "#f5b7b1";
        look.shape = "hexagon";
        look.kernel = placement->memory[0];
    }
    return look;
}

void ulna_model_draw(const ulna_model *model, ulna_writer *write, void *user) {
    ulna_draw(&(ulna_text){write, user}, model->network, placed_look);
}
