# SPDX-License-Identifier: BSD-3-Clause
# Cases for the roce driver against Linux. Guest 2 has Soft-RoCE, and 3 is the host, on its tap.
# shellcheck shell=bash disable=SC2154

linux=2 host=3
# Without the bypass, a capture on the tap sees both directions.
port=net_af_packet0,iface=tap2,qdisc_bypass=0
roce=roce,ip=198.18.0.3/24
# An emulated guest on a busy host can fall silent for a long time.
patience=timeout=60s,connect_timeout=60s
if ((GUEST == linux)); then
	eal=() driver=verbs
else
	eal=(--vdev "$port" --) driver=$roce
fi
dev=$driver,max_conns=16,$patience

has_ended() {
	! kill -0 "$1" 2>/dev/null
}

# Like wait, but not for a process whose peer has failed.
finish() {
	await has_ended "$1"
	wait "$1"
}

# Both directions lose and reorder frames until the case ends, and every timeout is the default.
impair_link() {
	local harm=(netem loss 3% delay 1ms reorder 97%)
	dev=$driver,max_conns=16
	if ((GUEST == linux)); then
		trap 'tc qdisc del dev eth0 root; tc qdisc del dev eth0 ingress; ip link del inbound' EXIT
		ip link add inbound up type ifb
		tc -batch - <<-EOF
			qdisc add dev eth0 root ${harm[*]}
			qdisc add dev inbound root ${harm[*]}
			qdisc add dev eth0 ingress
			filter add dev eth0 ingress matchall action mirred egress redirect dev inbound
		EOF
		: >"$BOARD/impaired"
	fi
	await test -e "$BOARD/impaired"
}

# The link stays impaired until the host is done, and must have lost frames each way by then.
check_losses() {
	((GUEST == linux)) || return 0
	await test -e "$BOARD/done.$host"
	tc -s qdisc | grep -A1 netem | grep -o 'dropped [1-9][0-9]*' | tee drops
	[[ $(wc -l <drops) == 2 ]]
}

# $1 listens. The tour has messages of several sizes, reads and writes, and every byte is checked.
tour() {
	if ((GUEST == $1)); then
		start_listener rdmsg-perf "${eal[@]}" --dev "$dev" --listen :7400 >/dev/null
		finish "$listener"
	else
		await_listener
		rdmsg-perf "${eal[@]}" --dev "$dev" --connect "198.18.0.$1:7400" --warmup 0 --verify \
			--json --count 2 "${@:2}" >results
		cut -d, -f1,3 results
		grep -q '"read"' results
		grep -q '"write"' results
		[[ $(grep '"messages": *[1-9]' results | grep -c '"errors": *0') == "$(wc -l <results)" ]]
	fi
}

# $1 listens. A file goes each way, and both ends see a clean close.
exchange_files() {
	head -c 300001 /dev/urandom | tee "$BOARD/sent.$GUEST" >sent
	if ((GUEST == $1)); then
		start_listener rdmsg-cat "${eal[@]}" --dev "$dev" --listen :7400 <sent >received
		finish "$listener"
	else
		await_listener
		rdmsg-cat "${eal[@]}" --dev "$dev" --connect "198.18.0.$1:7400" <sent >received
	fi
	cmp received "$BOARD/sent.$((5 - GUEST))"
}

case_roce_dials_linux() {
	tour $linux
}

case_linux_dials_roce() {
	tour $host
}

case_roce_lowers_its_mtu_for_linux_through_loss() {
	impair_link
	((GUEST == linux)) || dev+=,mtu=4096
	exchange_files $linux
	((GUEST == host)) || grep -q 'Its MTU is 4096' listener.err
	check_losses
}

case_linux_pings_and_dials_through_loss() {
	impair_link
	if ((GUEST == linux)); then
		await_listener
		await busybox ping -c 1 -W 1 -s 1001 198.18.0.3
	fi
	exchange_files $host
	check_losses
}

duplicates_of() {
	echo "$(<"/sys/class/infiniband/rxe0/ports/1/cm_rx_duplicates/$1")"
}

has_more_duplicates() {
	(($(duplicates_of "$1") > $2))
}

