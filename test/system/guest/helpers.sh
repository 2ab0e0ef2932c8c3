# SPDX-License-Identifier: BSD-3-Clause
# What every case in a guest can call.
# shellcheck shell=bash
set -eEuo pipefail
trap 'echo "failed at ${BASH_SOURCE[0]##*/}:$LINENO" >&2' ERR

# The script "run" looks for "also NAME", which adds a case of a sourced file to this file's.
also() {
	declare -F "case_$1" >/dev/null
}

# Starts no process, since that is slow in a guest.
exec {silent}<> <(:)
pause() {
	read -rt 0.1 -u "$silent" || true
}

# Waits for a command to succeed, unless the case has failed in the other guest.
# It gives up through set -e, so it must not stand before && or ||.
await() {
	local deadline=$((SECONDS + 120))
	until "$@"; do
		[[ $SECONDS -lt $deadline && ! -e $BOARD/failed.$((5 - GUEST)) ]]
		pause
	done
}

# Tells the other guest, once the log $1 shows that a program listens.
announce_listener() {
	await grep -q 'listening on' "$1"
	: >"$BOARD/listening"
}

# Starts a program that listens, and returns once it does, in both guests' eyes. Its standard error
# goes to the case's log and to listener.err, and its process id to $listener.
start_listener() {
	: >listener.err
	"$@" <&0 2> >(tee listener.err >&2) &
	# shellcheck disable=SC2034
	listener=$!
	announce_listener listener.err
}

await_listener() {
	await test -e "$BOARD/listening"
}

# The command must exit with status 1, having said one line, which matches the pattern.
fails_saying() {
	local pattern=$1 status=0 said
	shift
	said=$("$@" 2>&1 >/dev/null) || status=$?
	echo "$said"
	# shellcheck disable=SC2053
	[[ $status == 1 && $said == $pattern && $said != *$'\n'* ]]
}

# As nobody, with a memlock limit of $1 bytes. The program is copied out of a tree that may be
# closed to other users.
as_ordinary_user() {
	local memlock=$1 program
	program=$(command -v "$2")
	shift 2
	install -m 755 "$program" "${program%/*}"/../librdmsg.so.0 .
	LD_LIBRARY_PATH=$PWD prlimit --memlock="$memlock" \
		setpriv --reuid=65534 --regid=65534 --clear-groups "./${program##*/}" "$@"
}

# Adds rxe1, with the address 198.19.0.2, until the case ends.
add_second_device() {
	trap 'rdma link delete rxe1 2>/dev/null || true; ip link delete second' EXIT
	ip link add second up type dummy
	ip address add 198.19.0.2/24 dev second
	rdma link add rxe1 type rxe netdev second
}

# Takes rdma_cm's device node away until the case ends.
hide_rdma_cm() {
	trap 'mv /dev/infiniband/hidden /dev/infiniband/rdma_cm' EXIT
	mv /dev/infiniband/rdma_cm /dev/infiniband/hidden
}

# Reserves so many 2 MiB pages until the case ends.
reserve_hugepages() {
	trap 'echo 0 >/proc/sys/vm/nr_hugepages' EXIT
	echo "$1" >/proc/sys/vm/nr_hugepages
	[[ $(</proc/sys/vm/nr_hugepages) == "$1" ]]
}

# Runs the cases of a cmocka program that match a pattern, of which there must be some.
cmocka_cases() {
	RDMSG_TEST_LIGHT=1 RDMSG_TEST_FILTER=$1 "${@:2}" 2>&1 | tee cmocka.log
	grep -q '^\[  *OK \]' cmocka.log
}

# Makes the file "key", which is the same in both guests.
share_key() {
	umask 077
	if ((GUEST == 2)); then
		printf '%08x' $SRANDOM{,,,,,,,} >"$BOARD/key"
		: >"$BOARD/keyed"
	fi
	await test -e "$BOARD/keyed"
	cp "$BOARD/key" key
}

# The host captures all that passes guest 2's eth0, from now until capture_shows.
start_capture() {
	: >"$BOARD/capture"
	await grep -qs capturing "$BOARD/sniffer"
}

# The capture must show just these, in the words of sniffer.py.
capture_shows() {
	((GUEST == 3)) || return 0
	: >"$BOARD/captured"
	await test -e "$BOARD/searched"
	cat "$BOARD/sniffer"
	[[ $(tail -1 "$BOARD/sniffer") == "$*" ]]
}

# Guest 3 dials with the command after $1, and both ends must give $1 as the reason.
is_refused() {
	if ((GUEST == 2)); then
		await grep -q "Refused 198.18.0.3.*($1)" listener.err
	else
		await_listener
		if "${@:2}" --connect 198.18.0.2:7400 2> >(tee said >&2); then false; fi
		await grep -q "Cannot connect.*($1)" said
	fi
}
