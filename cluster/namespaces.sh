#!/usr/bin/env bash
# A Ray cluster of three hosts on one Linux machine, with no route out. Needs root, iproute2, and `ray` on the PATH.
#
#   namespaces.sh run [COMMAND...]   start a head and nodes 2 and 3, run COMMAND (or a shell) on the head, remove it all
#
# Within that command, `--address auto` joins the cluster, and these try its faults:
#
#   namespaces.sh kill N             end every process of node N at once
#   namespaces.sh cut N              take its link down
#   namespaces.sh start N            start node N (2 to 254) afresh
#
# Host N is 10.77.0.N. Each has its own processes, and its own disk in /run/local; other files are shared.
# The head has no CPUs to offer; each node has NODE_CPUS (default 1).
set -euo pipefail

readonly HEAD=10.77.0.1
readonly RAY_OPTIONS=(--disable-usage-stats --object-store-memory=500000000)

fail() {
    echo "namespaces.sh: $1" >&2
    exit 2
}

make_network() {
    mount -t tmpfs tmpfs /run
    ip link set lo up
    ip link add name hosts type bridge
    ip address add "$HEAD/24" dev hosts
    ip link set hosts up
}

add_host() {
    local name=node$1
    ip netns add "$name"
    ip link add name "$name" type veth peer name eth0 netns "$name"
    ip link set "$name" master hosts up
    ip -n "$name" address add "10.77.0.$1/24" dev eth0
    ip -n "$name" link set eth0 up
    ip -n "$name" link set lo up
}

start_head() {
    make_network
    mkdir /run/local /run/home /run/nodes
    export HOME=/run/home RAY_TMPDIR=/run/local RAY_ADDRESS=$HEAD:6379
    echo '{}' >~/ray_bootstrap_config.yaml # with it, Ray asks no metadata server which cloud this is
    export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL='' RAY_AUTH_MODE=token
    RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
    export RAY_AUTH_TOKEN
    # A silent node counts as lost after about 13 s, not 60.
    # shellcheck disable=SC2034
    export RAY_health_check_period_ms=1000 RAY_health_check_timeout_ms=3000 RAY_health_check_failure_threshold=3

    ray start --head --node-ip-address=$HEAD --port=6379 --num-cpus=0 --include-dashboard=false "${RAY_OPTIONS[@]}" \
        </dev/null >/run/nodes/1.log 2>&1 || fail "the head did not start: $(cat /run/nodes/1.log)"
}

launch_node() {
    local name=node$1
    if [[ -e /run/netns/$name ]]; then
        kill_node "$1"
        ip link delete "$name"
        ip netns delete "$name"
    fi
    add_host "$1"
    : >"/run/nodes/$1.log"
    # shellcheck disable=SC2016
    PYTHONUNBUFFERED=1 setsid ip netns exec "$name" unshare --pid --fork --mount-proc --kill-child \
        bash -c 'mount -t tmpfs tmpfs /run/local && ray start "$@"; exit' - --block --address="$RAY_ADDRESS" \
        --node-ip-address="10.77.0.$1" --num-cpus="${NODE_CPUS:-1}" "${RAY_OPTIONS[@]}" \
        </dev/null >"/run/nodes/$1.log" 2>&1 &
    echo $! >"/run/nodes/$1.pid"
}

await_node() {
    until grep -q 'Ray runtime started' "/run/nodes/$1.log"; do
        kill -0 "$(cat "/run/nodes/$1.pid")" 2>/dev/null || fail "node $1 did not start: $(cat "/run/nodes/$1.log")"
        sleep 0.2
    done
}

kill_node() {
    [[ -e /run/nodes/$1.pid ]] || return 0
    kill -KILL "$(cat "/run/nodes/$1.pid")" 2>/dev/null || true
    rm "/run/nodes/$1.pid"
}

[[ ${BASH_SOURCE[0]} == "$0" ]] || return 0 # a script that sources this one gets only the functions

case ${1:-} in
run)
    command -v ray >/dev/null || fail "ray is not on the PATH; activate the environment first"
    exec unshare --net --pid --fork --mount-proc --kill-child bash "$0" inside "${@:2}"
    ;;
inside)
    [[ $$ == 1 ]] || fail "use 'run'"
    export INFOCONS_NAMESPACES=1
    start_head
    for node in 2 3; do launch_node $node; done
    for node in 2 3; do await_node $node; done
    shift
    "${@:-bash}"
    ;;
kill | cut | start)
    [[ -n ${INFOCONS_NAMESPACES:-} ]] || fail "'$1' works only within 'run'"
    [[ ${2:-} =~ ^[1-9][0-9]{0,2}$ && $2 -ge 2 && $2 -le 254 ]] || fail "'$1' needs a node's number, 2 to 254"
    case $1 in
    kill) kill_node "$2" ;;
    cut) ip link set "node$2" down ;;
    start)
        launch_node "$2"
        await_node "$2"
        ;;
    esac
    ;;
*) fail "usage: namespaces.sh run [COMMAND...] | kill N | cut N | start N" ;;
esac