# $1 listens. Late ACKs make roce repeat its datagram $2, to learn if Linux has restarted. The
# connection must outlive that, and end at once when the process on Linux is killed.
check_and_kill() {
	local role=(--connect "198.18.0.$1:7400") before cat
	((GUEST != $1)) || role=(--listen :7400)
	mkfifo typed
	exec 3<>typed
	: >said
	((GUEST == $1)) || await_listener
	rdmsg-cat "${eal[@]}" --dev "$dev,timeout=1h,keepalive=100ms" "${role[@]}" <typed >received 2>said &
	cat=$!
	((GUEST != $1)) || announce_listener said
	echo before >&3
	await grep -q before received
	if ((GUEST == host)); then
		await test -e "$BOARD/checked"
		echo after >&3
		await has_ended $cat
		grep 'The peer disconnected' said
		return
	fi
	before=$(duplicates_of "$2")
	tc qdisc add dev eth0 root netem delay 600ms
	await has_more_duplicates "$2" "$before"
	tc qdisc del dev eth0 root
	: >"$BOARD/checked"
	await grep -q after received
	kill -KILL $cat
}

case_roce_checks_on_a_linux_listener() {
	check_and_kill $linux rtu
}

case_roce_checks_on_a_linux_dialler() {
	check_and_kill $host rep
}

case_roce_rejects_a_larger_mtu() {
	if ((GUEST == host)); then
		start_listener rdmsg-cat "${eal[@]}" --dev "$dev,mtu=512" --listen :7400
		await test -e "$BOARD/done.$linux"
	else
		await_listener
		if rdmsg-cat --dev "$dev" --connect 198.18.0.3:7400 2>said; then false; fi
		grep "smaller MTU.*lower this interface's MTU" said
	fi
}

# rping closes its event channel under a thread of its own, which now and then notices.
ping_ten_times() {
	stdbuf -oL rping "$@" -p 7174 -C 10 -S 5000 -v >pings 2>said ||
		grep '^rdma_get_cm_event: ' said || { cat said; false; }
	[[ $(grep -ac 'ping data: ' pings) == 10 ]]
}

case_rping_dials_roce() {
	if ((GUEST == host)); then
		start_listener contract_peer $port $roce rping-server :7174
		finish "$listener"
	else
		await_listener
		ping_ten_times -c -a 198.18.0.3 -V
	fi
}

linux_listens() {
	rdma resource show cm_id | grep -q LISTEN
}

case_roce_dials_rping() {
	if ((GUEST == linux)); then
		ping_ten_times -s -a 198.18.0.2 &
		await linux_listens
		: >"$BOARD/listening"
		finish $!
	else
		await_listener
		contract_peer $port $roce rping-client 198.18.0.2:7174
	fi
}

# $1 listens. It rejects two dials and accepts a third. Each end sends, reads and writes, and
# then $2 disconnects.
reject_and_disconnect() {
	local peer=(contract_peer "$port" "$roce") last=()
	((GUEST == host)) || peer=(contract_peer - verbs)
	((GUEST != $2)) || last=(hang-up)
	if ((GUEST == $1)); then
		start_listener "${peer[@]}" server "198.18.0.$1:7400" "${last[@]}"
		finish "$listener"
	else
		await_listener
		"${peer[@]}" client "198.18.0.$1:7400" "${last[@]}"
	fi
}

case_linux_rejects_and_disconnects() {
	reject_and_disconnect $linux $linux
}

case_roce_rejects_and_linux_disconnects() {
	reject_and_disconnect $host $linux
}

# Linux does not repeat the disconnect of a destroyed id, so through loss only roce's is certain.
case_linux_rejects_and_roce_disconnects_through_loss() {
	impair_link
	reject_and_disconnect $linux $host
	check_losses
}

case_roce_rejects_and_disconnects_through_loss() {
	impair_link
	reject_and_disconnect $host $host
	check_losses
}

case_psk_hides_private_data_when_linux_dials_roce() {
	share_key
	start_capture
	dev+=,psk_file=key
	exchange_files $host
	capture_shows send
}

# Linux takes each repeat of a handshake's request for a new one.
case_psk_hides_the_tour_when_roce_dials_linux_through_loss() {
	share_key
	impair_link
	start_capture
	dev+=,psk_file=key
	tour $linux --size 2001
	capture_shows send
	check_losses
}

case_psk_at_the_dialler_alone_is_refused() {
	share_key
	((GUEST == host)) || start_listener rdmsg-cat --dev "$dev" --listen :7400
	is_refused no_psk rdmsg-cat "${eal[@]}" --dev "$dev,psk_file=key"
	# The listener ends with the case, and its refusal must have arrived by then.
	((GUEST == host)) || await test -e "$BOARD/done.$host"
}
