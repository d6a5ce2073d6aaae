/* A stapled OCSP response, which the leaf's issuer must have signed itself. Its dates are not checked. */
#ifndef S_TIMER_OCSP_H
#define S_TIMER_OCSP_H

#include <openssl/ssl.h>
#include <stdbool.h>

/* Ask for one. A response that does not vouch for the leaf then ends the handshake. */
bool ocsp_ask(SSL_CTX *);
bool ocsp_is_stapled(SSL *);

#endif
