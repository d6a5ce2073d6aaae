#include "cycles.h"

#include <linux/perf_event.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <x86intrin.h>
#define FALLBACK_NAME "tsc"
#define FALLBACK_READ() __rdtsc()
#else
#define FALLBACK_NAME NULL
#define FALLBACK_READ() 0
#endif

static int perf_counter = -1;

void cycles_open(void) {
    /* Pinned, so that the kernel does not share the counter out and leave gaps in our count. */
    struct perf_event_attr event = {.type = PERF_TYPE_HARDWARE,
                                    .size = sizeof event,
                                    .config = PERF_COUNT_HW_CPU_CYCLES,
                                    .pinned = 1,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1};
    perf_counter = (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
    /* Some hypervisors offer a counter that stands still. */
    uint64_t first = cycles_read();
    if (perf_counter >= 0 && cycles_read() == first) {
        close(perf_counter);
        perf_counter = -1;
    }
}

const char *cycles_counter_name(void) {
    return perf_counter >= 0 ? "perf" : FALLBACK_NAME;
}

uint64_t cycles_read(void) {
    if (perf_counter < 0) {
        return FALLBACK_READ();
    }
    uint64_t count = 0;
    return read(perf_counter, &count, sizeof count) == sizeof count ? count : 0;
}
