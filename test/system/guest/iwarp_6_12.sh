# SPDX-License-Identifier: BSD-3-Clause
# A short subset for two guests with Linux 6.12, whose siw lends TCP the application's own pages.
# shellcheck shell=bash disable=SC2154 source-path=SCRIPTDIR

# shellcheck source=iwarp.sh
source "$TESTS/system/guest/iwarp.sh"

# These need no peer, so each guest takes one.
case_conformance_and_memory() {
	[[ $(uname -r) == 6.12.* ]]
	if ((GUEST == 2)); then
		cmocka_cases '!(*_on_srq)' conformance verbs "$own:0"
	else
		cmocka_cases 'memory_*' engine_test verbs "$own:0"
	fi
}

also memory_can_be_reused_at_once
also perf_verifies_the_tour
