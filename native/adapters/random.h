/* Randomness for sources that let us supply it. */
#ifndef PQTESTBED_ADAPTERS_RANDOM_H
#define PQTESTBED_ADAPTERS_RANDOM_H

#include <openssl/rand.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* From the generator that OpenSSL's own algorithms use. Callers have no way to hear of a failure. */
static inline void fill_randomly(uint8_t *out, size_t length) {
    if (RAND_priv_bytes_ex(NULL, out, length, 0) != 1) {
        fputs("pqtestbed: OpenSSL's random generator failed\n", stderr);
        abort();
    }
}

#endif
