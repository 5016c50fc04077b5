#!/bin/sh
# Runs a command beside a real Slurm cluster of two nodes: slurm.sh COMMAND...
#
# The command and the controller share one network namespace, and each node has another. A bridge joins the three,
# and nothing joins them to this machine's network. Each node also has its own host name and process ids, so killing
# the process in $SLURM_HOME/NODE.pid ends everything on that node at once, as a power cut would. All share the disk.
set -eu
if [ -z "${REPLAB_IN_NAMESPACE:-}" ]; then
    REPLAB_IN_NAMESPACE=1 exec unshare --net --pid --fork --mount-proc --kill-child sh "$0" "$@"
fi
subnet=10.77.0
ip link set lo up
ip link add cluster type bridge
ip address add $subnet.100/24 dev cluster
ip link set cluster up

home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
chmod 755 "$home"
mkdir "$home/state"
head -c 1024 /dev/urandom > "$home/key"
chmod 400 "$home/key"
munged --force --key-file="$home/key" --socket="$home/munge" --pid-file="$home/munge.pid" \
    --log-file="$home/munge.log" --seed-file="$home/munge.seed"

export SLURM_HOME="$home" SLURM_CONF="$home/slurm.conf"
cat > "$SLURM_CONF" <<CONF
ClusterName=replab
SlurmctldHost=$(hostname -s)($subnet.100)
SlurmUser=root
AuthInfo=socket=$home/munge
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/%n-spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/%n-slurmd.pid
SlurmctldLogFile=$home/slurmctld.log
SlurmdLogFile=$home/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
KillWait=5
SlurmdTimeout=15
ReturnToService=2
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
GresTypes=gpu
NodeName=node1 NodeAddr=$subnet.1 CPUs=2 RealMemory=4000 Gres=gpu:2
NodeName=node2 NodeAddr=$subnet.2 CPUs=2 RealMemory=4000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP LLN=YES
PartitionName=urgent Nodes=ALL PriorityTier=2 MaxTime=INFINITE State=UP
PartitionName=quiet Nodes=node1 Hidden=YES MaxTime=INFINITE State=UP
CONF
# Slurm hands these out as it would GPUs.
printf 'Name=gpu File=/dev/%s\n' null zero > "$home/gres.conf"
slurmctld

for number in 1 2; do
    node=node$number
    mkdir "$home/$node-spool"
    # Process 1 is this script, which is where the bridge is.
    unshare --net --uts sh -euc "
        hostname $node
        ip link add eth0 type veth peer name $node netns 1
        nsenter --target 1 --net ip link set $node master cluster up
        ip address add $subnet.$number/24 dev eth0
        ip link set eth0 up
        ip link set lo up
        exec unshare --pid --fork --mount-proc --kill-child sh -c 'slurmd -D -N $node & wait'
    " >>"$home/$node.log" 2>&1 &
    echo $! > "$home/$node.pid"
done

tries=120
until [ "$(sinfo --noheader --partition=main --format='%t %D' 2>/dev/null)" = "idle 2" ]; do
    tries=$((tries - 1))
    [ "$tries" -gt 0 ] || { cat "$home"/*.log; exit 1; }
    sleep 0.5
done
"$@"
