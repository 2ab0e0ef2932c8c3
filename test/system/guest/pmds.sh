# SPDX-License-Identifier: BSD-3-Clause
# Cases for DPDK's own PMDs, on hugepages, in one guest with three hubs.
#
#   hub 0: e1000e, virtio, and eth0 with Soft-RoCE
#   hub 1: left_e1000e, and the kernel's eth1
#   hub 2: right_virtio, and the kernel's eth2
# shellcheck shell=bash disable=SC2154

declare -A slots=([e1000e]=12 [virtio]=13 [left_e1000e]=14 [right_virtio]=15)
tagged=vlan=7,mtu=4096
# The one timeout that is not the default: a NIC that starts again also negotiates its link again.
outage=timeout=1min

# Gives DPDK its NICs and hugepages, and Soft-RoCE a VLAN with jumbo frames, once for all cases.
prepare() {
	local slot device
	[[ ! -e /sys/class/net/tagged ]] || return 0
	echo 256 >/proc/sys/vm/nr_hugepages
	for slot in "${slots[@]}"; do
		device=/sys/bus/pci/devices/0000:00:$slot.0
		[[ ! -e $device/driver ]] || echo "${device##*/}" >"$device/driver/unbind"
		echo uio_pci_generic >"$device/driver_override"
		echo "${device##*/}" >/sys/bus/pci/drivers_probe
	done
	ip -batch - <<-EOF
		link set eth0 mtu 9000
		link add tagged link eth0 up type vlan id 7
		address add 198.19.0.2/24 dev tagged
	EOF
}

# Sets $eal to the EAL options for these NICs.
use() {
	local nic
	eal=()
	for nic; do
		eal+=(-a "00:${slots[$nic]}.0")
	done
	[[ $* != *e1000e* ]] || eal+=(-d librte_net_e1000.so.23)
	[[ $* != *virtio* ]] || eal+=(-d librte_net_virtio.so.23)
	eal+=(--)
}

# Sets $eal and $dev for an end on the VLAN: rxe, or roce on the NIC $1 with the host number $2.
tagged_end() {
	eal=() dev=verbs
	[[ $1 != rxe ]] || return 0
	use "$1"
	dev=roce,ip=198.19.0.$2/24,$tagged
}

case_e1000e_tours_with_virtio() {
	prepare
	use virtio
	start_listener rdmsg-perf "${eal[@]}" --dev roce,ip=198.18.0.10/24 --listen :7400 >/dev/null
	use e1000e
	rdmsg-perf "${eal[@]}" --dev roce,ip=198.18.0.11/24 --connect 198.18.0.10:7400 \
		--warmup 0 --verify --json --count 2 >results
	wait "$listener"
	cut -d, -f1,3 results
	grep -q '"read"' results
	grep -q '"write"' results
	[[ $(grep '"messages": *[1-9]' results | grep -c '"errors": *0') == "$(wc -l <results)" ]]
}

# $1 listens, as the host number $2, and $3 dials. More goes each way than a ring holds.
exchange_files() {
	prepare
	seq 700000 >there
	seq 2 700001 >back
	tagged_end "$1" "$2"
	start_listener rdmsg-cat "${eal[@]}" --dev "$dev" --listen "198.19.0.$2:7400" <back >got_there
	tagged_end "$3" $(($2 + 50))
	rdmsg-cat "${eal[@]}" --dev "$dev" --connect "198.19.0.$2:7400" <there >got_back 2> >(tee said >&2)
	wait "$listener"
	cmp there got_there
	cmp back got_back
	# Nobody has turned an MTU down, or been asked for interrupts that uio lacks.
	if grep -E 'MTU|interrupt' listener.err said; then false; fi
}

case_virtio_dials_linux_with_vlan_and_jumbo_frames() {
	exchange_files rxe 2 virtio
}

case_linux_dials_e1000e_with_vlan_and_jumbo_frames() {
	exchange_files e1000e 20 rxe
}

send_around_a_reset() {
	cat before
	await cmp -s before received
	: >reset
	await test ! -e reset
	cat after
}

case_a_connection_outlives_a_reset() {
	prepare
	head -c 30000 /dev/urandom | tee before | tac >after
	tagged_end e1000e 30
	dev+=,$outage
	start_listener env LD_PRELOAD="$BUILD/test/system/guest/libask_reset.so" \
		rdmsg-cat "${eal[@]}" --dev "$dev" --listen :7400 </dev/null >received
	tagged_end virtio 31
	dev+=,$outage
	send_around_a_reset | rdmsg-cat "${eal[@]}" --dev "$dev" --connect 198.19.0.30:7400
	wait "$listener"
	cat before after | cmp - received
}

# Puts the interface $1 in a namespace of that name, as the host $2 of a VLAN with jumbo frames.
add_station() {
	ip netns add "$1"
	ip link set "$1" netns "$1"
	ip -netns "$1" -batch - <<-EOF
		link set $1 up mtu 9000
		link add tagged link $1 up type vlan id 9
		address add 198.18.9.$2/24 dev tagged
	EOF
}

# eth1 - left_e1000e, rdmsg-fwd, roce on virtio - Soft-RoCE, rdmsg-fwd, right_virtio - eth2
case_fwd_bridges_a_vlan_with_jumbo_frames() {
	local options=(--mtu 9000 --workers 1 --json --stats-period 0) dialler
	prepare
	add_station eth1 1
	add_station eth2 2
	use right_virtio
	start_listener rdmsg-fwd "${eal[@]}" --dev verbs "${options[@]}" --listen 198.19.0.2:7400 >right
	use virtio left_e1000e
	rdmsg-fwd "${eal[@]}" --dev "roce,port=00:${slots[virtio]}.0,ip=198.19.0.40/24,$tagged" \
		"${options[@]}" --connect 198.19.0.2:7400 >left &
	dialler=$!
	await grep -q 'link up' listener.err
	await ip netns exec eth1 ping -q -c 1 -W 5 -M 'do' -s 8972 198.18.9.2
	seq 300000 >sent
	ip netns exec eth2 busybox nc -l -p 7400 -e /bin/sh -c 'exec cat >received' &
	await ip netns exec eth1 busybox nc 198.18.9.2 7400 -e /bin/cat sent
	wait $!
	cmp sent received
	kill $dialler
	wait $dialler
	kill "$listener"
	wait "$listener"
	[[ $(grep '"port_errors": 0,' left right | grep -c '"port_dropped_unfit": 0,') == 2 ]]
}
