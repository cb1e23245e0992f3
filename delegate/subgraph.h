// What the delegate knows of one of LiteRT's subgraphs while it chooses its nodes.
#ifndef ULNA_DELEGATE_SUBGRAPH_H
#define ULNA_DELEGATE_SUBGRAPH_H

#include "partition.h"

typedef struct candidate {
    operation op;
    bool is_refused; // Ulna cannot run it
    // It computes constants from constants, as DEQUANTIZE and DENSIFY do for weights. Each
    // partition that reads them gets a copy of it, wherever LiteRT puts the node itself.
    bool is_constant;
    bool is_claimed;
} candidate;

typedef struct subgraph {
    litert_context *context;
    candidate *nodes; // in the order of the execution plan
    size_t node_count;
    candidate **by_index;      // by LiteRT's index of a node
    candidate **producers;     // of each tensor, or NULL
    bool *is_output;           // for each tensor
    litert_int_array *claimed; // the indexes of those nodes
} subgraph;

// It starts with every node claimed. Close it even if this fails.
ulna_status subgraph_open(subgraph *graph, litert_context *context, ulna_error *error);
void subgraph_close(subgraph *graph);

// Works out `is_constant`, `is_claimed` and `claimed` from `is_refused`.
void subgraph_settle(subgraph *graph);

// How LiteRT would group the claimed nodes. The list lasts until the next call.
ulna_status subgraph_preview(const subgraph *graph, litert_delegate_params **groups, int *count,
                             ulna_error *error);

// Free the partition even if this fails.
ulna_status subgraph_partition(const subgraph *graph, const litert_delegate_params *group,
                               partition *part, ulna_error *error);

#endif
