/* QUIC's packet protection (RFC 9001) on OpenSSL. protection.c has what ngtcp2's crypto/shared.c asks for. */
#ifndef S_TIMER_QUIC_PROTECTION_H
#define S_TIMER_QUIC_PROTECTION_H

#include <ngtcp2/ngtcp2_crypto.h>
#include <openssl/ssl.h>

/* Fill in the algorithms of a TLS cipher suite. NULL if QUIC can't use it. */
ngtcp2_crypto_ctx *protection_for(ngtcp2_crypto_ctx *, uint32_t cipher_id);

#endif
