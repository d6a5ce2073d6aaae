/* Our OpenSSL provider, for programs that build it in with OSSL_PROVIDER_add_builtin. */
#ifndef PQTESTBED_PROVIDER_H
#define PQTESTBED_PROVIDER_H

#include <openssl/core.h>

int pqtestbed_provider_init(const OSSL_CORE_HANDLE *handle, const OSSL_DISPATCH *in,
                            const OSSL_DISPATCH **out, void **context);

#endif
