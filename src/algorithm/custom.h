/* The algorithms and operators that a program has registered. Each registration is one `algorithm` with one
 * collective, numbered after those that ship, and never goes away. */
#ifndef ALGORITHM_CUSTOM_H
#define ALGORITHM_CUSTOM_H

#include "algorithm/algorithm.h"
#include "plan/msccl.h"

enum { CUSTOM_MOST = 1024, CUSTOM_NAME_BYTES = 64 };

/* Of all algorithms, shipped and registered. */
int algorithm_total(void);
const algorithm *algorithm_at(int number);

/* The number of the registration of `name` for `kind`, which may be COLLECTIVE_OPERATOR; else -1. */
int custom_find(const char *name, collective kind);

bool custom_name_is_valid(const char *name);

/* Appends " name" for each name that is registered. */
void custom_list(text *out);

/* The collective of a registration. */
collective custom_kind(const algorithm *which);

/* The MSCCL file that it was loaded from, or null. */
const msccl_file *custom_file(const algorithm *which);

const tutti_operator *custom_operator(const algorithm *which);
const algorithm *operator_algorithm(const tutti_operator *which);
bool operator_rooted(const tutti_operator *which);

/* The stated result, which lasts as long as the process. Only the first call for a size and a root waits or
 * allocates. */
tutti_status operator_shape(const tutti_operator *which, int size, int root, const plan_shape **shape);

/* What stands for an algorithm in a fingerprint, where it must mean the same to every process: a shipped
 * one's number, or else some bits of the name and, in the lowest LABEL_PLAN_BITS, of the plan's digest. */
enum { LABEL_PLAN_BITS = 12, LABEL_BITS = 31 };
uint32_t algorithm_label(int number, uint64_t digest);

/* The first algorithm with that label's name, or -1. */
int algorithm_with_label(uint32_t label);

/* Registers a file's plan, proven or not, under a name made from its own. */
tutti_status custom_load_unproven(const char *path, int *number);

/* As algorithm_build. */
tutti_status custom_build(const algorithm *which, const plan_call *call, plan **built);

/* Proves a registration's plan in each placement that it claims. Gives the last, unless `proven` is null. */
tutti_status custom_prove(const algorithm *which, const plan_call *call, plan_verdict *verdict,
                          plan **proven);

#endif
