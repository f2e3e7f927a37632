/* Lesson 3: two ranks swap a number, with a planted fault that a run does not show. */
#include "course.h"

int main(void)
{
    tutti_comm *world = join();
    int mine = tutti_comm_rank(world), peer = mine ^ 1, theirs;

    check(tutti_send(&mine, 1, TUTTI_I32, peer, world, NULL));
    check(tutti_recv(&theirs, 1, TUTTI_I32, peer, world, NULL));
    show("swapped", &theirs, 1, world);
    check(tutti_comm_destroy(world));
    return 0;
}
