// What pqtestbed-supervise says of its command. servers/command.py and s_timer/command/driver.c read it.
#ifndef SUPERVISE_REPORT_H
#define SUPERVISE_REPORT_H

#include <stddef.h>
#include <stdint.h>

enum { TAIL_BYTES = 32768, STILL_RUNNING = 256, FLOODED = 257 };

struct report {
    int64_t status; // One of the above, an exit status, or a signal's number with a minus sign.
    int64_t ended_ns;
    int64_t cpu_ns;
    char tail[TAIL_BYTES]; // The end of its output. The message is cut to fit.
};

#endif
