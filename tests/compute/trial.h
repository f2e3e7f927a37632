/* One product with exact inputs, checked against a plain reference. */
#ifndef TESTS_COMPUTE_TRIAL_H
#define TESTS_COMPUTE_TRIAL_H

#include "support/test.h"

typedef struct {
    tutti_gemm_args args;   /* but for the scalars, the matrices and the leading dimensions */
    int alpha[2], beta[2];  /* imaginary parts count only for complex types */
    size_t gaps[3];         /* elements between the rows or columns of A, B and C */
    tutti_device *homes[3]; /* where each lies; null for malloc's memory */
    bool together;          /* all three lie in one allocation, at the first home */
    size_t tile_side;       /* 0 for Tutti's choice */
    uint64_t seed;
} trial;

/* The types of the inputs and of C; the first four have no 16-bit type. */
enum { TYPE_PAIRS = 8 };
extern const tutti_dtype type_pairs[TYPE_PAIRS][2];

/* Matrices of up to `side` elements each way, each with one of the `homes`. */
trial trial_random(uint64_t seed, size_t side, tutti_device *const *homes, size_t home_count);

/* Matrices that must not be read hold NaN, as do all gaps. With a stream, the inputs reach their homes only
 * in its order. Any thread may call it: it returns false, with a message, rather than failing the test. */
bool trial_passes_on(const trial *t, tutti_device *const *devices, size_t count, tutti_stream *stream);
bool trial_passes(const trial *t, tutti_device *device, tutti_stream *stream);

/* Random trials with tiny tiles, with null streams and with a stream of each device in turn. */
void run_tiled_trials(tutti_device *const *devices, size_t count, tutti_device *const *homes,
                      size_t home_count, uint64_t trials);

/* What must hold on every device; `*state` is the device. */
void every_type_order_and_transpose_is_exact(void **state);
void random_products_are_exact(void **state);
void narrow_inputs_are_summed_wide(void **state);
void float32_keeps_all_its_bits(void **state);
void results_repeat_bit_for_bit(void **state);
void queued_products_wait_their_turn(void **state);
void tiled_products_are_exact(void **state);
void queued_tiles_wait_their_turn(void **state);

#define TESTS_FOR_EVERY_DEVICE                                                                              \
    cmocka_unit_test(every_type_order_and_transpose_is_exact), cmocka_unit_test(random_products_are_exact), \
        cmocka_unit_test(narrow_inputs_are_summed_wide), cmocka_unit_test(float32_keeps_all_its_bits),      \
        cmocka_unit_test(results_repeat_bit_for_bit), cmocka_unit_test(queued_products_wait_their_turn),    \
        cmocka_unit_test(tiled_products_are_exact), cmocka_unit_test(queued_tiles_wait_their_turn)

/* Runs random trials on several threads at once, half of them with streams, and half in tiles. */
void run_trials_on_threads(tutti_device *const *devices, size_t count);

/* Exits as skipped if the device's BLAS is not installed. */
void require_blas(tutti_device *device);

#endif
