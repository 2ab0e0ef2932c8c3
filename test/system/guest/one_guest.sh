# SPDX-License-Identifier: BSD-3-Clause
# Cases for one guest, whose two ends meet through its own device.
# shellcheck shell=bash disable=SC2154

ipv4=198.18.0.2
ipv6='[2001:db8::2]'
# This shortens each case that waits for "retry exceeded".
prompt=verbs,ack_timeout=250ms

# shellcheck source=test/system/guest/captures.sh
source "$TESTS/system/guest/captures.sh"
# shellcheck source=test/system/guest/report.sh
source "$TESTS/system/guest/report.sh"

case_conformance() {
	cmocka_cases '*' conformance $prompt $ipv4:0
}

case_conformance_over_ipv6() {
	cmocka_cases '*_the_steps' conformance verbs "$ipv6:0"
	cmocka_cases 'every_size_*' conformance verbs "$ipv6:0"
}

case_tcp_conformance() {
	hide_rdma_cm
	cmocka_cases '*' conformance $prompt,cm=tcp $ipv4:0
	cmocka_cases '*_the_steps' conformance verbs,cm=tcp "$ipv6:0"
}

case_tcp_perf_needs_no_rdma_cm() {
	hide_rdma_cm
	fails_saying '*no /dev/infiniband/rdma_cm*cm=tcp*' rdmsg-cat --dev verbs --listen :0
	rdmsg-perf --dev verbs,cm=tcp,max_conns=8 --test rpc --size 3000 --count 200 --warmup 0 \
		--verify --json | tee results
	grep -q '"errors": *0' results
}

case_tcp_against_rdma_cm_is_named() {
	start_listener rdmsg-cat --dev verbs --listen $ipv4:7402
	fails_saying '*Nobody is listening*cm=*' rdmsg-cat --dev verbs,cm=tcp --connect $ipv4:7402
}

case_mlx5_refuses_another_device() {
	fails_saying '*rxe0 is not a ConnectX*use the verbs driver*' rdmsg-cat --dev mlx5 --listen :0
}

case_driver() {
	add_second_device
	cmocka_cases '*' verbs_test
}

case_siblings() {
	add_second_device
	cmocka_cases '*' siblings_test
}

case_several_devices() {
	add_second_device
	cmocka_cases '*' devices_test auto :0
}

# Among these: two workers on one listener, and 500 connections opened and closed under traffic.
case_engine() {
	cmocka_cases '*' engine_test verbs $ipv4:0
	grep -q 'OK \] shared_listener_spreads_connections' cmocka.log
	grep -q 'OK \] churn_500_connections_under_traffic' cmocka.log
}

case_engine_without_srq() {
	cmocka_cases '*' engine_test verbs,srq=off $ipv4:0
}

case_engine_on_hugepages() {
	reserve_hugepages 256
	RDMSG_TEST_HUGEPAGES=1 cmocka_cases 'sizes_unlike_*' engine_test verbs $ipv4:0
}

case_engine_memory_on_hugepages() {
	reserve_hugepages 256
	RDMSG_TEST_HUGEPAGES=1 cmocka_cases memory_of_every_kind engine_test verbs $ipv4:0
}

case_engine_with_one_sge_and_no_inline() {
	cmocka_cases sizes_plain engine_test verbs,max_sge=1,max_inline=0 "$ipv6:0"
}

case_fault_driver_polices_verbs() {
	cmocka_cases sizes_plain engine_test verbs,fault=qedr,fault_police=abort $ipv4:0
}

case_perf_runs_both_ends_as_an_ordinary_user() {
	as_ordinary_user unlimited rdmsg-perf --dev verbs,max_conns=8 --test rpc --size 3000 \
		--count 200 --warmup 0 --verify --json | tee results
	grep -q '"errors": *0' results
}

# The second run shows that the counter would have told.
case_fwd_replays_a_capture_without_a_copy() {
	prepare_capture
	forward_capture ''
	grep -q '"tx_copies": 0,' ledger
	forward_capture ,copy=always
	grep -q '"tx_copies": [1-9]' ledger
}

# Becomes a testpmd that forwards between net_rdmsg with the key $1 and net_pcap with the key $2.
become_testpmd() {
	exec dpdk-testpmd "${eal[@]}" -m 128 -l 0,1 -d /run/rdmsg/librte_net_rdmsg.so \
		--vdev "net_rdmsg0,via=verbs,timeout=1min,$1" --vdev "net_pcap0,$2" -- \
		--total-num-mbufs 4096 --no-flush-rx --no-mlockall --disable-link-check \
		--max-pkt-len 9018 --mbuf-size 9216 --cmdline-file commands --stats-period 3600
}

