/* A real TLS exchange: the handshake, its checks, and a fetch if there is one. */
#ifndef S_TIMER_LIVE_H
#define S_TIMER_LIVE_H

#include "http.h"
#include "suite.h"

enum { NO_PAGE = -1 };

struct live;

/* With `for_ticket` it makes a full handshake, and leaves the server's ticket with the suite. */
struct live *live_new(struct suite *, int fd, int64_t page_bytes, bool for_ticket);
/* Go on until the socket would block (PENDING) or the exchange is over. */
enum outcome live_advance(struct live *, struct sample *);
void live_free(struct live *);

#endif
