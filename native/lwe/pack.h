/* Matrices on the wire: `bits` (11 to 16) for each entry, most significant first. `count` is a multiple of 8.
 */
#ifndef LWE_PACK_H
#define LWE_PACK_H

#include <stddef.h>
#include <stdint.h>

void lwe_pack(uint8_t *restrict bytes, const uint16_t *restrict words, size_t count, unsigned bits);
void lwe_unpack(uint16_t *restrict words, const uint8_t *restrict bytes, size_t count, unsigned bits);

#endif
