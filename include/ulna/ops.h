// Every operator's descriptor and builder function.
#ifndef ULNA_OPS_H
#define ULNA_OPS_H

#include <ulna/ops/attention.h>
#include <ulna/ops/blocks.h>
#include <ulna/ops/control.h>
#include <ulna/ops/custom.h>
#include <ulna/ops/detection.h>
#include <ulna/ops/elementwise.h>
#include <ulna/ops/indexing.h>
#include <ulna/ops/matrix.h>
#include <ulna/ops/moving.h>
#include <ulna/ops/normalizing.h>
#include <ulna/ops/pooling.h>
#include <ulna/ops/random.h>
#include <ulna/ops/recurrent.h>
#include <ulna/ops/reducing.h>
#include <ulna/ops/sampling.h>
#include <ulna/ops/shaping.h>
#include <ulna/ops/signal.h>
#include <ulna/ops/trees.h>

#endif
