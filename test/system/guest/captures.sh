# SPDX-License-Identifier: BSD-3-Clause
# Replays a capture through guest 2's own device.
# shellcheck shell=bash disable=SC2154

# Makes in.pcap, and in $eal the options that load no more than a program with a pcap port needs.
prepare_capture() {
	captures make in.pcap 300
	eal=(--no-huge --no-pci --no-shconf --no-telemetry -d librte_net_pcap.so.23)
}

captures() {
	/usr/bin/python3 -B "$TESTS/kit/captures.py" "$@"
}

is_replayed() {
	[[ -e out.pcap && $(stat -c %s out.pcap) -ge $(stat -c %s "$1") ]]
}

# With $1 in --dev, the sender's ledger goes to the file "ledger".
forward_capture() {
	local sender options=(--dev "verbs,timeout=1min,max_conns=2,rx_budget=256$1" --mtu 9000)
	rm -f out.pcap
	start_listener rdmsg-fwd "${eal[@]}" --vdev net_pcap0,tx_pcap=out.pcap -- \
		"${options[@]}" --listen 198.18.0.2:7403
	rdmsg-fwd "${eal[@]}" --vdev net_pcap0,rx_pcap=in.pcap -- "${options[@]}" \
		--connect 198.18.0.2:7403 --json --stats-period 0 --linger 1min >ledger &
	sender=$!
	await is_replayed in.pcap
	kill $sender
	wait $sender
	kill "$listener"
	wait "$listener"
	captures compare in.pcap out.pcap
	cat ledger
	grep -q '"tx_delivered": 300,' ledger
}
