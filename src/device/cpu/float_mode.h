/* Shields reductions from the caller's rounding mode, flush-to-zero and floating-point traps. */
#ifndef DEVICE_CPU_FLOAT_MODE_H
#define DEVICE_CPU_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)
#define FLOAT_MODE_DEFAULT 0x1f80U
#define FLOAT_MODE_CONTROLS 0xffc0U /* MXCSR without its sticky exception flags */

static inline uint64_t float_mode_get(void)
{
    return __builtin_ia32_stmxcsr();
}

static inline void float_mode_set(uint64_t mode)
{
    __builtin_ia32_ldmxcsr((unsigned)mode);
}
#elif defined(__aarch64__)
#define FLOAT_MODE_DEFAULT 0U
#define FLOAT_MODE_CONTROLS UINT64_MAX

static inline uint64_t float_mode_get(void)
{
    uint64_t mode;

    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void float_mode_set(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
#include <fenv.h>

#define FLOAT_MODE_DEFAULT ((uint64_t)FE_TONEAREST)
#define FLOAT_MODE_CONTROLS UINT64_MAX

static inline uint64_t float_mode_get(void)
{
    return (uint64_t)fegetround();
}

static inline void float_mode_set(uint64_t mode)
{
    fesetround((int)mode);
}
#endif

/* Returns what float_mode_leave needs. Writing the register is slow, so the usual mode is only read. */
static inline uint64_t float_mode_enter(void)
{
    uint64_t mode = float_mode_get();

    if ((mode & FLOAT_MODE_CONTROLS) != FLOAT_MODE_DEFAULT)
        float_mode_set(FLOAT_MODE_DEFAULT);
    return mode;
}

static inline void float_mode_leave(uint64_t mode)
{
    if ((mode & FLOAT_MODE_CONTROLS) != FLOAT_MODE_DEFAULT)
        float_mode_set(mode);
}

#endif
