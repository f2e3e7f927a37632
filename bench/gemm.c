/* tutti_gemm beside OpenBLAS, or beside cuBLAS and cuBLASXt.
 * usage: bench_gemm cpu|card SIDE ROUNDS */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "duel.h"

#define CUBLAS "libcublas.so.13"

static const float one = 1, zero = 0;
static tutti_device *cpu, *card;
static tutti_stream *default_stream;
static void *handle, *xt_handle;

static void require_cublas(int status)
{
    if (status) {
        fprintf(stderr, "cuBLAS failed with status %d\n", status);
        exit(EXIT_FAILURE);
    }
}

static void by_openblas(const contender *self)
{
    static void (*sgemm)(int, int, int, int, int, int, float, float *, int, float *, int, float, float *,
                         int);
    int n = (int)self->x.side;

    if (!sgemm)
        sgemm = (__typeof__(sgemm))peer_function("libopenblas.so.0", "cblas_sgemm");
    sgemm(102, 111, 111, n, n, n, 1, self->x.a, n, self->x.b, n, 0, self->x.c, n);
}

static void by_cublas(const contender *self)
{
    static int (*sgemm)(void *, int, int, int, int, int, const float *, float *, int, float *, int,
                        const float *, float *, int);
    int n = (int)self->x.side;

    if (!sgemm) {
        sgemm = (__typeof__(sgemm))peer_function(CUBLAS, "cublasSgemm_v2");
        require_cublas(((int (*)(void **))peer_function(CUBLAS, "cublasCreate_v2"))(&handle));
    }
    require_cublas(sgemm(handle, 0, 0, n, n, n, &one, self->x.a, n, self->x.b, n, &zero, self->x.c, n));
    require(tutti_stream_wait(default_stream));
}

static void by_cublas_xt(const contender *self)
{
    static int (*sgemm)(void *, int, int, size_t, size_t, size_t, const float *, float *, size_t, float *,
                        size_t, const float *, float *, size_t);
    size_t n = self->x.side;

    if (!sgemm)
        sgemm = (__typeof__(sgemm))peer_function(CUBLAS, "cublasXtSgemm");
    require_cublas(sgemm(xt_handle, 0, 0, n, n, n, &one, self->x.a, n, self->x.b, n, &zero, self->x.c, n));
}

static void duel_xt(operands x, const char *memory, const contender *peer)
{
    char name[64];

    if (!xt_handle) {
        require_cublas(((int (*)(void **))peer_function(CUBLAS, "cublasXtCreate"))(&xt_handle));
        require_cublas(((int (*)(void *, int, int *))peer_function(CUBLAS, "cublasXtDeviceSelect"))(
            xt_handle, 1, (int[]){0}));
    }
    for (int tile = 4096; tile <= 8192; tile *= 2) {
        require_cublas(((int (*)(void *, int))peer_function(CUBLAS, "cublasXtSetBlockDim"))(xt_handle, tile));
        snprintf(name, sizeof name, "(cuBLASXt, %s, tile %d)", memory, tile);
        duel(&(contender){name, x, .multiply = by_cublas_xt}, peer, 1);
    }
}

static void run_card(size_t side, int rounds)
{
    require(tutti_device_open("cuda:0", &card));
    require(tutti_stream_wrap(card, NULL, &default_stream));
    contender resident = {"resident", operands_make(side, tutti_malloc, card), .devices = {card}};
    contender pinned = {"pinned", operands_make(side, tutti_malloc_pinned, card), .devices = {card}};
    contender pageable = {"malloc", operands_make(side, NULL, NULL), .devices = {card}};
    contender peer = {"cuBLAS, resident", resident.x, .multiply = by_cublas};

    duel(&resident, &peer, rounds);
    duel(&pinned, &peer, rounds);
    duel(&pageable, &peer, rounds);
    duel(&(contender){"pinned, 1 GiB of the card", pinned.x, .devices = {card}, .memory_limit = "1G"}, &peer,
         rounds);
    duel(&(contender){"card and CPU, resident", resident.x, .devices = {card, cpu}}, &resident, rounds);
    duel(&(contender){"card and CPU, malloc", pageable.x, .devices = {card, cpu}}, &pageable, rounds);
    duel_xt(pinned.x, "pinned", &peer);
    duel_xt(pageable.x, "malloc", &peer);
}

int main(int argc, char **argv)
{
    size_t side = argc == 4 ? strtoul(argv[2], NULL, 10) : 0;
    int rounds = argc == 4 ? (int)strtol(argv[3], NULL, 10) : 0;

    if (!side || rounds < 1) {
        fprintf(stderr, "usage: bench_gemm cpu|card SIDE ROUNDS\n");
        return EXIT_FAILURE;
    }
    require(tutti_device_open("cpu", &cpu));
    if (!strcmp(argv[1], "card")) {
        run_card(side, rounds);
        return EXIT_SUCCESS;
    }
    operands x = operands_make(side, tutti_malloc, cpu);
    duel(&(contender){"resident", x, .devices = {cpu}}, &(contender){"OpenBLAS", x, .multiply = by_openblas},
         rounds);
    return EXIT_SUCCESS;
}
