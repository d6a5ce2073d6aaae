#include "pack.h"

#include <string.h>

#include "backends/kernel.h"

KERNEL uint64_t load_big_endian(const uint8_t *bytes) {
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return __builtin_bswap64(value);
}

KERNEL void store_big_endian(uint8_t *bytes, uint64_t value) {
    value = __builtin_bswap64(value);
    memcpy(bytes, &value, sizeof value);
}

KERNEL void swap_bytes(uint8_t *restrict to, const uint8_t *restrict from, size_t word_count) {
    for (size_t i = 0; i < word_count; i++) {
        uint16_t word;
        memcpy(&word, from + 2 * i, 2);
        word = (uint16_t)(word << 8 | word >> 8);
        memcpy(to + 2 * i, &word, 2);
    }
}

/* Eight entries make `bits` bytes. The first four lie within the first eight bytes and the others within the
 * last eight, so two overlapping 64-bit accesses cover them. */
KERNEL void pack_narrow(uint8_t *restrict bytes, const uint16_t *restrict words, size_t count,
                        unsigned bits) {
    for (; count > 0; count -= 8, words += 8, bytes += bits) {
        uint64_t first = 0, last = 0;
        UNROLLED for (unsigned i = 0; i < 4; i++) {
            first = first << bits | (words[i] & ((1U << bits) - 1));
            last = last << bits | (words[4 + i] & ((1U << bits) - 1));
        }
        store_big_endian(bytes, first << (64 - 4 * bits));
        store_big_endian(bytes + bits - 8, first << (4 * bits) | last);
    }
}

KERNEL void unpack_narrow(uint16_t *restrict words, const uint8_t *restrict bytes, size_t count,
                          unsigned bits) {
    for (; count > 0; count -= 8, words += 8, bytes += bits) {
        uint64_t first = load_big_endian(bytes), last = load_big_endian(bytes + bits - 8);
        UNROLLED for (unsigned i = 0; i < 4; i++) {
            words[i] = (first >> (64 - (i + 1) * bits)) & ((1U << bits) - 1);
            words[4 + i] = (last >> ((3 - i) * bits)) & ((1U << bits) - 1);
        }
    }
}

/* 15 bits is the common narrow width, and gets code with constant shifts. */
void lwe_pack(uint8_t *restrict bytes, const uint16_t *restrict words, size_t count, unsigned bits) {
    if (bits == 16) {
        swap_bytes(bytes, (const uint8_t *)words, count);
    } else if (bits == 15) {
        pack_narrow(bytes, words, count, 15);
    } else {
        pack_narrow(bytes, words, count, bits);
    }
}

void lwe_unpack(uint16_t *restrict words, const uint8_t *restrict bytes, size_t count, unsigned bits) {
    if (bits == 16) {
        swap_bytes((uint8_t *)words, bytes, count);
    } else if (bits == 15) {
        unpack_narrow(words, bytes, count, 15);
    } else {
        unpack_narrow(words, bytes, count, bits);
    }
}
