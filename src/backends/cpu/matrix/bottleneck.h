// Which convolutions can run with a depthwise one as a single layer, and when they should.
#ifndef ULNA_CPU_MATRIX_BOTTLENECK_H
#define ULNA_CPU_MATRIX_BOTTLENECK_H

#include "backends/cpu/matrix/unit.h"

#include <ulna/ops/matrix.h>

// The first or the last may have no layers.
typedef struct cpu_bottleneck {
    cpu_unit expand, depthwise, project;
} cpu_bottleneck;

bool ulna_cpu_can_expand(const cpu_model *model, const cpu_unit *unit, const cpu_unit *depthwise);
bool ulna_cpu_can_project(const cpu_model *model, const cpu_unit *depthwise, const cpu_unit *unit);

// Whether the tensors between the units would crowd the cache, while their weights fit in it.
bool ulna_cpu_bottleneck_pays(const cpu_model *model, const cpu_bottleneck *units);

#endif
