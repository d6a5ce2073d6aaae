/* Choosing a back end. This file is compiled for the baseline CPU. */
#include "backend.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static const lwe_backend none = {.name = "none"};

static const lwe_backend *choose(const char *wanted) {
    return !wanted || !*wanted || strcmp(wanted, "portable") == 0 ? &lwe_portable : &none;
}

static const lwe_backend *chosen(void) {
    /* Threads that race here all store the same value. */
    static _Atomic(const lwe_backend *) cached;
    const lwe_backend *backend = atomic_load(&cached);
    if (!backend) {
        backend = choose(getenv("LWE_BACKEND"));
        atomic_store(&cached, backend);
    }
    return backend;
}

const lwe_backend *lwe_backend_in_use(void) {
    const lwe_backend *backend = chosen();
    return backend == &none ? NULL : backend;
}

const char *lwe_backend_name(void) {
    return chosen()->name;
}
