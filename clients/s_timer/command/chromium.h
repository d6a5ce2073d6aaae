/* Times a request of Chromium's from its first packet. pqtestbed/chromium/pilot.py has it made. */
#ifndef S_TIMER_CHROMIUM_H
#define S_TIMER_CHROMIUM_H

#include "core/driver.h"

/* Its settings: pilot (the abstract name of its socket), expected (which is passed on to it) and tap (see
 * tap.h). An address tells attempts apart, so one waits while another has the same. */
extern const struct driver chromium_driver;

#endif
