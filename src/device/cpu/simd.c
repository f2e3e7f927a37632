#include "device/cpu/simd.h"

#include <pthread.h>
#include <stdatomic.h>
#include <strings.h>

#include "base/error.h"
#include "base/settings.h"

#if defined(__x86_64__)
const simd_set *const simd_sets[] = {&simd_avx512, &simd_avx2, &simd_plain, NULL};
#elif defined(__AARCH64EL__)
const simd_set *const simd_sets[] = {&simd_neon, &simd_plain, NULL};
#else
const simd_set *const simd_sets[] = {&simd_plain, NULL};
#endif

static _Atomic(const simd_set *) chosen;
static saved_error refusal;

static const simd_set *best_set(void)
{
    for (const simd_set *const *set = simd_sets; *set; set++) {
        if ((*set)->supported())
            return *set;
    }
    return &simd_plain;
}

static const simd_set *set_in_use(void)
{
    const simd_set *set = atomic_load_explicit(&chosen, memory_order_relaxed);

    if (set)
        return set;
    /* A choice that simd_init makes meanwhile must stand. */
    atomic_compare_exchange_strong(&chosen, &set, best_set());
    return atomic_load(&chosen);
}

static tutti_status apply_setting(void)
{
    const char *name = setting_text(SETTING_SIMD);
    int index;

    TRY(setting_choice(SETTING_SIMD, &index));
    if (!strcasecmp(name, "auto"))
        return TUTTI_OK;
    for (const simd_set *const *set = simd_sets; *set; set++) {
        if (!strcasecmp(name, (*set)->name) && (*set)->supported()) {
            atomic_store(&chosen, *set);
            return TUTTI_OK;
        }
    }
    return error_set(TUTTI_ERR_UNSUPPORTED,
                     "TUTTI_SIMD is %s, which this processor lacks; its best set is %s", name,
                     best_set()->name);
}

static void apply_setting_once(void)
{
    tutti_status status = apply_setting();

    if (status)
        error_save(&refusal, status);
}

tutti_status simd_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, apply_setting_once);
    return refusal.status ? error_restore(&refusal) : TUTTI_OK;
}

const char *simd_name(void)
{
    return set_in_use()->name;
}

loop_fn reduce_loop_select(const loop_shape *shape)
{
    return set_in_use()->select_reduce(shape);
}

loop_fn relay_loop_select(const loop_shape *shape)
{
    return set_in_use()->select_relay ? set_in_use()->select_relay(shape) : NULL;
}

loop_fn copy_loop_select(const loop_shape *shape)
{
    return set_in_use()->select_copy(shape);
}
