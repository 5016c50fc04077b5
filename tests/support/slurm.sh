#!/bin/sh
# Runs a command beside a real one-node Slurm: slurm.sh COMMAND...
# The daemons bind every address, so they get a network namespace of their own. They end with the process namespace.
set -eu
if [ -z "${REPLAB_IN_NAMESPACE:-}" ]; then
    REPLAB_IN_NAMESPACE=1 exec unshare --net --pid --fork --mount-proc --kill-child sh "$0" "$@"
fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo

home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
chmod 755 "$home"
mkdir "$home/state" "$home/spool"
head -c 1024 /dev/urandom > "$home/key"
chmod 400 "$home/key"
munged --force --key-file="$home/key" --socket="$home/munge" --pid-file="$home/munge.pid" \
    --log-file="$home/munge.log" --seed-file="$home/munge.seed"

export SLURM_CONF="$home/slurm.conf"
cat > "$SLURM_CONF" <<CONF
ClusterName=replab
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$home/munge
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
SlurmctldLogFile=$home/slurmctld.log
SlurmdLogFile=$home/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
KillWait=5
GresTypes=gpu
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
PartitionName=quiet Nodes=ALL Hidden=YES MaxTime=INFINITE State=UP
CONF
# Slurm hands these out as it would GPUs.
printf 'Name=gpu File=/dev/%s\n' null zero > "$home/gres.conf"
slurmctld
slurmd
tries=60
until [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ]; do
    tries=$((tries - 1))
    [ "$tries" -gt 0 ] || { cat "$home"/*.log; exit 1; }
    sleep 1
done
"$@"
