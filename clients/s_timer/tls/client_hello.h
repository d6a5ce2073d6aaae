/* What a ClientHello holds beyond the least that a handshake needs. */
#ifndef S_TIMER_CLIENT_HELLO_H
#define S_TIMER_CLIENT_HELLO_H

#include <openssl/ssl.h>
#include <stdbool.h>

struct hello_padding {
    size_t wanted_bytes; /* of the whole hello, or 0 */
    size_t filler_bytes;
};

/* False if OpenSSL refuses. Each later hello of the context has the filler that `padding` then names. */
bool client_hello_configure(SSL_CTX *, struct hello_padding *, bool as_a_browser);
/* Choose the filler that brings a hello of that size up to the one wanted. */
void client_hello_pad(struct hello_padding *, size_t unpadded_bytes, bool before_early_data);

#endif
