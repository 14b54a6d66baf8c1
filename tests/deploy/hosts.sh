#!/usr/bin/env bash
# Runs a command on a network with no route out, whose hosts 10.77.0.2 and 10.77.0.3 a stand-in for ssh reaches.
# Each host has its own address, home and folder for Ray. Start this as the first process of new namespaces:
#
#   unshare --net --pid --fork --mount-proc --kill-child hosts.sh FOLDER COMMAND...
#
# FOLDER gets the hosts' files, and must lie outside /run.
set -euo pipefail
[[ $$ == 1 ]] || exit 2

# shellcheck source=cluster/namespaces.sh
source "$(dirname "$0")/../../cluster/namespaces.sh"
make_network
mkdir /run/hosts /run/bin
mount --bind "$1" /run/hosts

for n in 1 2 3; do
    mkdir -p "/run/hosts/10.77.0.$n/"{.ssh,tmp}
    echo '{}' >"/run/hosts/10.77.0.$n/ray_bootstrap_config.yaml" # with it, Ray asks no metadata server
    printf 'export PATH=%q\n' "/run/bin:$PATH" >"/run/hosts/10.77.0.$n/.bashrc"
done
for n in 2 3; do
    add_host "$n"
    # Ray learns a host's address from its default route. This one ends at the bridge, which has none.
    ip -n "node$n" route add default via "$HEAD"
done

cat >/run/bin/ssh <<'END'
#!/usr/bin/env bash
while [[ $1 == -* ]]; do
    [[ $1 == -[iol] ]] && shift
    shift
done
host=${1#*@}
shift
cd "/run/hosts/$host" || exit 255
exec nsenter "--net=/run/netns/node${host##*.}" env -i HOME="$PWD" RAY_TMPDIR="$PWD/tmp" PATH="$PATH" bash -c "$*"
END
chmod +x /run/bin/ssh

export HOME=/run/hosts/10.77.0.1 RAY_TMPDIR=/run/hosts/10.77.0.1/tmp TMPDIR=/run/hosts/10.77.0.1/tmp PATH=/run/bin:$PATH
touch ~/.ssh/key
shift
"$@"
