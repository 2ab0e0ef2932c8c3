# SPDX-License-Identifier: BSD-3-Clause
# Cases for two guests on one wire. Guest 2 listens and guest 3 dials.
# shellcheck shell=bash disable=SC2154

# The device, to which a case may add keys.
verbs=verbs

# Each guest sends a file of random bytes, and must receive the other's.
exchange_files() {
	local dev=$1 host=$2 bytes=$3
	head -c "$bytes" /dev/urandom >sent
	cp sent "$BOARD/sent.$GUEST"
	if ((GUEST == 2)); then
		start_listener rdmsg-cat --dev "$dev" --listen "$host:7400" <sent >received
		wait "$listener"
	else
		await_listener
		rdmsg-cat --dev "$dev" --connect "$host:7400" <sent >received
	fi
	[[ $(stat -c %s received) == "$bytes" ]]
	cmp received "$BOARD/sent.$((5 - GUEST))"
}

case_cat_carries_a_file_each_way() {
	exchange_files $verbs 198.18.0.2 8000001
}

case_cat_over_ipv6_with_every_override() {
	exchange_files $verbs,dev=rxe0,port=1,gid=2,mtu=512,tclass=104,srq=off '[2001:db8::2]' 500001
}

serve_perf() {
	((GUEST == 3)) || start_listener rdmsg-perf --dev "$verbs,max_conns=16" --listen :7400
}

# Guest 3 runs rdmsg-perf with these options, and must report no error.
measure() {
	local dev=$verbs,max_conns=16
	[[ -v listener ]] || serve_perf
	if ((GUEST == 2)); then
		wait "$listener"
	else
		await_listener
		rdmsg-perf --dev "$dev" --connect 198.18.0.2:7400 --warmup 0 --verify --json "$@" >results
		cut -d, -f1,3 results
		grep -q '"messages": *[1-9]' results
		[[ $(grep -c '"errors": *0' results) == "$(wc -l <results)" ]]
	fi
}

case_perf_verifies_the_tour() {
	measure --count 20
}

case_perf_verifies_reads() {
	measure --test read --size 300001 --conns 2 --window 3 --count 20
}

case_perf_verifies_writes() {
	measure --test write --size 300001 --conns 2 --window 3 --count 20
}

case_perf_verifies_cancelled_calls() {
	measure --test call --size 70001 --window 4 --cancel 50 --count 20
	((GUEST == 2)) || grep -q '"cancelled": *[1-9]' results
}

# The ends' MTUs are 1024 and 4096, and the wire between them carries only the smaller.
case_tcp_perf_verifies_the_tour_across_unlike_mtus() {
	trap 'ip link set eth0 mtu 1500' EXIT
	((GUEST == 2)) || ip link set eth0 mtu 4200
	verbs+=,cm=tcp
	measure --count 5
}

case_tcp_cat_over_ipv6() {
	exchange_files $verbs,cm=tcp '[2001:db8::2]' 100001
}

# Loses all that this guest sends to the other, by addressing it to nobody. Taking eth0 down will not
# do: once Soft-RoCE has sent on an interface that was down, no later dial has been seen to succeed.
cut_link() {
	trap 'mend_link 2>/dev/null || true' EXIT
	ip neighbour replace "198.18.0.$((5 - GUEST))" dev eth0 lladdr 02:00:00:00:00:ff nud permanent
}

mend_link() {
	ip neighbour delete "198.18.0.$((5 - GUEST))" dev eth0
}

# Half of the file is sent into a dead link, which stays so until both ends have noticed.
case_cat_resumes_when_the_link_comes_back() {
	local dev=verbs,resume=on,timeout=5s,connect_timeout=60s,patience=5min
	if ((GUEST == 2)); then
		start_listener rdmsg-cat --dev $dev --listen :7400 >received
		# All of the first half, or its writer could be stuck behind the cut.
		await has_received 1000000
		cut_link
		: >"$BOARD/flowing"
		await test -e "$BOARD/down"
		await grep -q 'interruption.*timeout' listener.err
		mend_link
		: >"$BOARD/noticed"
		wait "$listener"
		cmp received "$BOARD/sent"
	else
		head -c 2000001 /dev/urandom >"$BOARD/sent"
		mkfifo input
		await_listener
		rdmsg-cat --dev $dev --connect 198.18.0.2:7400 <input 2> >(tee said >&2) &
		local dialler=$!
		exec 3>input
		head -c 1000000 "$BOARD/sent" >&3
		await test -e "$BOARD/flowing"
		cut_link
		: >"$BOARD/down"
		tail -c +1000001 "$BOARD/sent" >&3 &
		exec 3>&-
		await test -e "$BOARD/noticed"
		await grep -q 'interruption' said
		mend_link
		wait "$dialler"
		await grep -q 'in all, [1-9][0-9]* resumed' said
	fi
}

