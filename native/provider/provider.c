#include "provider.h"

int pqtestbed_provider_init(const OSSL_CORE_HANDLE *handle, const OSSL_DISPATCH *in,
                            const OSSL_DISPATCH **out, void **context) {
    static const OSSL_DISPATCH functions[] = {OSSL_DISPATCH_END};
    (void)in;
    *out = functions;
    *context = (void *)handle;
    return 1;
}
