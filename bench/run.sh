#!/usr/bin/env bash
# Prints the tables of docs/performance.md. Run it on an idle machine.
# ALL_ROWS=FILE also keeps the rows of the peers that were not the best.
# usage: bench/run.sh BUILD_DIRECTORY [allreduce|crowded|collectives|bfloat16|launch|kernel_launch|failures|simulator|forecast|hosts|dsm|dsm_card|card|bus|routines|gemm|gemm_ranks|gemm_card|plans|plans_card|torch|torch_card|python]...
set -euo pipefail
bin=$1/bin
shift

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
# MPI allocates temporary buffers in every call; this keeps them from being mapped afresh each time.
export MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=2000000000

rig=$(realpath "$(dirname "$0")/../tests/cluster/rig.sh")

# over_tcp RANKS ALGORITHM COMMAND...: on two hosts, with shared memory inside each, and Open MPI's allreduce
# algorithm of that number (0 is its own choice). Each rank keeps to one of two cores.
over_tcp() {
    local each=$(($1 / 2))
    # shellcheck disable=SC2016
    "$rig" up 2 mpirun.openmpi -n "$1" --host node0:$each,node1:$each --bind-to none \
        --mca plm_rsh_agent "$rig shell" --mca pml ob1 --mca btl self,vader,tcp --mca btl_tcp_disable_family 6 \
        --mca mpi_yield_when_idle $((each > 1)) --mca coll_tuned_use_dynamic_rules 1 \
        --mca coll_tuned_allreduce_algorithm "$2" \
        sh -c 'exec taskset -c $((OMPI_COMM_WORLD_RANK % 2)) "$@"' - "$(realpath "$3")" "${@:4}"
}

# peer NAME RANKS ARGUMENT...
peer() {
    local name=$1 ranks=$2
    shift 2
    case $name in
    openmpi) mpirun.openmpi -n "$ranks" "$bin/bench_openmpi" "$@" ;;
    openmpi-sm) mpirun.openmpi -n "$ranks" --mca coll_sm_priority 100 "$bin/bench_openmpi" "$@" ;;
    openmpi-yield)
        taskset -c 0,1 mpirun.openmpi -n "$ranks" --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 \
            "$bin/bench_openmpi" "$@"
        ;;
    openmpi-bound)
        taskset -c 0,1 mpirun.openmpi -n "$ranks" --oversubscribe --map-by core --bind-to core:overload-allowed \
            --mca mpi_yield_when_idle 1 "$bin/bench_openmpi" "$@"
        ;;
    tcp-*) over_tcp "$ranks" "${name#tcp-}" "$bin/bench_openmpi" "$@" ;;
    mpich) mpirun.mpich -n "$ranks" -bind-to core "$bin/bench_mpich" "$@" ;;
    esac | sed "s/\$/  $name/"
}

# Each run has Tutti beside one peer; the best peer at a point is the one that gives the lowest ratio.
# against_best "PEER..." RANKS OPERATIONS SIZES
against_best() {
    local peers=$1 name
    shift
    printf '%-16s %3s %10s %12s %12s %7s %10s  %s\n' operation n bytes 'Tutti us' 'peer us' ratio 'barrier ns' peer
    for name in $peers; do
        peer "$name" "$@"
    done | tee -a "${ALL_ROWS:-/dev/null}" | awk '{ key = $1 " " $3 }
        !(key in best) { order[++count] = key }
        !(key in best) || $6 < best[key] { best[key] = $6; row[key] = $0 }
        END { for (i = 1; i <= count; i++) print row[order[i]] }'
}

table_allreduce() {
    against_best "openmpi openmpi-sm mpich" 2 allreduce 8,1K,32K,100000,256K,1000000,1M,4M,16M,50000000,128M
}

table_crowded() {
    local ranks
    for ranks in 4 8; do
        against_best "openmpi-yield openmpi-bound mpich" $ranks allreduce 8,1K,32K,100000,1M,16M
    done
}

table_collectives() {
    against_best "openmpi openmpi-sm mpich" 2 all 1K,16M
}