case_cat_sees_its_peer_killed() {
	local status=0
	if ((GUEST == 2)); then
		start_listener rdmsg-cat --dev verbs --listen :7400 >received
		await test -s received
		: >"$BOARD/flowing"
		wait "$listener" || status=$?
		((status == 1))
		await grep -q '(disconnected)' listener.err
	else
		await_listener
		write_until_enough | rdmsg-cat --dev verbs --connect 198.18.0.2:7400 &
		await test -e "$BOARD/flowing"
		kill -KILL $!
	fi
}

# Returns once both guests have got as far.
meet() {
	: >"$BOARD/$1.$GUEST"
	await test -e "$BOARD/$1.$((5 - GUEST))"
}

# Opens $1 connections for each of the device strings that follow.
connect_idly() {
	if ((GUEST == 2)); then
		start_listener idle_peer listen 198.18.0.2 "$@" >news
	else
		await_listener
		idle_peer dial 198.18.0.2 "$@" >news &
	fi
	idler=${listener:-$!}
	await grep -qs . news
	meet connected
}

check_none_closed() {
	kill -0 "$idler"
	sort news | uniq -c
	[[ $(<news) == connected ]]
	meet checked
}

# With retries=6 Soft-RoCE gives up as a NIC does, and so gets a NIC's ACK timeout.
case_idle_connections_survive_loss() {
	connect_idly 20 verbs verbs,cm=tcp verbs,retries=6,cm={rdma,tcp}
	trap 'tc qdisc del dev eth0 root' EXIT
	tc qdisc add dev eth0 root netem loss 5%
	sleep 30
	tc -s qdisc show dev eth0 | grep -E 'dropped [0-9]{3}'
	check_none_closed
}

# The cut changes the neighbour entry, which rdma_cm reports as if the peer were unreachable.
case_idle_connections_survive_an_outage_within_their_timeout() {
	connect_idly 1 verbs,timeout=40s verbs,timeout=40s,cm=tcp,retries=6
	cut_link
	sleep 8
	mend_link
	sleep 2
	check_none_closed
}

case_a_narrower_link_is_named() {
	trap 'ip link set eth0 mtu 1500' EXIT
	if ((GUEST == 2)); then
		ip link set eth0 mtu 1000
		start_listener rdmsg-cat --dev verbs --listen :7400
		await grep -q 'give both ends mtu=512' listener.err
		await test -e "$BOARD/done.3"
	else
		await_listener
		if rdmsg-cat --dev $verbs --connect 198.18.0.2:7400 2>said; then false; fi
		grep 'smaller MTU' said
	fi
}

case_path_mtu_1024_against_4096_is_refused() {
	trap 'ip link set eth0 mtu 1500' EXIT
	if ((GUEST == 2)); then
		start_listener rdmsg-cat --dev verbs --listen :7400
		await grep -q 'MTU is 4096.*give both ends mtu=1024' listener.err
		await test -e "$BOARD/done.3"
	else
		ip link set eth0 mtu 4200
		await_listener
		if rdmsg-cat --dev $verbs --connect 198.18.0.2:7400 2>said; then false; fi
		grep 'smaller MTU' said
	fi
}

# Both ends take 4096 bytes and the bridge between them does not, so set-up succeeds.
case_path_mtu_4096_over_a_narrow_wire_is_named() {
	trap 'ip link set eth0 mtu 1500' EXIT
	ip link set eth0 mtu 4200
	if ((GUEST == 2)); then
		start_listener rdmsg-cat --dev $verbs --listen :7400
		await test -e "$BOARD/done.3"
	else
		head -c 2000 /dev/zero >sent
		await_listener
		if rdmsg-cat --dev $verbs,ack_timeout=250ms --connect 198.18.0.2:7400 <sent 2>said; then
			false
		fi
		grep 'Retry exceeded.*MTU' said
	fi
}

# Adds rxe1 on the second wire. When the case ends, rxe0 is the only device again.
add_second_wire() {
	trap remove_second_wire EXIT
	ip link set eth1 up
	ip address add "198.19.0.$GUEST/24" dev eth1
	rdma link add rxe1 type rxe netdev eth1
	meet wired
}

