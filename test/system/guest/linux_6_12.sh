# SPDX-License-Identifier: BSD-3-Clause
# A short subset for two guests with Linux 6.12. The engine runs at its default timeouts.
# shellcheck shell=bash source-path=SCRIPTDIR

# shellcheck source=two_guests.sh
source "$TESTS/system/guest/two_guests.sh"

# These need no peer, so each guest takes one.
case_conformance_and_teardown() {
	[[ $(uname -r) == 6.12.* ]]
	if ((GUEST == 2)); then
		cmocka_cases '*' conformance verbs,ack_timeout=250ms 198.18.0.2:0
	else
		cmocka_cases '@(abort|destroy)_*' engine_test verbs 198.18.0.3:0
		cmocka_cases 'finish_*' engine_test verbs,cm=tcp 198.18.0.3:0
	fi
}

also cat_carries_a_file_each_way
also perf_verifies_cancelled_calls
also perf_verifies_writes
also cat_sees_its_peer_killed
