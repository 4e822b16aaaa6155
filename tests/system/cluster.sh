# shellcheck shell=bash
# What the *-cluster scripts share: hosts built from namespaces on one Debian machine, a user, and sshd.
# A script sets `scheduler` and `nodes`, sources this, defines `install_packages` and `up`, and calls `main`.
#
#   X-cluster up               start the cluster
#   X-cluster packages         fetch the Debian packages that it needs, which `up` also does
#   X-cluster down             stop it and delete CLUSTER_DIR, home directories included
#   X-cluster exec CMD...      run CMD on the login host as the ordinary user "hpc"
#   X-cluster outside CMD...   run CMD on the laptop as "hpc"; `ssh login` works there
#   X-cluster root HOST CMD... run CMD on any host as root, to drain or break things
#
# All hosts share the machine's files and process table, but neither the laptop nor the cluster sees
# the other's home. None has a route to the outside.
# CMD keeps the caller's environment and directory; "hpc" can write there only if its mode allows.
# All state and logs live in CLUSTER_DIR (default /tmp/X-cluster), one cluster per directory.
set -euo pipefail
: "${scheduler:?}" "${nodes:?}"

dir=$(realpath -m "${CLUSTER_DIR:-/tmp/$scheduler-cluster}")
ns=$scheduler-$(cksum <<<"$dir" | cut -d' ' -f1) # prefix of this cluster's namespace names
uid=4242
# shellcheck disable=SC2034 # each script installs them with its own
host_packages=(openssh-server openssh-client iproute2)
system_path=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

die() { echo "$scheduler-cluster: $*" >&2; exit 1; }

# enter HOST CMD...: become CMD on HOST. Only the network namespace is long-lived. The hostname
# and the mounts that replace parts of /etc are private to CMD and vanish with it.
# A script may add its own mounts and variables in $dir/enter.sh.
# shellcheck disable=SC2016 # the inner shell expands these
enter() {
  [[ -e /run/netns/$ns-$1 ]] || die "host $1 is not up"
  exec nsenter --net="/run/netns/$ns-$1" unshare --uts --mount bash -ec '
    dir=$1 side=cluster other=laptop
    hostname "$2"
    if [[ -e $dir/newer ]]; then mount -t overlay -o "ro,lowerdir=$dir/newer/usr:/usr" overlay /usr; fi
    if [[ $2 == laptop ]]; then side=laptop other=cluster; fi
    if [[ -e $dir/enter.sh ]]; then source "$dir/enter.sh"; fi
    mount -t tmpfs -o ro none "$dir/$other/home"
    for f in "$dir/$side"/etc/*; do mount --bind "$f" "/etc/${f##*/}"; done
    mount -t tmpfs none /dev/shm
    mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd
    exec "${@:3}"' enter "$dir" "$@"
}

# as_user HOST HOME CMD...: every link is an exec, so signals and the exit status pass through.
as_user() {
  enter "$1" setpriv --reuid=$uid --regid=$uid --clear-groups \
    env HOME="$2" USER=hpc LOGNAME=hpc "${@:3}"
}

# daemon HOST CMD...: start a self-backgrounding daemon that inherits nothing from the caller.
daemon() {
  (cd / && enter "$1" env -i PATH=$system_path "${@:2}") </dev/null >>"$dir/log/start.log" 2>&1 ||
    die "$2 did not start on $1; see $dir/log"
}

