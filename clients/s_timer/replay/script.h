/* One side of a recorded connection, played over a real socket with timers in place of compute.
 *
 * A script is steps separated by spaces: wN writes and rN reads N bytes, cN computes for N ns, h marks
 * the end of the handshake, f the first byte, and x closes. The client's first four bytes are the
 * script's number, which tells the server its own part.
 */
#ifndef S_TIMER_SCRIPT_H
#define S_TIMER_SCRIPT_H

#include "core/sample.h"

struct script;
struct step;

struct player {
    const struct step *step;
    uint32_t script;
    bool handshake_only;
    int64_t step_bytes_done;
    uint64_t bytes_sent, bytes_received;
    int64_t busy_until_ns; /* not 0 while it computes: advance it again then */
};

/* Numbers must count from 0, in the order in which scripts are added. */
struct script *script_add(uint32_t number, const char *steps);
/* NULL if there is none. */
const struct script *script_numbered(uint32_t number);
void player_start(struct player *, const struct script *);
enum outcome player_advance(struct player *, int fd, struct sample *);

#endif
