/* Stands in for our provider, built in or as a module, and offers nothing. */
#include <openssl/core.h>

int OSSL_provider_init(const OSSL_CORE_HANDLE *handle, const OSSL_DISPATCH *in, const OSSL_DISPATCH **out,
                       void **context) {
    static const OSSL_DISPATCH nothing[] = {OSSL_DISPATCH_END};
    (void)handle, (void)in;
    *out = nothing;
    *context = NULL;
    return 1;
}