table_bfloat16() {
    echo "the peer is Tutti's bfloat16 allreduce of as many bytes"
    peer openmpi 2 allreduce 8,1K,32K,1M,16M,128M bfloat16
}

# PYTHON names an interpreter that has NumPy; by default, the one that `make test` has set up.
table_python() {
    local ranks
    for ranks in 1 2; do
        PYTHONPATH=$bin/../python "$bin/tutti" run -n $ranks "${PYTHON:-$bin/../python-tests/bin/python}" -B \
            "$(dirname "$0")/python_calls.py"
    done
}

microseconds() {
    local start=${EPOCHREALTIME/[.,]/}
    "$@"
    echo $((${EPOCHREALTIME/[.,]/} - start))
}

median() {
    sort -g | awk '{ value[NR] = $1 } END { print value[int((NR + 1) / 2)] }'
}

table_launch() {
    local runs
    runs=$(for _ in $(seq 41); do
        echo "$(microseconds "$bin/tutti" run -n 2 --devices cpu "$bin/bench_empty")" \
            "$(microseconds mpirun.mpich -n 2 "$bin/bench_empty_mpich")"
    done)
    echo "tutti run $(awk '{ print $1 }' <<<"$runs" | median) us," \
        "mpirun.mpich $(awk '{ print $2 }' <<<"$runs" | median) us," \
        "ratio $(awk '{ print $2 / $1 }' <<<"$runs" | median)"
}

table_failures() {
    "$bin/bench_failures" cpu 2
    "$bin/bench_failures" cpu 8
}

# What each host's interface sends for a 64 MiB allreduce on 2+2 ranks, headers and start-up included.
traffic() {
    # shellcheck disable=SC2016
    "$rig" up 2 bash -c '"$0" ranks 2+2 "$1" bench allreduce --as-rank -b 64M -e 64M -w 0 --iters 4 -c 0 >/dev/null &&
        cat /sys/class/net/port[01]/statistics/rx_bytes' "$rig" "$bin/tutti" |
        awk '{ printf "node%d sent %.4f times the message\n", NR - 1, $1 / 4 / 2^26 }'
}

# How long after a firewall has cut a host off the first rank says so.
cut_off() {
    # shellcheck disable=SC2016
    "$rig" up 2 bash -c '"$0" ranks 2+2 "$1" bench barrier --as-rank --iters 100000000 2>&1 >/dev/null |
        { sleep 2; "$0" cut 1; start=$EPOCHREALTIME; read -r words; echo "$start $EPOCHREALTIME $words"; }' \
        "$rig" "$bin/tutti" | awk '{ seconds = $2 - $1; $1 = $2 = ""; printf "after %.1f s:%s\n", seconds, $0 }'
}

table_hosts() {
    against_best "tcp-0 tcp-3 tcp-4 tcp-6" 2 allreduce 8,1000000,1M,64M
    against_best "tcp-0 tcp-3 tcp-4 tcp-6" 4 allreduce 1M,10000000,64M
    TUTTI_DEVICE=cpu traffic
    TUTTI_DEVICE=cpu cut_off
    TUTTI_EMULATE_HOSTS=2 "$bin/bench_failures" cpu 2
    TUTTI_EMULATE_HOSTS=2 "$bin/bench_failures" cpu 8
}

table_dsm() {
    printf '%-34s %12s %12s %7s  %s\n' case 'Tutti us' 'peer us' ratio peer
    mpirun.openmpi -n 2 "$bin/bench_dsm" calls threads
    mpirun.openmpi -n 2 --mca coll_sm_priority 100 "$bin/bench_dsm" calls | sed -n 's/MPI_Barrier/&, coll sm/p'
    echo "two emulated hosts, over TCP on the loopback interface"
    TUTTI_EMULATE_HOSTS=2 mpirun.openmpi -n 2 --mca pml ob1 --mca btl self,tcp \
        --mca btl_tcp_if_include lo --mca osc pt2pt "$bin/bench_dsm" pages halos
}

