/* Times a user's own client, from its first packet to its exit. */
#ifndef S_TIMER_COMMAND_DRIVER_H
#define S_TIMER_COMMAND_DRIVER_H

#include "core/driver.h"

/* Its settings: supervisor and job (see clients/supervise), tap (see tap.h), needs_tls, needs_certificate,
 * and perhaps expected_group. An address tells attempts apart, so one waits while another has the same. */
extern const struct driver command_driver;

/* Whether the program at the other end of its socket has closed that. What it still sent is dropped. */
bool peer_has_ended(struct connection *);

#endif
