/* Starts and stops a provider, and lists what it offers (provider-base(7)). */
#include "context.h"

#include <stdio.h>
#include <string.h>

#define PROPERTIES "provider=pqtestbed"
#define PUBLIC PROPERTIES ",structure=SubjectPublicKeyInfo"
#define PRIVATE PROPERTIES ",structure=PrivateKeyInfo"

/* What is offered for every algorithm of a kind. Key managers take their functions from the slot. */
static const struct offer {
    int operation;
    enum kind kind;
    const char *properties;
    const OSSL_DISPATCH *functions;
} offers[] = {
    {OSSL_OP_KEYMGMT, KIND_KEX, PROPERTIES, NULL},
    {OSSL_OP_KEYMGMT, KIND_SIG, PROPERTIES, NULL},
    {OSSL_OP_KEM, KIND_KEX, PROPERTIES, kem_functions},
    {OSSL_OP_SIGNATURE, KIND_SIG, PROPERTIES, signature_functions},
    {OSSL_OP_ENCODER, KIND_SIG, PUBLIC ",output=der", public_der_encoder},
    {OSSL_OP_ENCODER, KIND_SIG, PUBLIC ",output=pem", public_pem_encoder},
    {OSSL_OP_ENCODER, KIND_SIG, PRIVATE ",output=der", private_der_encoder},
    {OSSL_OP_ENCODER, KIND_SIG, PRIVATE ",output=pem", private_pem_encoder},
    {OSSL_OP_ENCODER, KIND_SIG, PROPERTIES ",output=text", text_encoder},
    {OSSL_OP_DECODER, KIND_SIG, PUBLIC ",input=der", public_decoder},
    {OSSL_OP_DECODER, KIND_SIG, PRIVATE ",input=der", private_decoder},
};

static bool add_offer(struct provider *provider, const struct offer *offer) {
    OSSL_ALGORITHM **list = &provider->offers[offer->operation];
    size_t length = 0;
    while (*list != NULL && (*list)[length].algorithm_names != NULL) {
        length++;
    }
    OSSL_ALGORITHM *grown = OPENSSL_realloc(*list, (length + provider->table.count + 1) * sizeof *grown);
    if (grown == NULL) {
        return false;
    }
    for (size_t index = 0; index < provider->table.count; index++) {
        const struct algorithm *algorithm = &provider->table.algorithms[index];
        const struct slot *slot = &provider->slots[index];
        bool ours = !is_openssls_own(algorithm) || offer->operation == OSSL_OP_KEYMGMT;
        if (algorithm->kind == offer->kind && ours) {
            const OSSL_DISPATCH *functions = offer->functions != NULL ? offer->functions : slot->keymgmt;
            grown[length++] = (OSSL_ALGORITHM){slot->names, offer->properties, functions, NULL};
        }
    }
    grown[length] = (OSSL_ALGORITHM){0};
    *list = grown;
    return true;
}

/* X.509 finds a signature algorithm, and its key type, by OID. */
static bool register_oid(const struct algorithm *algorithm, const OSSL_CORE_HANDLE *handle,
                         const OSSL_DISPATCH *in) {
    OSSL_FUNC_core_obj_create_fn *create = NULL;
    OSSL_FUNC_core_obj_add_sigid_fn *add_signature = NULL;
    for (; in->function_id != 0; in++) {
        if (in->function_id == OSSL_FUNC_CORE_OBJ_CREATE) {
            create = OSSL_FUNC_core_obj_create(in);
        } else if (in->function_id == OSSL_FUNC_CORE_OBJ_ADD_SIGID) {
            add_signature = OSSL_FUNC_core_obj_add_sigid(in);
        }
    }
    if (create == NULL || add_signature == NULL ||
        !create(handle, algorithm->oid, algorithm->name, algorithm->name) ||
        !add_signature(handle, algorithm->oid, "", algorithm->oid)) {
        return FAIL("%s: could not register OID %s; does another provider have this name?", algorithm->name,
                    algorithm->oid);
    }
    return true;
}

