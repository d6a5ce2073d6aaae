/* What a ClientHello holds beyond the least that a handshake needs. */
#ifndef S_TIMER_CLIENT_HELLO_H
#define S_TIMER_CLIENT_HELLO_H

#include "suite.h"

/* False if OpenSSL refuses. */
bool client_hello_configure(struct suite *, const struct suite_options *);
/* With its record header. */
hello_writer client_hello_over_tcp;
/* Pad it to the suite's `hello_bytes`. A new ticket changes how much that takes. */
void client_hello_fit(struct suite *);
/* One ClientHello, made once. Sending it again costs the client nothing, and the server as much as ever. */
size_t client_hello_bytes(struct suite *, const char **bytes);

#endif