table_dsm_card() {
    "$bin/tutti" run -n 2 --devices cuda:0,cpu "$bin/bench_dsm_card"
}

table_gemm() {
    "$bin/bench_gemm" cpu 2048 31
    POCL_AFFINITY=1 "$bin/bench_gemm_opencl" 1024 7
}

table_gemm_ranks() {
    local hosts shape
    printf '%5s %5s %6s %3s %10s %10s %6s\n' ranks hosts side op GFLOP/s OpenBLAS ratio
    for shape in "4096 9 NN" "4096 5 TN" "4096 5 NT" "3001 9 NN"; do
        for hosts in 1 2; do
            # shellcheck disable=SC2086
            taskset -c 0,1 "$bin/tutti" run -n 2 --devices cpu --emulate-hosts $hosts "$bin/bench_gemm_ranks" $shape
        done
    done
}

table_gemm_card() {
    "$bin/bench_gemm" card 16384 7
}

# 1 GiB of float32, then sides that are no multiple of anything.
table_routines() {
    "$bin/bench_routines" 16384 16384 cuda opencl:gpu
    "$bin/bench_routines" 10007 26821 cuda opencl:gpu
}

table_kernel_launch() {
    "$bin/bench_kernel_launch"
}

table_bus() {
    "$bin/tutti" run -n 2 --devices cuda:0,cpu "$bin/bench_bus" pinned 8,16K,1M,256M
    "$bin/tutti" run -n 2 --devices cuda:0,cpu "$bin/bench_bus" pageable 8,64K,1M,16M
}

table_plans() {
    local run=("$bin/tutti" run -n 2 --devices cpu "$bin/bench_plans")
    echo "ranks, bytes, algorithm, time, and its ratio to the first; the shipped one again shows the noise"
    "${run[@]}" 8,1K one_shot my_one_shot one_shot
    "${run[@]}" 32K,1000000,16M two_shot my_two_shot two_shot
    "${run[@]}" 1M ring my_ring ring
}

table_plans_card() {
    "$bin/tutti" run -n 8 --devices cuda:0 "$bin/bench_plans" 1M direct my_ring my_ring@host
}

table_card() {
    local ranks
    "$bin/tutti" run -n 2 --devices cuda:0 "$bin/bench_card" allreduce 8,32K,1000000,1M,16M,256M,1G
    for ranks in 2 8; do
        "$bin/tutti" run -n $ranks --devices cuda:0 "$bin/bench_card" all 256M
    done
}

# with_torch BINDING ARGUMENT...
with_torch() {
    local python=${PYTHON:-$("$(dirname "$0")/../scripts/torch-environment.sh" "$bin/..")}
    PYTHONPATH=$bin/../python "$bin/tutti" run -n 2 --bind "$1" "$python" "$(dirname "$0")/versus_gloo.py" --ddp "${@:2}"
}

table_torch() {
    with_torch none
    with_torch auto
}

table_torch_card() {
    with_torch none --device cuda --sizes 1048576,268435456 --batches 5
}

table_simulator() {
    "$bin/tutti" simulate --validate
}

table_forecast() {
    local topology ranks job
    for topology in gpu-cluster infiniband-cluster; do
        for ranks in 1024 16384; do
            job=("$bin/tutti" simulate allreduce -t "$topology" -n "$ranks")
            "${job[@]}" -a hierarchical_short -b 1K | sed -n '1p;3p'
            "${job[@]}" -a hierarchical -b 1K -e 1M -f 1024 | sed -n '3,4p'
            /usr/bin/time -f 'simulated in %e s and %M KiB' "${job[@]}" -a hierarchical -b 1G | sed -n 3p
        done
    done
}

if [ $# -eq 0 ]; then
    set -- allreduce crowded collectives bfloat16 launch kernel_launch failures simulator hosts gemm gemm_ranks plans
    if "$bin/tutti" run -n 1 --devices cuda:0 true 2>/dev/null; then
        set -- "$@" card dsm_card bus routines gemm_card plans_card
    fi
fi
for table; do
    echo "== $table"
    "table_$table"
done
