/* What the operations ask of a running provider. */
#include "context.h"

const struct recipe *provider_recipe(struct provider *provider, size_t index) {
    struct recipe *recipe = &provider->slots[index].recipe;
    if (!CRYPTO_THREAD_write_lock(provider->lock)) {
        return NULL;
    }
    bool ready = recipe->algorithm != NULL ||
                 recipe_prepare(recipe, &provider->table.algorithms[index], provider->library);
    CRYPTO_THREAD_unlock(provider->lock);
    return ready ? recipe : NULL;
}
