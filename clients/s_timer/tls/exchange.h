/* A real TLS exchange: the handshake, its checks, and a fetch if there is one. */
#ifndef S_TIMER_EXCHANGE_H
#define S_TIMER_EXCHANGE_H

#include "http.h"
#include "suite.h"

struct exchange;

/* With `for_ticket` it makes a full handshake, and leaves the server's ticket with the suite. */
struct exchange *exchange_new(struct suite *, int fd, int64_t page_bytes, bool for_ticket);
/* Hold its reads and writes back as `stretch` says. */
void exchange_slow_down(struct exchange *, struct stretch *);
/* Go on until the socket would block (PENDING) or the exchange is over. */
enum outcome exchange_advance(struct exchange *, struct sample *, bool handshake_only);
void exchange_free(struct exchange *);

#endif