/* libssl takes a signature algorithm only from the provider that has its key type, and then reads that type's
 * name as an OID. So to bring OpenSSL's own SLH-DSA into TLS we offer a key type, never used, whose name is
 * SLH-DSA's OID with a leading zero in the last arc: another name, but the same OID. */
static void name_slot(struct slot *slot, const struct algorithm *algorithm) {
    const char *oid = algorithm->oid;
    if (oid == NULL) {
        snprintf(slot->names, sizeof slot->names, "%s", algorithm->name);
    } else if (is_openssls_own(algorithm)) {
        const char *last_arc = strrchr(oid, '.') + 1;
        snprintf(slot->names, sizeof slot->names, "%.*s0%s", (int)(last_arc - oid), oid, last_arc);
    } else {
        snprintf(slot->names, sizeof slot->names, "%s:%s", algorithm->name, oid);
    }
}

static bool set_up(struct provider *provider, const OSSL_CORE_HANDLE *handle, const OSSL_DISPATCH *in) {
    provider->library = OSSL_LIB_CTX_new_child(handle, in);
    provider->lock = CRYPTO_THREAD_lock_new();
    provider->slots = OPENSSL_zalloc(provider->table.count * sizeof *provider->slots);
    if (provider->library == NULL || provider->lock == NULL || provider->slots == NULL) {
        return false;
    }
    for (size_t index = 0; index < provider->table.count; index++) {
        const struct algorithm *algorithm = &provider->table.algorithms[index];
        struct slot *slot = &provider->slots[index];
        if (algorithm->oid != NULL && !is_openssls_own(algorithm) && !register_oid(algorithm, handle, in)) {
            return false;
        }
        name_slot(slot, algorithm);
        keymgmt_fill_functions(slot->keymgmt, constructors[index]);
    }
    for (size_t index = 0; index < sizeof offers / sizeof *offers; index++) {
        if (!add_offer(provider, &offers[index])) {
            return false;
        }
    }
    return true;
}

static void tear_down(void *context) {
    struct provider *provider = context;
    for (int operation = 0; operation <= OSSL_OP__HIGHEST; operation++) {
        OPENSSL_free(provider->offers[operation]);
    }
    OPENSSL_free(provider->slots);
    CRYPTO_THREAD_lock_free(provider->lock);
    OSSL_LIB_CTX_free(provider->library);
    OPENSSL_free(provider);
}

static const OSSL_ALGORITHM *query_operation(void *context, int operation, int *no_cache) {
    const struct provider *provider = context;
    *no_cache = 0;
    return operation >= 0 && operation <= OSSL_OP__HIGHEST ? provider->offers[operation] : NULL;
}

static int get_params(void *context, OSSL_PARAM params[]) {
    const struct provider *provider = context;
    OSSL_PARAM *name = OSSL_PARAM_locate(params, OSSL_PROV_PARAM_NAME);
    OSSL_PARAM *status = OSSL_PARAM_locate(params, OSSL_PROV_PARAM_STATUS);
    return (name == NULL || OSSL_PARAM_set_utf8_ptr(name, provider->table.provider_name)) &&
           (status == NULL || OSSL_PARAM_set_int(status, 1));
}

int provider_start(struct table table, const OSSL_CORE_HANDLE *handle, const OSSL_DISPATCH *in,
                   const OSSL_DISPATCH **out, void **context) {
    static const OSSL_DISPATCH functions[] = {
        FUNCTION(PROVIDER_TEARDOWN, tear_down),
        FUNCTION(PROVIDER_GET_PARAMS, get_params),
        FUNCTION(PROVIDER_QUERY_OPERATION, query_operation),
        FUNCTION(PROVIDER_GET_CAPABILITIES, provider_get_capabilities),
        OSSL_DISPATCH_END,
    };
    struct provider *provider = OPENSSL_zalloc(sizeof *provider);
    if (provider == NULL) {
        return 0;
    }
    provider->table = table;
    if (!set_up(provider, handle, in)) {
        tear_down(provider);
        return 0;
    }
    *out = functions;
    *context = provider;
    return 1;
}