# A device cannot go while a process has it open.
remove_second_wire() {
	jobs -p | xargs -r kill 2>/dev/null || true
	wait
	rdma link delete rxe1 2>/dev/null || true
	ip address flush dev eth1
	[[ -e /sys/class/infiniband/rxe0 ]] || rdma link add rxe0 type rxe netdev eth0
}

# It looks for a file, since bash's read can lose a line that comes as its time runs out.
write_until_enough() {
	until [[ -e enough ]]; do
		printf "$SRANDOM %.0s" {1..500}
		pause
	done
}

# Each guest sends a stream through rdmsg-cat until end_stream, and logs to "said".
start_stream() {
	local role=(--listen :7400)
	((GUEST == 2)) || { await_listener; role=(--connect "$2:7400"); }
	: >said
	flows=0
	write_until_enough | tee sent |
		rdmsg-cat --dev "$1,resume=on,patience=5min" "${role[@]}" >received 2> >(tee said >&2) &
	streamer=$!
	((GUEST == 3)) || announce_listener said
}

has_received() {
	(($(stat -c %s received) >= $1))
}

# Returns once both guests have received more.
await_flow() {
	await has_received $(($(stat -c %s received) + 10000))
	meet "flow.$((++flows))"
}

end_stream() {
	: >enough
	wait "$streamer"
	cp sent "$BOARD/sent.$GUEST"
	meet ended
	cmp received "$BOARD/sent.$((5 - GUEST))"
}

has_taken_paths() {
	local line paths=()
	while read -r line; do
		[[ ! $line =~ \ (connected|now)\ over\ ([a-z0-9]+) ]] || paths+=("${BASH_REMATCH[2]}")
	done <said
	[[ ${paths[*]} == "$*" ]]
}

await_paths() {
	await has_taken_paths "$@"
	await_flow
}

# The listener loses both its RDMA devices, and gets one back. devices_test has this with rdma_cm.
case_tcp_cat_fails_over_and_back() {
	add_second_wire
	start_stream $verbs,cm=tcp+tcp 198.18.0.2
	await_paths rxe0
	((GUEST == 3)) || rdma link delete rxe0
	await_paths rxe0 rxe1
	((GUEST == 3)) || rdma link delete rxe1
	await_paths rxe0 rxe1 tcp
	((GUEST == 3)) || rdma link add rxe0 type rxe netdev eth0
	await_paths rxe0 rxe1 tcp rxe0
	end_stream
}

# On the second wire, since rdma_cm stays broken on a device whose link has been down.
case_tcp_cat_resumes_through_a_link_flap() {
	add_second_wire
	start_stream verbs,dev=rxe1,cm=tcp,timeout=5s,connect_timeout=60s 198.19.0.2
	await test -s received
	await_flow
	((GUEST == 2)) || ip link set eth1 down
	await grep -q interruption said
	meet noticed
	((GUEST == 2)) || ip link set eth1 up
	await_flow
	end_stream
	await grep -q 'in all, [1-9][0-9]* resumed' said
}

# A stranger dials with $2 in --dev, and is refused for the reason $3. Then come messages, calls,
# reads, writes and new connections, with the key and $1.
refuse_and_tour() {
	local stranger=$verbs$2
	share_key
	printf '%064x' 1 >wrong
	verbs+=,psk_file=key$1
	start_capture
	serve_perf
	is_refused "$3" rdmsg-cat --dev "$stranger"
	measure --size 20001 --count 2
}

case_psk_hides_the_tour_and_refuses_a_wrong_key() {
	refuse_and_tour '' ,psk_file=wrong wrong_psk
	capture_shows send
}

case_psk_tcp_hides_the_tour_and_refuses_a_wrong_key() {
	verbs+=,cm=tcp
	refuse_and_tour '' ,psk_file=wrong wrong_psk
	capture_shows send tcp
}

# The search finds what is there. The private data is the stranger's.
case_psk_without_encryption_reads_writes_and_refuses_no_key() {
	refuse_and_tour ,encrypt=off '' no_psk
	capture_shows payload private_data read send write
}

case_psk_tcp_cat_stays_hidden_through_a_failover() {
	((GUEST == 3)) || trap 'rdma link add rxe0 type rxe netdev eth0' EXIT
	share_key
	start_capture
	start_stream "$verbs,cm=tcp+tcp,psk_file=key" 198.18.0.2
	await_paths rxe0
	((GUEST == 3)) || rdma link delete rxe0
	await_paths rxe0 tcp
	end_stream
	capture_shows send tcp
}
