// All that an application needs. Backends include <ulna/backend.h> as well.
#ifndef ULNA_ULNA_H
#define ULNA_ULNA_H

#include <ulna/formats.h>
#include <ulna/frame.h>
#include <ulna/model.h>
#include <ulna/network.h>
#include <ulna/ops.h>
#include <ulna/report.h>
#include <ulna/runtime.h>
#include <ulna/session.h>

#endif
