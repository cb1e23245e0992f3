// Cuts a loop over several strided operands into two-dimensional pieces, one for each task.
#ifndef ULNA_CPU_GENERAL_WALK_H
#define ULNA_CPU_GENERAL_WALK_H

#include "backends/cpu/kind.h"

#define CPU_WALK_OPERANDS 6
#define CPU_WALK_AXES (2 * ULNA_MAX_RANK)

typedef struct cpu_walk_axis {
    size_t length;
    ptrdiff_t strides[CPU_WALK_OPERANDS];
} cpu_walk_axis;

// It starts zeroed. Axes are innermost first: a piece's columns, its rows, then the rest.
typedef struct cpu_walk {
    size_t rank;
    cpu_walk_axis axes[CPU_WALK_AXES];
    size_t rows, columns; // of a whole piece
    size_t tasks;
} cpu_walk;

// Adds an axis outside the others, or merges it with the last where every operand allows that.
void ulna_cpu_walk_add(cpu_walk *walk, cpu_walk_axis axis);

// Adds the axes of operand 0, with the strides in elements at which the others broadcast to it.
void ulna_cpu_walk_broadcast(cpu_walk *walk, const ulna_tensor *const *operands, size_t count);

// Ends the list. A piece has about `size` elements, and no more than `most_columns` in a row.
void ulna_cpu_walk_cut(cpu_walk *walk, size_t size, size_t most_columns);

typedef struct cpu_piece {
    size_t rows, columns;
    ptrdiff_t starts[CPU_WALK_OPERANDS];
} cpu_piece;

cpu_piece ulna_cpu_walk_piece(const cpu_walk *walk, size_t task);

#endif
