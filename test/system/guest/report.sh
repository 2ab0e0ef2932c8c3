# SPDX-License-Identifier: BSD-3-Clause
# usertools/try-hardware on the guest's own device, for a file of cases to source.
# shellcheck shell=bash

# With no address, it has to find the device, and its address, by itself.
report_on_the_device() {
	local link=RoCE kind=Soft-RoCE
	[[ $DEVICE_TYPE != siw ]] || link=iWARP kind=Soft-iWARP

	RDMSG_TEST_LIGHT=1 RDMSG_TEST_FILTER='*_the_steps' "$TESTS/../usertools/try-hardware" \
		--built "$BUILD" --output report.md --only doctor,conformance --patience 300
	grep -q "^device  *${DEVICE_TYPE}0, $link, $kind," report.md
	grep -q '^ok  *doctor/gid .*<address>' report.md
	grep -q '^ok  *conformance/verbs  *1 of 1 cases passed' report.md
	if grep -Ei '198\.18|2001:db8|52:?54:?00|5054:' report.md; then false; fi
}
