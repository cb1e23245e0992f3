#include "backends/cpu/general/walk.h"

void ulna_cpu_walk_add(cpu_walk *walk, cpu_walk_axis axis) {
    if (axis.length == 1) {
        return;
    }
    cpu_walk_axis *inner = &walk->axes[walk->rank ? walk->rank - 1 : 0];
    bool merges = walk->rank > 0;
    for (size_t i = 0; merges && i < CPU_WALK_OPERANDS; i++) {
        merges = axis.strides[i] == inner->strides[i] * (ptrdiff_t)inner->length;
    }
    if (merges) {
        inner->length *= axis.length;
    } else {
        walk->axes[walk->rank++] = axis;
    }
}

void ulna_cpu_walk_broadcast(cpu_walk *walk, const ulna_tensor *const *operands, size_t count) {
    const ulna_shape *whole = &operands[0]->shape;
    ptrdiff_t inner_counts[CPU_WALK_OPERANDS] = {0};
    for (int32_t back = 1; back <= whole->rank; back++) {
        cpu_walk_axis axis = {(size_t)whole->dims[whole->rank - back]};
        for (size_t i = 0; i < count && i < CPU_WALK_OPERANDS; i++) {
            const ulna_shape *shape = &operands[i]->shape;
            if (back <= shape->rank && shape->dims[shape->rank - back] != 1) {
                axis.strides[i] = inner_counts[i] ? inner_counts[i] : 1;
                inner_counts[i] = axis.strides[i] * (ptrdiff_t)axis.length;
            }
        }
        ulna_cpu_walk_add(walk, axis);
    }
}

void ulna_cpu_walk_cut(cpu_walk *walk, size_t size, size_t most_columns) {
    while (walk->rank < 2) {
        walk->axes[walk->rank++].length = 1;
    }
    walk->columns = ulna_max_size(1, ulna_min_size(walk->axes[0].length, most_columns));
    walk->rows = ulna_max_size(1, size / walk->columns);
    walk->tasks = ulna_divide_up(walk->axes[0].length, walk->columns) *
                  ulna_divide_up(walk->axes[1].length, walk->rows);
    for (size_t axis = 2; axis < walk->rank; axis++) {
        walk->tasks *= walk->axes[axis].length;
    }
}

cpu_piece ulna_cpu_walk_piece(const cpu_walk *walk, size_t task) {
    cpu_piece piece = {walk->rows, walk->columns};
    for (size_t i = 0; i < walk->rank; i++) {
        const cpu_walk_axis *axis = &walk->axes[i];
        size_t position = 0;
        if (i < 2) {
            size_t *size = i == 0 ? &piece.columns : &piece.rows;
            if (*size < axis->length) {
                const size_t count = ulna_divide_up(axis->length, *size);
                position = task % count * *size;
                task /= count;
            }
            *size = ulna_min_size(*size, axis->length - position);
        } else {
            position = task % axis->length;
            task /= axis->length;
        }
        for (size_t operand = 0; operand < CPU_WALK_OPERANDS; operand++) {
            piece.starts[operand] += (ptrdiff_t)position * axis->strides[operand];
        }
    }
    return piece;
}
