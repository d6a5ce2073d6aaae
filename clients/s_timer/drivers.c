#include "drivers.h"

#include "command/chromium.h"
#include "command/driver.h"
#include "core/loop.h"
#include "replay/driver.h"
#include "tls/driver.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static const struct driver *const built_in[] = {
    &tls_driver,           &tls_ticket_driver, &tls_hello_driver, &replay_driver,
    &replay_server_driver, &command_driver,    &chromium_driver,  NULL,
};
static const struct driver *const *loaded;

void drivers_init(void) {
    const char *path = getenv("PQTESTBED_DRIVERS");
    if (path == NULL) {
        return;
    }
    /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): whoever sets it could run anything. */
    void *module = dlopen(path, RTLD_NOW);
    loaded = module != NULL ? dlsym(module, "module_drivers") : NULL;
    if (loaded == NULL) {
        die_of_input("could not load PQTESTBED_DRIVERS", dlerror());
    }
}

static const struct driver *find(const struct driver *const *drivers, const char *name) {
    while (*drivers != NULL && strcmp((*drivers)->name, name) != 0) {
        drivers++;
    }
    return *drivers;
}

const struct driver *driver_named(const char *name) {
    const struct driver *found = find(built_in, name);
    found = found == NULL && loaded != NULL ? find(loaded, name) : found;
    if (found == NULL) {
        die_of_input("unknown driver", name);
    }
    return found;
}
