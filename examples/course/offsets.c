/* Lesson 5: each rank has some records for one file, and learns where its own end. */
#include "course.h"
#include "scan.h"

int main(void)
{
    tutti_operator *scan;

    check(scan_register(&scan));
    tutti_comm *world = join();
    int records = 10 * (tutti_comm_rank(world) + 1), end;

    check(tutti_operator_call(scan, &records, &end, 1, TUTTI_I32, TUTTI_SUM, 0, world, NULL));
    show("records", &records, 1, world);
    show("end", &end, 1, world);
    check(tutti_comm_destroy(world));
    return 0;
}