apt_install() {
  local p missing=()
  for p; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$p" 2>/dev/null) == installed ]] || missing+=("$p")
  done
  ((${#missing[@]})) || return 0
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -qqy \
    --no-install-recommends "${missing[@]}"
}

# cache_of SUITE PACKAGE...: where these are kept once they are unpacked.
cache_of() { echo "/var/cache/$scheduler-cluster/$1-$(cksum <<<"${*:2}" | cut -d' ' -f1)"; }

# unpack SUITE PACKAGE...: unpacks them and all that they need, once, and installs nothing. Hosts see them laid over
# their own /usr once $dir/newer leads there. libc-bin comes too, since it must match the libc that they bring.
unpack() {
  local deb mirror cache apt
  cache=$(cache_of "$@")
  apt=(apt-get -qq -o Dir::Etc::sourcelist="$cache/sources.list" -o Dir::Etc::sourceparts="$cache/parts"
    -o Dir::State::lists="$cache/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$cache")
  [[ ! -e $cache/usr ]] || return 0
  rm -rf "$cache" && mkdir -p "$cache"/{lists/partial,archives/partial,parts,files}
  apt-get update -qq # a machine that came with its packages may have no lists to name its mirror
  # shellcheck disable=SC2016 # apt expands it
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >"$cache/sources.list"
  "${apt[@]}" update
  "${apt[@]}" install -y --download-only --no-install-recommends "${@:2}" libc-bin
  for deb in "$cache"/archives/*.deb; do dpkg-deb -x "$deb" "$cache/files"; done
  rm -f "$cache"/files/usr/lib/*/libmariadb.so* # newer ones try TLS first, and slurmdbd then waits 5 s
  mv "$cache/files/usr" "$cache/usr"
}

make_network() {
  local h i=0
  for h in switch laptop login "${nodes[@]}"; do ip netns add "$ns-$h"; ip -n "$ns-$h" link set lo up; done
  ip -n "$ns-switch" link add br0 up type bridge
  echo "127.0.0.1 localhost" | tee "$dir"/{cluster,laptop}/etc/hosts >/dev/null
  for h in login "${nodes[@]}"; do
    ip -n "$ns-switch" link add "to-$h" up master br0 type veth peer name eth0 netns "$ns-$h"
    address "$h" eth0 "10.77.0.$((++i))"
    echo "10.77.0.$i $h" >>"$dir/cluster/etc/hosts"
  done
  # The laptop has a cable of its own to the login host, and routing rules let only ssh cross it.
  ip -n "$ns-login" link add eth1 type veth peer name eth0 netns "$ns-laptop"
  address login eth1 10.77.1.1
  address laptop eth0 10.77.1.2
  echo "10.77.1.2 laptop" >>"$dir/laptop/etc/hosts"
  only_ssh laptop 10.77.1.1 dport
  only_ssh login 10.77.1.2 sport
}
address() { # HOST DEVICE IP; no IPv6 address, which would be a way round the rules
  ip -n "$ns-$1" link set "$2" addrgenmode none
  ip -n "$ns-$1" addr add "$3/24" dev "$2"
  ip -n "$ns-$1" link set "$2" up
}
only_ssh() { # HOST PEER sport|dport
  ip -n "$ns-$1" rule add priority 10 to "$2" ipproto tcp "$3" 22 lookup main
  ip -n "$ns-$1" rule add priority 11 to "$2" unreachable
}

make_user_and_keys() {
  local side ssh=$dir/laptop/home/.ssh
  for side in cluster laptop; do # the user exists only in these copies, not on the machine
    { echo "hpc:*:$uid:$uid::$dir/$side/home:/bin/bash"; cat /etc/passwd; } >"$dir/$side/etc/passwd"
    { echo "hpc:x:$uid:"; cat /etc/group; } >"$dir/$side/etc/group"
  done
  ssh-keygen -q -t ed25519 -N '' -C login -f "$dir/ssh_host_key"
  ssh-keygen -q -t ed25519 -N '' -C hpc -f "$ssh/id_ed25519"
  cp "$ssh/id_ed25519.pub" "$dir/cluster/home/.ssh/authorized_keys"
  echo "10.77.1.1 $(<"$dir/ssh_host_key.pub")" >"$ssh/known_hosts"
  printf '%s\n' 'Host login' '  HostName 10.77.1.1' '  User hpc' '  BatchMode yes' >"$ssh/config"
  chown -R $uid:$uid "$dir"/{cluster,laptop}/home
  # Forwarding stays at OpenSSH's defaults: AllowTcpForwarding yes, GatewayPorts no.
  cat >"$dir/sshd_config" <<CONF
HostKey $dir/ssh_host_key
PidFile $dir/sshd.pid
AllowUsers hpc
AuthenticationMethods publickey
StrictModes no
Subsystem sftp internal-sftp
CONF
}

# Replaces any cluster in $dir with hosts on which nothing runs yet.
make_hosts() {
  down
  umask 022
  mkdir -p "$dir" && touch "$dir/.$scheduler-cluster"
  mkdir -p "$dir"/{log,{cluster,laptop}/{etc,home/.ssh}}
  chmod 755 "$dir"
  make_network
  make_user_and_keys
}

start_sshd() { daemon login /usr/sbin/sshd -f "$dir/sshd_config" -E "$dir/log/sshd.log"; }

# wait_for WHAT CMD...
wait_for() {
  SECONDS=0
  until "${@:2}"; do
    ((SECONDS < 90)) || die "$1 did not come up; see $dir/log"
    sleep 0.2
  done
}

on_login() { (enter login "$@") >>"$dir/log/start.log" 2>&1; }

down() {
  local h pids
  for h in "${nodes[@]}" login laptop switch; do
    [[ -e /run/netns/$ns-$h ]] || continue
    # Whatever runs in one of these namespaces was started through this script.
    while pids=$(ip netns pids "$ns-$h") && [[ $pids ]]; do
      xargs kill -KILL <<<"$pids" 2>/dev/null || true
      sleep 0.05
    done
    ip netns delete "$ns-$h"
    [[ $(ls -A /run/netns) ]] || umount /run/netns # `ip netns` mounts this on first use
  done
  if [[ -e $dir/.$scheduler-cluster ]]; then rm -rf "$dir"; fi
  [[ ! -e $dir || -z $(ls -A "$dir") ]] || die "$dir holds other files; choose another CLUSTER_DIR"
}

main() {
  ((EUID == 0)) || die "must be run as root"
  [[ $dir =~ ^[A-Za-z0-9_./-]{2,60}$ ]] || die "CLUSTER_DIR must be a short, plain path"
  case ${1-}:$# in
    packages:1) { flock 9; install_packages 9<&-; } 9</run ;;
    up:1 | down:1) { flock 9; "$1" 9<&-; } 9</run ;; # one at a time; daemons must not keep the lock
    exec:1 | outside:1 | root:[12]) die "$1 needs a command" ;;
    exec:*) as_user login "$dir/cluster/home" "${@:2}" ;;
    outside:*) as_user laptop "$dir/laptop/home" "${@:2}" ;;
    root:*) enter "${@:2}" ;;
    *) sed -sn '2,/^[^#]/s/^# \?//p' "$0" "${BASH_SOURCE[0]}" >&2; exit 2 ;;
  esac
}
