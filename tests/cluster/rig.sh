#!/usr/bin/env bash
# A cluster on one machine: network namespaces node0, node1, ... joined by a bridge. Node N has the interface
# eth0, with 10.77.0.N+1 and fd77::N+1. The cluster lives in namespaces of its own, so it reaches nothing else,
# and all of it, processes too, ends with its command. Where it can't be made, the status is 77.
#
# usage: rig.sh ranks SIZES COMMAND...   runs COMMAND as the ranks of one job, on hosts of these sizes: 3+2+1
#        rig.sh up COUNT COMMAND...      runs COMMAND on the bridge of COUNT hosts, where it may also use:
#        rig.sh on N COMMAND...          runs COMMAND on node N
#        rig.sh shell nodeN WORD...      does so as ssh would, for mpirun
#        rig.sh cut N, rig.sh mend N     makes a firewall drop all of node N's packets, and stop doing so
set -euo pipefail
rig=$(realpath "$0")
PATH=$PATH:/usr/sbin:/sbin

skip() {
    echo "skipped: $*" >&2
    exit 77
}

rig_up() {
    local isolate=(unshare --net --mount --pid --uts --fork --kill-child --mount-proc) reason
    command -v ip >/dev/null || skip "a cluster of namespaces needs iproute2"
    [ "$(id -u)" = 0 ] || isolate+=(--user --map-root-user)
    reason=$("${isolate[@]}" ip link add probe type bridge 2>&1) || skip "can't make network namespaces: $reason"
    CLUSTER_RIG=$1 exec "${isolate[@]}" "$rig" inside "$@"
}

add_hosts() {
    mount -t tmpfs rig /run
    mount -t sysfs rig /sys
    ip link set lo up
    ip link add switch up type bridge
    ip address add 10.77.0.254/24 dev switch
    hostname switch
    printf '127.0.0.1 localhost\n10.77.0.254 switch\n' >/run/hosts
    for ((n = 0; n < $1; n++)); do
        ip -batch - <<-END
			netns add node$n
			link add port$n up master switch type veth peer name eth0 netns node$n
		END
        ip -n "node$n" -batch - <<-END
			link set lo up
			link set eth0 up
			address add 10.77.0.$((n + 1))/24 dev eth0
		END
        ip -n "node$n" address add "fd77::$((n + 1))/64" dev eth0 nodad 2>/dev/null || true
        echo "10.77.0.$((n + 1)) node$n" >>/run/hosts
    done
    mount --bind /run/hosts /etc/hosts
    # An interface counts as running only a moment after it is set up.
    for ((n = 0, tries = 0; n < $1 && tries < 500; tries++)); do
        if [[ $(ip -n "node$n" link show eth0) == *"state UP"* && $(ip link show "port$n") == *"state UP"* ]]; then
            n=$((n + 1))
        else
            sleep 0.01
        fi
    done
}

# As the namespace's first process this shell reaps orphans, gets only the signals that it traps, and takes all
# others with it when it ends.
rig_inside() {
    trap 'exit 130' INT TERM HUP
    (set -e; add_hosts "$1") &
    wait $! || skip "can't join network namespaces by a bridge"
    "${@:2}" <&0 &
    wait $!
}

rig_on() {
    # shellcheck disable=SC2016
    exec ip netns exec "node$1" unshare --uts sh -c 'hostname "$0" && exec "$@"' "node$1" "${@:2}"
}

rig_shell() {
    while [[ $1 == -* ]]; do shift; done
    rig_on "${1#node}" sh -c "${*:2}"
}

rig_cut() {
    command -v nft >/dev/null || skip "cutting a host off needs nftables"
    ip netns exec "node$1" nft -f - <<-END || skip "can't set a firewall rule"
		table inet cut {
		    chain arriving { type filter hook input priority 0; iifname eth0 drop; }
		    chain leaving { type filter hook postrouting priority 0; oifname eth0 drop; }
		}
	END
}

rig_mend() {
    ip netns exec "node$1" nft delete table inet cut
}

# The status is that of the first rank, by number, that fails.
rig_ranks() {
    local sizes pids=() status=0 host pid
    IFS=+ read -ra sizes <<<"$1"
    [ -n "${CLUSTER_RIG-}" ] || rig_up ${#sizes[@]} "$rig" ranks "$@"
    export TUTTI_SIZE=$(($1)) TUTTI_ROOT=node0:29400 TUTTI_JOB_KEY=$RANDOM-$RANDOM-$$
    for host in "${!sizes[@]}"; do
        for ((n = 0; n < sizes[host]; n++)); do
            TUTTI_RANK=${#pids[@]} rig_on "$host" "${@:2}" &
            pids+=($!)
        done
    done
    for pid in "${pids[@]}"; do
        wait "$pid" 2>/dev/null || status=$((status ? status : $?))
    done
    return "$status"
}

usage() {
    sed -n 's/^# \(usage\|       \)/\1/p' "$rig" >&2
    exit 2
}

[[ ${2-} =~ ^(-.*|node[0-9]+|[0-9]+(\+[1-9][0-9]*)*)$ ]] || usage
[[ $# -gt 2 || $1 == cut || $1 == mend ]] || usage
case $1:${CLUSTER_RIG:+within} in
ranks:*) rig_ranks "${@:2}" ;;
up:*) rig_up "${@:2}" ;;
inside:within) rig_inside "${@:2}" ;;
on:within) rig_on "${@:2}" ;;
shell:within) rig_shell "${@:2}" ;;
cut:within) rig_cut "$2" ;;
mend:within) rig_mend "$2" ;;
*) usage ;;
esac
