// A small network with all that a session keeps: open shapes, packed weights, threads, a shape that
// depends on data, and a loop.
#ifndef ULNA_TESTS_RELIABILITY_SUBJECT_H
#define ULNA_TESTS_RELIABILITY_SUBJECT_H

#include "support/fixture.h"

enum { SUBJECT_SIZES = 24 }; // more than a session has plans for

// Also sets the options: the default backends, on two threads.
void build_subject(fixture *f);

// Runs it at one of the sizes, and gives a hash of its outputs, or 0 if it failed.
uint64_t run_subject(ulna_session *session, size_t size);

// How many times to repeat something: `many` if ULNA_LONG_TESTS is set, and else `few`.
size_t repeats(size_t few, size_t many);

#endif
