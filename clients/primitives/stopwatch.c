#include "stopwatch.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "cycles.h"

enum { FEWEST_ROUNDS = 3, MOST_ROUNDS = 2000000 };

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(double *values, size_t count) {
    qsort(values, count, sizeof *values, ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static void sum_up(timing *result, double *times_ns) {
    double sum = 0, squares = 0;
    for (size_t i = 0; i < result->count; i++) {
        sum += times_ns[i];
    }
    result->mean_ns = sum / (double)result->count;
    for (size_t i = 0; i < result->count; i++) {
        squares += (times_ns[i] - result->mean_ns) * (times_ns[i] - result->mean_ns);
    }
    result->deviation_ns = sqrt(squares / (double)(result->count - 1));
    result->median_ns = median(times_ns, result->count);
}

bool stopwatch_time(timing *result, const char *name, operation *run, void *state, uint64_t duration_ns) {
    /* Only the pages that get used take up memory. */
    static double times_ns[MOST_ROUNDS], cycles[MOST_ROUNDS];
    *result = (timing){.name = name};
    if (!run(state, 0)) {
        return false;
    }
    size_t count = 0;
    uint64_t deadline_ns = now_ns() + duration_ns;
    while (count < FEWEST_ROUNDS || (count < MOST_ROUNDS && now_ns() < deadline_ns)) {
        /* The counter is read outside the clock, because reading it may be a system call. */
        uint64_t start_cycles = cycles_read();
        uint64_t start_ns = now_ns();
        if (!run(state, count + 1)) {
            return false;
        }
        times_ns[count] = (double)(now_ns() - start_ns);
        cycles[count] = (double)(cycles_read() - start_cycles);
        count++;
    }
    result->count = count;
    result->median_cycles = median(cycles, count);
    sum_up(result, times_ns);
    return true;
}

size_t stopwatch_kept(const timing *result) {
    return result->count + 1 < KEPT_RESULTS ? result->count + 1 : KEPT_RESULTS;
}
