/* Lesson 6: offsets.c with its buffers and its work on the rank's device. */
#include "course.h"
#include "scan.h"

int main(void)
{
    tutti_operator *scan;

    check(scan_register(&scan));
    tutti_comm *world = join();
    int records = 10 * (tutti_comm_rank(world) + 1), end;
    tutti_device *device = tutti_comm_device(world);
    tutti_stream *stream;
    void *in, *out;

    check(tutti_malloc(device, sizeof records, &in));
    check(tutti_malloc(device, sizeof end, &out));
    check(tutti_stream_create(device, &stream));

    check(tutti_memcpy(in, &records, sizeof records, stream));
    check(tutti_operator_call(scan, in, out, 1, TUTTI_I32, TUTTI_SUM, 0, world, stream));
    check(tutti_memcpy(&end, out, sizeof end, stream));
    check(tutti_stream_wait(stream));

    show("records", &records, 1, world);
    show("end", &end, 1, world);
    check(tutti_comm_destroy(world));
    tutti_stream_destroy(stream);
    tutti_free(in);
    tutti_free(out);
    return 0;
}
