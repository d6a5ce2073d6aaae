/* The entry point of pqtestbed.so, which nginx and the openssl command load. */
#include "provider.h"

int OSSL_provider_init(const OSSL_CORE_HANDLE *handle, const OSSL_DISPATCH *in, const OSSL_DISPATCH **out,
                       void **context) {
    return pqtestbed_provider_init(handle, in, out, context);
}
