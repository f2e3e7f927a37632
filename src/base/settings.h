/* The TUTTI_* environment variables. */
#ifndef BASE_SETTINGS_H
#define BASE_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>

#include "tutti/status.h"

/* X(name after TUTTI_, kind, default, choices, help) */
#define SETTING_LIST(X)                                                                                      \
    X(DEVICE, TEXT, "auto", "",                                                                              \
      "the rank's device; KIND:auto deals out a kind's; auto is cuda:auto, or else the CPU")                 \
    X(DEVICE_PLUGINS, TEXT, "", "", "more device plug-ins: files KIND.so or their folders, between colons")  \
    X(ALGORITHM, TEXT, "auto", "", "force an algorithm: ring, or allreduce=ring,broadcast=binomial_tree")    \
    X(TUNING, TEXT, "", "", "a file from `tutti tune`, whose measured choices replace the model's")          \
    X(REDUCE_ORDER, CHOICE, "canonical", "canonical|any",                                                    \
      "any also admits algorithms whose bits depend on size and rank count")                                 \
    X(ENGINE, CHOICE, "auto", "auto|host|device|vendor",                                                     \
      "for ranks on cards: host always stages, device uses no NCCL or its like, vendor insists on that")     \
    X(TIMEOUT, SECONDS, "600", "", "seconds without progress before a call fails; inf waits for ever")       \
    X(WARN_AFTER, SECONDS, "30", "", "seconds without progress before one warning names the missing ranks")  \
    X(SCRATCH, SIZE, "32M", "",                                                                              \
      "the most scratch memory that a rank uses for one communicator, from 1M to 4G")                        \
    X(LOG, CHOICE, "warn", "off|warn|info|debug",                                                            \
      "what goes to standard error; info says which algorithms run")                                         \
    X(TRACE, TEXT, "", "", "a file for a timeline of all ranks, which Perfetto opens")                       \
    X(SIMD, CHOICE, "auto", "auto|plain|avx2|avx512|neon",                                                   \
      "the instructions that reductions use on the CPU")                                                     \
    X(BLAS, TEXT, "", "", "the CBLAS library to load; by default OpenBLAS, then the system's")               \
    X(GEMM_MEMORY, SIZE, "0", "",                                                                            \
      "the most memory that a matrix product takes on a device; 0 is half of it")                            \
    X(CACHE_DIR, TEXT, "", "",                                                                               \
      "where compiled kernels are kept; by default $XDG_CACHE_HOME/tutti or ~/.cache/tutti")                 \
    X(HOST_TIMEOUT, SECONDS, "10", "", "seconds in which no rank of another host answers before it is lost") \
    X(DSM_CACHE, SIZE, "0", "",                                                                              \
      "the most that a host caches of a shared memory; 0 is a quarter of its memory")                        \
    X(DSM_DEVICE_CACHE, SIZE, "0", "",                                                                       \
      "the most that a rank keeps of closed views on a device; 0 is an eighth of its memory")                \
    X(DSM_FAULTS, CHOICE, "auto", "auto|userfaultfd|mprotect",                                               \
      "how shared memory notices accesses; naming a way applies it on one host too")                         \
    X(EMULATE_HOSTS, TEXT, "", "",                                                                           \
      "split the ranks into hosts that share no memory: a number, or sizes as in 3+2+1")                     \
    X(INTERFACE, TEXT, "", "",                                                                               \
      "the network interface between hosts; by default the one that reaches rank 0")                         \
    X(ROOT, TEXT, "", "", "host:port, where rank 0 listens for ranks that were started by hand")             \
    X(JOB_KEY, TEXT, "", "", "a secret that the ranks of such a job share")                                  \
    X(RANK, TEXT, "", "", "set by `tutti run`, or by hand: this process's rank")                             \
    X(SIZE, TEXT, "", "", "set by `tutti run`, or by hand: the number of ranks")                             \
    X(JOURNAL, TEXT, "", "", "set by `tutti check`: where the ranks note their calls")                       \
    X(JOB, TEXT, "", "", "set by `tutti run`: where the ranks meet")

typedef enum {
#define X(id, ...) SETTING_##id,
    SETTING_LIST(X)
#undef X
        SETTING_COUNT
} setting;

typedef enum { SETTING_KIND_TEXT, SETTING_KIND_CHOICE, SETTING_KIND_SECONDS, SETTING_KIND_SIZE } setting_kind;

typedef struct {
    const char *name;
    setting_kind kind;
    const char *fallback, *choices, *help;
} setting_info;

extern const setting_info setting_table[SETTING_COUNT];

/* The environment's value, or the default where it is unset or empty. Never null. */
const char *setting_text(setting which);
tutti_status setting_choice(setting which, int *index);
tutti_status setting_seconds(setting which, double *seconds);
tutti_status setting_size(setting which, size_t *bytes);

/* Refuses the first malformed value; text settings are checked by those who use them. Warns, once in a
 * process, of TUTTI_* names that are no setting. */
tutti_status settings_check(void);

#endif
