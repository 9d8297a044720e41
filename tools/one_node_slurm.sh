#!/usr/bin/env bash
# Start a one-node Slurm on loopback, run a command, and stop it again. It needs root, and Debian's slurm-wlm.
#
#     tools/one_node_slurm.sh .venv/bin/pytest -k real_slurm
set -euo pipefail
state=$(mktemp -d)
chmod 755 "$state"
trap 'kill $(jobs -p); wait; rm -rf "$state"' EXIT

export SLURM_CONF="$state/slurm.conf" DGLAB_TEST_SLURM=1
cat > "$SLURM_CONF" <<CONF
ClusterName=dglab
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MpiDefault=none
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$(nproc)
PartitionName=local Nodes=localhost Default=YES
CONF

# The daemons listen on the address of the host's name, so they get a private name: localhost.
on_loopback() { exec unshare --uts sh -c 'hostname localhost && exec "$@"' - "$@"; }
mungekey --keyfile="$state/munge.key"
munged --foreground --force --key-file="$state/munge.key" --socket="$state/munge.socket" \
    --pid-file="$state/munge.pid" --seed-file="$state/munge.seed" 2> "$state/log" &
timeout 10 sh -c "until [ -S $state/munge.socket ]; do sleep 0.2; done"
on_loopback slurmctld -D 2>> "$state/log" &
on_loopback slurmd -D -N localhost 2>> "$state/log" &
timeout 60 sh -c 'until sinfo --noheader | grep -q idle; do sleep 1; done' || { cat "$state/log"; exit 1; }
"$@"
