/* Prints the JSON document that docs/guides/devices.md describes, piece by piece. */
#ifndef PRIMITIVES_REPORT_H
#define PRIMITIVES_REPORT_H

#include "measurement.h"

void report_begin(uint64_t duration_ns);
void report_algorithm(const char *name, const scheme *algorithm, const measurement *result);
void report_end(void);

#endif
