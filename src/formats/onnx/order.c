// The order in which a graph's nodes are read: as in the file, except that a node is brought
// forward if an earlier one needs it. Tools that edit graphs often append what they add.
#include "formats/onnx/importer.h"
#include "graph/context.h"

typedef struct vertex {
    ulna_onnx_listed_node listed;
    ulna_list reads;       // of ulna_bytes: its inputs, and what its subgraphs take from outside
    size_t next_read;      // the first whose producer has not been visited
    struct vertex *reader; // that waits for it
    bool is_visited;
} vertex;

// The names that a subgraph gives values itself.
typedef struct locals {
    ulna_map names;
    const struct locals *outer;
    uint64_t depth;
} locals;

typedef struct sorter {
    ulna_onnx_importer *importer;
    ulna_arena arena;
} sorter;

static void define(sorter *s, ulna_map *names, ulna_proto name, const void *value) {
    if (name.bytes.size && !ulna_map_get(names, name.bytes) &&
        !ulna_map_set(names, name.bytes, value)) {
        ulna_graph_check(s->importer->root, NULL);
    }
}

static void define_outputs(sorter *s, ulna_map *names, ulna_proto node, const void *value) {
    for (ulna_proto name; ulna_proto_next(&node, NODE_OUTPUTS, &name);) {
        define(s, names, name, value);
    }
}

static void note_read(sorter *s, vertex *reader, const locals *within, ulna_proto name) {
    while (within && name.bytes.size && !ulna_map_get(&within->names, name.bytes)) {
        within = within->outer;
    }
    if (!within && name.bytes.size) {
        const ulna_bytes *kept = ulna_arena_copy(&s->arena, &name.bytes, sizeof name.bytes);
        if (!kept || !ulna_list_append(&reader->reads, &s->arena, kept)) {
            ulna_graph_check(s->importer->root, NULL);
        }
    }
}

static void note_node(sorter *s, vertex *reader, const locals *within, ulna_proto node);

// One that is nested too deeply is refused when it is read.
static void note_subgraph(sorter *s, vertex *reader, const locals *outer, ulna_proto graph) {
    locals own = {{.arena = &s->arena}, outer, outer ? outer->depth + 1 : 1};
    if (own.depth > ulna_runtime_limits(s->importer->root->family->runtime)->max_nesting) {
        return;
    }
    for (ulna_proto rest = graph, value; ulna_proto_next(&rest, GRAPH_INPUTS, &value);) {
        define(s, &own.names, ulna_proto_child(value, VALUE_NAME), reader);
    }
    for (ulna_proto rest = graph, tensor; ulna_proto_next(&rest, GRAPH_INITIALIZERS, &tensor);) {
        define(s, &own.names, ulna_proto_child(tensor, TENSOR_NAME), reader);
    }
    for (ulna_proto rest = graph, node; ulna_proto_next(&rest, GRAPH_NODES, &node);) {
        define_outputs(s, &own.names, node, reader);
    }
    for (ulna_proto rest = graph, node; ulna_proto_next(&rest, GRAPH_NODES, &node);) {
        note_node(s, reader, &own, node);
    }
    for (ulna_proto rest = graph, value; ulna_proto_next(&rest, GRAPH_OUTPUTS, &value);) {
        note_read(s, reader, &own, ulna_proto_child(value, VALUE_NAME));
    }
}

static void note_node(sorter *s, vertex *reader, const locals *within, ulna_proto node) {
    for (ulna_proto rest = node, name; ulna_proto_next(&rest, NODE_INPUTS, &name);) {
        note_read(s, reader, within, name);
    }
    for (ulna_proto attribute; ulna_proto_next(&node, NODE_ATTRIBUTES, &attribute);) {
        const ulna_proto graph =
            ulna_onnx_message(s->importer, attribute, ATTRIBUTE_FIELD(ATTRIBUTE_GRAPH));
        if (graph.bytes.size) {
            note_subgraph(s, reader, within, graph);
        }
    }
}

// Depth first, with no recursion, since a chain can be as long as the graph. In a cycle, some node
// comes before its input's producer, and fails when it is read.
static ulna_onnx_listed_node *visit(const ulna_onnx_scope *scope, const ulna_map *producers,
                                    vertex *top, ulna_onnx_listed_node *end) {
    top->is_visited = true;
    while (top) {
        const ulna_bytes *name = ulna_list_at(&top->reads, top->next_read++);
        if (!name) {
            *end++ = top->listed;
            top = top->reader;
            continue;
        }
        vertex *producer = ulna_map_get(producers, *name);
        if (producer && !producer->is_visited && !ulna_map_get(&scope->values, *name)) {
            producer->is_visited = true;
            producer->reader = top;
            top = producer;
        }
    }
    return end;
}

const ulna_onnx_listed_node *ulna_onnx_sort_nodes(ulna_onnx_scope *scope, ulna_proto owner,
                                                  uint32_t field, size_t *count) {
    ulna_onnx_importer *importer = scope->importer;
    sorter s = {importer, {.allocator = importer->scratch.allocator}};
    const size_t total = ulna_proto_count(owner, field);
    ulna_onnx_listed_node *sorted = ULNA_NEW(&importer->scratch, ulna_onnx_listed_node, total);
    vertex *vertices = sorted ? ULNA_NEW(&s.arena, vertex, total) : NULL;
    *count = 0;
    ulna_graph_check(importer->root, vertices);
    if (vertices) {
        ulna_map producers = {.arena = &s.arena};
        for (size_t i = 0; i < total && ulna_graph_ok(importer->root); i++) {
            vertex *each = &vertices[i];
            each->listed.index = i;
            ulna_proto_next(&owner, field, &each->listed.message);
            define_outputs(&s, &producers, each->listed.message, each);
            note_node(&s, each, NULL, each->listed.message);
        }
        ulna_onnx_listed_node *end = sorted;
        for (size_t i = 0; i < total && ulna_graph_ok(importer->root); i++) {
            end = vertices[i].is_visited ? end : visit(scope, &producers, &vertices[i], end);
        }
        *count = (size_t)(end - sorted);
    }
    ulna_arena_free(&s.arena);
    return sorted;
}
