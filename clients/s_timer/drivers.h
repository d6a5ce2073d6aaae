/* Every way of connecting. */
#ifndef S_TIMER_DRIVERS_H
#define S_TIMER_DRIVERS_H

#include "core/driver.h"

/* Load the module that PQTESTBED_DRIVERS names, if any. Its `module_drivers` end with NULL. */
void drivers_init(void);
/* Exits if there is none of that name. */
const struct driver *driver_named(const char *name);

#endif
