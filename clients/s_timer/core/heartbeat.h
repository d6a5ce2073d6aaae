/* Notices when this process stands still, whether or not anything is due meanwhile. */
#ifndef S_TIMER_HEARTBEAT_H
#define S_TIMER_HEARTBEAT_H

#include <stdint.h>

struct pause {
    int64_t from_ns, until_ns;
    int64_t still_ns; /* how much of that span was spent in pauses */
};

void heartbeat_start(void);
/* For a wait of the event loop's own thread, which the heartbeat can't see. A short one is ignored. */
void heartbeat_note_wait(int64_t from_ns);
/* The span of all pauses since the last call, or zeros. */
struct pause heartbeat_take_pause(void);

#endif
