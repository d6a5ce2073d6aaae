/* Times every operation of one algorithm, and checks that their results fit together. */
#ifndef PRIMITIVES_MEASUREMENT_H
#define PRIMITIVES_MEASUREMENT_H

#include "scheme.h"
#include "stopwatch.h"

enum { MOST_OPERATIONS = 3 };

typedef struct {
    size_t public_key_bytes;
    size_t output_bytes;             /* the server's share, or the longest signature that was made */
    timing timings[MOST_OPERATIONS]; /* unused ones have no name */
} measurement;

/* Each gives NULL, or says what went wrong. */
const char *measure_key_exchange(measurement *result, const scheme *algorithm, uint64_t duration_ns);
const char *measure_signature(measurement *result, const scheme *algorithm, uint64_t duration_ns);

#endif
