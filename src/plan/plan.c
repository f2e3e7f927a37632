#include "plan/plan.h"

#include <stdlib.h>

void plan_destroy(plan *p)
{
    if (!p)
        return;
    free(p->dialect);
    free(p->order);
    free(p->operands);
    free(p->steps);
    free(p->ranks);
    free(p);
}
