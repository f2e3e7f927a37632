/* A user's program, built against an installed Tutti as C and as C++. */
#include <stdio.h>
#include <tutti.h>

/* The library has a function of this name too, which must stay its own. */
int parse_size(void)
{
    return 0;
}

int main(void)
{
    tutti_comm *world;

    if (tutti_init(NULL, &world) != TUTTI_OK) {
        fprintf(stderr, "%s\n", tutti_last_error());
        return 1;
    }
    int value = tutti_comm_rank(world) + 1;
    tutti_status status = tutti_allreduce(&value, &value, 1, TUTTI_I32, TUTTI_SUM, world, NULL);
    if (status == TUTTI_OK && tutti_comm_rank(world) == 0)
        printf("%d\n", value);
    return tutti_comm_destroy(world) != TUTTI_OK || status != TUTTI_OK || parse_size();
}