case_testpmd_replays_a_capture() {
	local ends=()
	prepare_capture
	# EAL takes no plug-in from under a world-writable folder.
	install -D -t /run/rdmsg "$BUILD"/{librdmsg.so.0,drivers/net/librte_net_rdmsg.so}
	printf '%s\n' 'set burst tx delay 100 retry 1000000' 'set fwd io retry' >commands
	become_testpmd listen=$ipv4:7404 tx_pcap=out.pcap >receiver.out &
	ends+=($!)
	become_testpmd connect=$ipv4:7404 rx_pcap=in.pcap >sender.out &
	ends+=($!)
	captures pad in.pcap padded.pcap
	await is_replayed padded.pcap
	captures compare padded.pcap out.pcap
	kill -KILL "${ends[@]}"
}

case_low_memlock_is_named() {
	fails_saying '*memlock limit of 65536 bytes*at least [1-9]* bytes*ulimit -l*' \
		as_ordinary_user 65536 rdmsg-cat --dev verbs --listen $ipv4:0
}

case_address_in_use_is_named() {
	start_listener rdmsg-cat --dev verbs --listen $ipv4:7400
	fails_saying "*$ipv4:7400 is in use*another port*" rdmsg-cat --dev verbs --listen $ipv4:7400
}

case_nobody_listening_is_named() {
	fails_saying '*Nobody is listening*' rdmsg-cat --dev verbs --connect $ipv4:7401
}

case_unknown_device_is_named() {
	fails_saying "*no RDMA device 'mlx5_9'*rxe0*" rdmsg-cat --dev verbs,dev=mlx5_9 --listen :0
}

case_removing_the_device_ends_a_listener() {
	local status=0
	add_second_device
	start_listener timeout 30 rdmsg-cat --dev verbs,dev=rxe1 --listen 198.19.0.2:0
	rdma link delete rxe1
	wait "$listener" || status=$?
	((status == 1))
	await grep -qi 'device' listener.err
}

case_kinds_of_device_change() {
	add_second_device
	cmocka_cases 'device_*' kinds_test verbs,dev=rxe0 $ipv4:0
}

case_kinds_of_device_removal() {
	add_second_device
	cmocka_cases 'removal_*' kinds_test verbs,dev=rxe0 $ipv4:0 &
	await test -e loaded
	rdma link delete rxe1
	wait $!
}

case_no_device_is_named() {
	trap 'rdma link add rxe0 type rxe netdev eth0' EXIT
	rdma link delete rxe0
	fails_saying '*no RDMA device on this host*rdma link add*' rdmsg-cat --dev verbs --listen :0
}

case_hardware_report() {
	report_on_the_device
}

without_ipc_lock=(setpriv --bounding-set=-ipc_lock)

# Examines rxe1 for the configuration of rdmsg-cat, with more connections and jumbo frames.
examine() {
	local keys=max_conns=200,max_message=64KiB,window=48,rx_budget=48,tx_cap=64,send_budget=64
	"${without_ipc_lock[@]}" "$TESTS/../usertools/rdmsg-doctor" --json --data-room 16512 \
		--cache 0 --held 68 --dev "verbs,dev=rxe1,mtu=4096,$keys" | tee report
}

# Prints the values of a key of the report, from the findings that failed if $2 is given.
reported() {
	grep -A2 -B1 "${2:-}" report | sed -En "s/^ *\"$1\": \"?(.*[^\",])\"?,?$/\1/p" | sed 's/\\"/"/g'
}

case_doctor_mends_a_device_and_knows_what_it_pins() {
	local status=0 dev address estimate pinned
	add_second_device
	ip address flush dev second
	ip link set second down
	ulimit -l 64
	examine || status=$?
	((status == 1))
	[[ $(reported check '"level": "fail"' | xargs) == 'port gid mtu memlock' ]]
	[[ $(reported dev | tail -1) == verbs,dev=rxe0,max_conns=* ]]
	ADDRESS=198.19.0.2/24 eval "$(reported fix '"level": "fail"')"

	examine
	dev=$(reported dev | tail -1) address=$(reported address):7405 estimate=$(reported pinned_bytes)
	[[ $dev == verbs,dev=rxe1,mtu=4096,* ]]
	start_listener prlimit --memlock="$estimate" "${without_ipc_lock[@]}" \
		rdmsg-cat --dev "$dev" --listen "$address" >received
	pinned=$(awk '$1 == "VmPin:" { print $2 * 1024 }' "/proc/$listener/status")
	echo "estimated $estimate bytes, pinned $pinned"
	((pinned <= estimate && pinned * 100 >= estimate * 98))
	echo hello | rdmsg-cat --dev "$dev" --connect "$address"
	wait "$listener"
	[[ $(<received) == hello ]]
}
