/* OpenSSL doesn't tell a key manager which of its algorithms is wanted. So each row of the table gets a pair
 * of functions of its own, which know the row's index. */
#include "context.h"

/* Applies `each` to 1000 to 1499. The leading 1 keeps the digits from being read as octal. */
// clang-format off
#define TEN(each, n) \
    each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) \
    each(n##5) each(n##6) each(n##7) each(n##8) each(n##9)
#define HUNDRED(each, n) \
    TEN(each, n##0) TEN(each, n##1) TEN(each, n##2) TEN(each, n##3) TEN(each, n##4) \
    TEN(each, n##5) TEN(each, n##6) TEN(each, n##7) TEN(each, n##8) TEN(each, n##9)
#define EVERY_ROW(each) \
    HUNDRED(each, 10) HUNDRED(each, 11) HUNDRED(each, 12) HUNDRED(each, 13) HUNDRED(each, 14)
// clang-format on
_Static_assert(MAX_ALGORITHMS == 500, "EVERY_ROW must cover the table");

#define DEFINE(n)                                                                                            \
    static void *new_key_##n(void *provider) {                                                               \
        return keymgmt_new_key(provider, (n) - 1000);                                                        \
    }                                                                                                        \
    static void *new_generator_##n(void *provider, int selection, const OSSL_PARAM params[]) {               \
        (void)params;                                                                                        \
        return keymgmt_new_generator(provider, (n) - 1000, selection);                                       \
    }
EVERY_ROW(DEFINE)

#define LIST(n) {new_key_##n, new_generator_##n},
const struct constructors constructors[MAX_ALGORITHMS] = {EVERY_ROW(LIST)};
