/* Handling secrets without branching on them, and without leaving them behind. */
#ifndef LWE_SECRET_H
#define LWE_SECRET_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Tells Valgrind that a value computed from secrets is published by design. Only the tests turn it on. */
#ifdef LWE_VALGRIND
#include <valgrind/memcheck.h>
#define DECLASSIFY(bytes, count) ((void)VALGRIND_MAKE_MEM_DEFINED(bytes, count))
#else
#define DECLASSIFY(bytes, count) ((void)0)
#endif

/* Hides a value's range from the optimiser, which could otherwise turn a mask back into a branch. */
static inline uint64_t opaque(uint64_t value) {
    __asm__ volatile("" : "+r"(value));
    return value;
}

/* Zero if and only if the two are equal. `count` is a multiple of 8. */
static inline uint64_t difference(const uint8_t *a, const uint8_t *b, size_t count) {
    uint64_t bits = 0;
    for (size_t i = 0; i < count; i += 8) {
        uint64_t x, y;
        memcpy(&x, a + i, 8);
        memcpy(&y, b + i, 8);
        bits |= x ^ y;
    }
    return opaque(bits);
}

static inline void copy_if_nonzero(uint8_t *to, const uint8_t *from, size_t count, uint64_t condition) {
    uint8_t mask = (uint8_t)opaque(0 - opaque((condition | (0 - condition)) >> 63));
    for (size_t i = 0; i < count; i++) {
        to[i] ^= mask & (to[i] ^ from[i]);
    }
}

/* A memset that the optimiser can't remove. */
static inline void wipe(void *bytes, size_t count) {
    memset(bytes, 0, count);
    __asm__ volatile("" : : "r"(bytes) : "memory");
}

void lwe_wipe_registers(void);

#endif
