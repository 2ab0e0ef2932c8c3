# SPDX-License-Identifier: BSD-3-Clause
# Cases for two guests with siw, at the default timeouts.
# shellcheck shell=bash disable=SC2154 source-path=SCRIPTDIR

# shellcheck source=two_guests.sh
source "$TESTS/system/guest/two_guests.sh"
# shellcheck source=captures.sh
source "$TESTS/system/guest/captures.sh"
# shellcheck source=report.sh
source "$TESTS/system/guest/report.sh"
own=198.18.0.$GUEST
wmem=/proc/sys/net/ipv4/tcp_wmem

# These need no peer, so each guest takes a half.
case_conformance_teardown_and_calls() {
	if ((GUEST == 3)); then
		cmocka_cases '@(abort|calls|closed|destroy|finish|handshake)_*' engine_test verbs "$own:0"
		report_on_the_device
		return
	fi
	cmocka_cases '!(*_on_srq)' conformance verbs "$own:0"
	cmocka_cases '*_the_steps' conformance verbs '[2001:db8::2]:0'
	cmocka_cases '@(memory|resume|sleep)_*' engine_test verbs "$own:0"
	ip neighbour replace 198.18.0.99 dev eth0 lladdr 02:00:00:00:00:ff nud permanent
	cmocka_cases '!(reuse_*)' iwarp_test verbs "$own:0"
}

case_memory_can_be_reused_at_once() {
	if ((GUEST == 3)); then
		cmocka_cases 'reuse_!(slow_*)' iwarp_test verbs "$own:0"
		return
	fi
	sizes=$(<$wmem)
	trap 'tc qdisc del dev lo root; ip link set lo mtu 65536; echo "$sizes" >$wmem' EXIT
	tc qdisc add dev lo root netem delay 100ms
	cmocka_cases 'reuse_slow_*' iwarp_test verbs "$own:0"
	# Again, with siw held up in the middle of each answer.
	ip link set lo mtu 1500
	echo 4096 4096 4096 >$wmem
	cmocka_cases 'reuse_slow_read_gets_nothing_*' iwarp_test verbs "$own:0"
}

also cat_carries_a_file_each_way
also perf_verifies_cancelled_calls
also cat_resumes_when_the_link_comes_back
also cat_sees_its_peer_killed

case_perf_verifies_the_tour() {
	measure --count 3
}

case_fwd_replays_a_capture() {
	((GUEST == 2)) || return 0
	prepare_capture
	forward_capture ''
}

case_psk_carries_the_tour_and_refuses_a_wrong_key() {
	share_key
	printf '%064x' 1 >wrong
	verbs+=,psk_file=key
	serve_perf
	is_refused wrong_psk rdmsg-cat --dev verbs,psk_file=wrong
	measure --size 20001 --count 1
}

case_a_listener_outlives_strangers() {
	if ((GUEST == 2)); then
		start_listener rdmsg-cat --dev verbs --listen :7400 >received
		wait "$listener"
		[[ $(<received) == hello ]]
	else
		await_listener
		if rping -c -a 198.18.0.2 -p 7400 -C 1; then false; fi
		if rdmsg-cat --dev tcp --connect 198.18.0.2:7400; then false; fi
		echo hello | rdmsg-cat --dev verbs --connect 198.18.0.2:7400
	fi
}

case_mistakes_are_named() {
	if ((GUEST == 2)); then
		fails_saying '*Nobody is listening*' rdmsg-cat --dev verbs --connect 198.18.0.3:7401
		fails_saying '*siw0 is iWARP*cm=tcp*' rdmsg-cat --dev verbs,cm=tcp --listen :0
		fails_saying '*siw0 listens on a TCP port*' rdmsg-cat --dev verbs+tcp --listen :0
	else
		start_listener rdmsg-cat --listen :7400
		grep 'auto leaves out siw0' listener.err
	fi
}
