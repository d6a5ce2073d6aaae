/* The best cycle counter that this machine lets us read. */
#ifndef PRIMITIVES_CYCLES_H
#define PRIMITIVES_CYCLES_H

#include <stdint.h>

void cycles_open(void);

/* "perf": the core's cycles in user mode. "tsc": x86's time-stamp counter, which ticks at a fixed rate
 * whatever the core's clock does. NULL: there is none, and cycles_read gives 0. */
const char *cycles_counter_name(void);

uint64_t cycles_read(void);

#endif
