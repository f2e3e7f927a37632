/* The wording of faults. Each is TUTTI_ERR_PLAN, with a text that starts with one of four kinds. */
#ifndef PLAN_FAULT_H
#define PLAN_FAULT_H

#include "base/error.h"
#include "plan/plan.h"

#define DEADLOCK "deadlock: "
#define RACE "race: "
#define OUT_OF_BOUNDS "out of bounds: "
#define WRONG_RESULT "wrong result: "

#define plan_fault(...) error_set(TUTTI_ERR_PLAN, __VA_ARGS__)

/* Returned by value, so that `name_step(p, i).text` lasts to the end of the expression that formats it. */
typedef struct {
    char text[160];
} plan_name;

/* "rank 2's step 5 (wait for signal 0 of rank 1, ring.c:31)" */
plan_name name_step(const plan *p, uint32_t number) __attribute__((cold));

/* The steps that this thread has named since plan_check last began: those of its fault. Returns how many. */
enum { FAULT_MAX_STEPS = 16 };
uint32_t fault_steps(const uint32_t **steps);
void faults_forget_steps(void);

/* "rank 2's scratch slot 3", "rank 2's output slice 7 (block 3, piece 1)" */
plan_name name_slice(const plan *p, plan_slice slice) __attribute__((cold));

static inline tutti_status fault_unwritten(const plan *p, uint32_t number, plan_slice slice)
{
    return plan_fault(WRONG_RESULT "%s reads %s before it is written in this round",
                      name_step(p, number).text, name_slice(p, slice).text);
}

#endif
