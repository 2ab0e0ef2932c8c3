# SPDX-License-Identifier: BSD-3-Clause
"""rdmsg-doctor on fake hosts, each broken in one way."""

import argparse
import dataclasses
import functools
import json
import shlex

import pytest
from conftest import on_model, run, set_up_for_real, unprivileged
from fake_host import ADDRESS, DEVICE, NIC, PORT, V1, V2, FakeHost
from rdmsg_doctor import config, doctor, hugepages
from rdmsg_doctor.host import Host

MIB = 1 << 20
GOOD = "verbs,dev=mlx5_0"
really_measure = config.measure


@functools.cache
def measured(driver):
    return really_measure(driver, argparse.Namespace(
        registered=0, **dict.fromkeys(config.USAGE_OPTIONS)))


def measure_quickly(spec, args):
    """EAL starts once for each kind of driver, and not for each case."""
    driver, *pairs = spec.split(",")
    if driver == "auto" or "+" in spec:
        return really_measure(spec, args)
    usual = measured("roce" if driver == "roce" else "verbs")
    options = usual.options | dict(pair.split("=") for pair in pairs)
    return dataclasses.replace(
        usual, spec=spec, driver=driver, workers=int(args.workers or 1),
        registered_bytes=args.registered, options=options,
        devices=[{"driver": driver, "options": options}])


class Patient(FakeHost):
    ignored = {("note", "key")}

    def examine(self, *words):
        status = doctor.main(["--json", "--root", str(self.root), *words])
        self.report = json.loads(self.output.readouterr().out)
        self.advice = self.report["recommended"]["dev"]
        troubles = [each for each in self.report["findings"] if each["level"] != "ok"
                    and (each["level"], each["check"]) not in self.ignored]
        assert status == any(each["level"] == "fail" for each in troubles) == (
            not self.report["ok"])
        return troubles

    def finds(self, level, check, fix, *words):
        """Just that. A fix that corrects the options is followed, and must leave nothing."""
        [finding] = self.examine(*words)
        assert (finding["level"], finding["check"]) == (level, check)
        assert fix in finding["fix"]
        if finding["fix"].startswith("rdmsg-doctor "):
            assert self.examine(*shlex.split(finding["fix"])[1:]) == []


@pytest.fixture
def host(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(config, "measure", measure_quickly)
    patient = Patient(tmp_path)
    patient.output = capsys
    return patient


def test_a_healthy_host_with_v1_gids_first(host):
    assert host.examine() == []
    assert host.report["recommended"] == {"dev": GOOD, "address": "198.18.0.1"}
    assert "GID 3 is 198.18.0.1 on ens1, with RoCE v2." in str(host.report)
    assert {each["check"] for each in host.report["findings"]} == {
        "device", "access", "port", "gid", "mtu", "memory", "memlock", "hugepages", "numa",
        "isolation", "key"}
    assert host.examine("--dev", "mlx5,gid=3,max_conns=9") == []
    assert host.advice == "mlx5,dev=mlx5_0,gid=3,max_conns=9"


def test_mistakes_in_the_options(host):
    for level, check, key in [("warn", "gid", "gid=2"), ("fail", "gid", "gid=1"),
                              ("fail", "gid", "gid=4"), ("fail", "port", "port=2"),
                              ("fail", "device", "dev=mlx5_9")]:
        host.finds(level, check, f"--dev {GOOD},window=8 ", "--dev", f"verbs,{key},window=8")
    host.bind("qede")
    host.finds("fail", "device", f"--dev {GOOD} ", "--dev", "mlx5")


@pytest.mark.parametrize("dev, variable, check, refusal", [
    ("verbs,sl=8", "", "options", "0 to 7"),
    ("verbs,pkey=5", "", "options", "leave pkey= out"),
    ("mlx5", "MLX5_SRQ_SIGNATURE", "device", "does not sign"),
])
def test_the_driver_refuses_what_fails_and_takes_the_advice(host, monkeypatch, dev, variable,
                                                            check, refusal):
    def perf(spec, status):
        return run(*on_model("mlx5"), "env", *[f"{variable}=0"] * bool(variable), "rdmsg-perf",
                   "--dev", f"{spec},max_conns=8,max_message=64k", "--test=lat", "--count=1",
                   "--warmup=0", status=status)

    if variable:
        monkeypatch.setenv(variable, "0")
    assert refusal in perf(dev, 1).stderr
    host.finds("fail", check, f"--dev {GOOD} ", "--dev", dev)
    perf(host.advice, 0)


def test_options_that_depend_on_the_link(host, monkeypatch):
    assert host.examine("--dev", "verbs,sl=7") == host.examine("--dev", "verbs,cm=tcp,pkey=5") == []
    host.finds("warn", "options", "--dev auto,dev=mlx5_0 ", "--dev", "auto,sl=8")
    host.make_infiniband()
    assert host.examine("--dev", "verbs,sl=15,gid=0,mtu=4096") == []
    assert host.advice == f"{GOOD},sl=15,gid=0,mtu=4096"
    monkeypatch.setattr(Host, "ask", lambda *_: "\tmax_mtu:\t4096 (5)\n\tactive_mtu:\t2048 (4)\n")
    assert host.examine("--dev", "verbs,mtu=2048") == []
    for check, key in ("options", "pkey=5"), ("gid", "gid=4"), ("mtu", "mtu=4096"):
        host.finds("fail", check, f"--dev {GOOD},sl=9 ", "--dev", f"verbs,{key},sl=9")
    # The advice is then cm=tcp, with which it is taken.
    host.remove("proc/net/route")
    host.examine("--dev", "verbs,pkey=32767")
    assert host.advice == f"{GOOD},cm=tcp,pkey=32767"


def test_no_refused_option_is_recommended_among_several_devices(host):
    host.add_device("mlx5_1", 1)
    host.examine("--dev", f"{GOOD},sl=9,gid=4,window=8+tcp+mlx5,dev=mlx5_1,port=2,sl=3")
    assert host.advice == f"{GOOD},window=8+tcp+mlx5,dev=mlx5_1,sl=3"


def test_a_device_of_another_transport(host):
    host.write({f"{DEVICE}/node_type": "7: unspecified"})
    host.finds("fail", "device", "--dev shm ")
    assert host.examine("--dev", "auto") == [] and host.advice == "auto"
    host.add_device("mlx5_1", 1)
    host.finds("fail", "device", "--dev verbs,dev=mlx5_1 ", "--dev", GOOD)
    assert host.examine() == [] and "use mlx5_0" not in str(host.report)


def test_roce_v1(host):
    mode = "/sys/kernel/config/rdma_cm/mlx5_0/ports/1/default_roce_mode"
    host.write({mode[1:]: V1})
    host.finds("warn", "gid", f"echo 'RoCE v2' | sudo tee {mode}")
    host.set_gids([("fe80::1", V1), (ADDRESS, V1)])
    host.finds("warn", "gid", f"{GOOD},gid=1")
    host.finds("fail", "gid", f"{GOOD},gid=1,cm=tcp", "--dev", "verbs,cm=tcp")


def test_an_ethernet_link(host):
    host.write({"sys/class/net/ens1/mtu": 1500})
    host.finds("note", "mtu", "sudo ip link set dev ens1 mtu 4200")
    host.finds("fail", "mtu", "mtu 2152", "--dev", "verbs,mtu=2048")
    assert host.advice == GOOD
    host.write({"sys/class/net/ens1/mtu": 300})
    host.finds("fail", "mtu", "mtu 4200")
    host.write({"sys/class/net/ens1/mtu": 4192})
    host.set_gids([("fe80::1", V2)])
    host.finds("fail", "gid", "sudo ip address add")
    host.set_gids([])
    host.set_state("1: DOWN", "3: Disabled")
    host.finds("fail", "port", "ethtool --negotiate ens1")
    host.write({"sys/class/net/ens1/flags": "0x1002"})
    host.finds("fail", "port", "ip link set dev ens1 up")


def test_infiniband(host):
    host.make_infiniband()
    assert host.examine() == [] and host.advice == GOOD
    host.set_state("2: INIT", "5: LinkUp")
    host.finds("fail", "port", "systemctl restart opensm")
    host.set_state("1: DOWN", "3: Disabled")
    host.finds("fail", "port", "ibportstate -C mlx5_0 -P 1 -D 0 1 enable")
    host.set_state("4: ACTIVE", "5: LinkUp")
    host.remove("proc/net/route")
    host.finds("fail", "gid", "ip address add")
    host.remove(f"{NIC}/net")
    host.finds("fail", "gid", "modprobe ib_ipoib")
    assert host.advice == f"{GOOD},cm=tcp"
    assert host.examine("--dev", host.advice) == []


def test_partitions(host):
    host.make_infiniband()
    host.set_addresses("198.18.0.1")
    host.set_pkeys(0x7fff, 0x8001)
    host.finds("warn", "partition", "sudo sminfo -C mlx5_0 -P 1")
    assert host.report["recommended"]["address"] == "198.18.0.1"
    host.write({"sys/class/net/ens1/pkey": "0x8001"})
    assert host.examine() == host.examine("--dev", "verbs,cm=tcp") == []
    host.finds("fail", "partition", "sminfo", "--dev", "verbs,cm=tcp,pkey=5")
    host.set_pkeys(0x7fff)
    host.finds("fail", "partition", "sminfo")
    host.finds("warn", "partition", "sminfo", "--dev", "verbs,cm=tcp")


def test_priority_flow_control(host, monkeypatch):
    answers = {"prio-pfc": "prio-pfc 0:off 1:off 2:off 3:off 4:off 5:off 6:off 7:off \n",
               "dscp-prio": ""}
    monkeypatch.setattr(Host, "ask", lambda _, *words: answers[words[-1]])
    assert host.examine() == [] and "no priority flow control" in str(host.report)
    answers["prio-pfc"] = answers["prio-pfc"].replace("3:off", "3:on")
    host.finds("note", "priority", "dcb app add dev ens1 dscp-prio 24:3")
    host.write({f"{PORT}/gid_attrs/ndevs/3": "ens1.7"})
    host.finds("note", "priority", "--dev verbs,sl=3 ")
    host.finds("warn", "priority", "--dev verbs,sl=3,cm=tcp ", "--dev", "verbs,cm=tcp")
    assert host.examine("--dev", "verbs,cm=tcp,tclass=104") == []
    answers["dscp-prio"] = "dscp-prio 0:0 26:3 48:6 \n"
    host.finds("warn", "priority", "--dev verbs,tclass=104 ")
    host.write({"sys/kernel/config/rdma_cm/mlx5_0/ports/1/default_roce_tos": 106})
    assert host.examine() == []
    host.finds("warn", "priority", "tclass=104", "--dev", "verbs,cm=tcp")


def test_only_the_live_host_is_asked(tmp_path):
    assert (Host().ask("echo", "a"), Host(tmp_path).ask("echo", "a")) == ("a\n", "")


def test_iwarp(host):
    host.make_iwarp()
    host.write({"sys/class/net/ens1/mtu": 1500})
    assert host.examine() == []
    assert host.report["recommended"] == {"dev": GOOD, "address": "198.18.0.1"}
    assert "RoCE" not in str(host.report)
    for key in "cm=tcp", "gid=0", "mtu=1024", "sl=3", "sl=9", "cm=tcp,pkey=5":
        host.finds("fail", "iwarp", f"--dev {GOOD},window=8 ", "--dev", f"verbs,{key},window=8")
    host.remove("proc/812")
    host.finds("warn", "iwarp", "systemctl start iwpmd")
    host.write({f"{DEVICE}/node_desc": "Software iWARP stack"})
    host.remove(f"{NIC}/net")
    assert host.examine() == [] and "Soft-iWARP" in str(host.report)
    host.remove("dev/infiniband/rdma_cm")
    host.finds("fail", "access", "mknod")
    assert "cm=tcp" not in str(host.report)
    host.write({"dev/infiniband/rdma_cm": ""})
    host.set_addresses("127.0.0.1")
    host.finds("fail", "gid", "dev ens1")
    host.write({"proc/net/if_inet6": "20010db8000000000000000000000001 05 40 00 80 ens1.7",
                "sys/class/net/ens1.7/lower_ens1": ""})
    assert host.examine() == [] and host.report["recommended"]["address"] == "2001:db8::1"


@pytest.mark.parametrize("dev", ["verbs,cm=tcp", "verbs,sl=3", "verbs,mtu=1024", "auto"])
def test_what_passes_over_iwarp(host, dev):
    host.make_iwarp()
    host.add_device("mlx5_1", 1)
    assert host.examine("--dev", dev) == [] and "use mlx5_0" not in str(host.report)
    assert host.advice == dev.replace("verbs", "verbs,dev=mlx5_1")


def test_iwarp_beside_tcp(host):
    host.make_iwarp()
    host.finds("note", "device", f"--dev {GOOD} ", "--dev", "auto")
    host.examine("--dev", "auto,window=8")
    assert (host.advice, host.report["pinned_bytes"]) == ("auto,window=8", 0)
    assert host.examine("--dev", "verbs+tcp") == []
    host.write({f"{DEVICE}/node_desc": "Software iWARP stack"})
    host.finds("warn", "iwarp", f"--dev {GOOD} ", "--dev", "verbs+tcp")


def test_memory_is_sized_for_a_device_without_an_srq(host, monkeypatch):
    def figures(dev):
        host.examine("--dev", dev)
        assert host.report["dev"] == dev and "srq" not in host.advice.replace(dev[5:], "")
        return host.report["memory_bytes"], host.report["pinned_bytes"]

    def pages(dev):
        assert hugepages.main(["size", "--json", "--dev", dev]) == 0
        return json.loads(host.output.readouterr().out)["pages"]

    monkeypatch.setattr(config, "measure", really_measure)
    monkeypatch.setattr(hugepages, "Host", lambda: Host(host.root))
    shared, own, few = figures("verbs"), figures("verbs,srq=off"), figures("verbs,max_conns=8")
    enough = pages("verbs,srq=off")
    assert shared[0] < own[0] and shared[1] < own[1] and pages("verbs") < enough
    # Whether this one has an SRQ is not known, and few connections take more with one.
    host.bind("ice")
    assert (figures("verbs"), figures("verbs,max_conns=8")) == (own, few)
    host.bind("bnxt_en")
    assert (figures("verbs"), pages("verbs")) == (own, enough)
    set_up_for_real(["--no-huge", "--no-shconf", f"-m{host.report['memory_bytes'] >> 20}"],
                    ("verbs", 1, 2176, 256, 1, 256), 2, through=on_model("bnxt"))
    host.make_iwarp()
    host.bind("mlx5_core")
    assert figures("verbs") == own
    host.add_device("mlx5_1", 1)
    assert figures("verbs,dev=mlx5_1") == shared


def test_what_works_is_recommended(host):
    host.add_device("mlx5_1", 1)
    host.add_port("sys/class/infiniband/mlx5_1/ports/2")
    for port in PORT, "sys/class/infiniband/mlx5_1/ports/1":
        host.set_state("1: DOWN", "3: Disabled", port)
    host.finds("fail", "port", "ethtool", "--dev", GOOD)
    assert host.advice == "verbs,dev=mlx5_1,port=2"
    assert host.examine("--dev", host.advice) == host.examine() == []


def test_each_of_several_devices_is_examined_and_pins_the_pools(host):
    host.add_device("mlx5_1", 1)
    for dev in "verbs", "auto", "tcp+verbs,dev=mlx5_0+shm+mlx5,dev=mlx5_1":
        assert host.examine("--dev", dev) == []
        assert all(f"would use mlx5_{number}" in str(host.report) for number in (0, 1))
        sized = json.loads(run("rdmsg-size", "--dev", dev).stdout)
        assert host.report["pinned_bytes"] == (
            2 * sized["pool_bytes"] + sized["frame_bytes"] + sized["queue_bytes"])
    assert host.report["recommended"] == {"dev": dev, "address": "198.18.0.1"}
    host.finds("fail", "gid", "--dev tcp+verbs,dev=mlx5_1,window=8+shm ", "--dev",
               "tcp+verbs,dev=mlx5_1,gid=4,window=8+shm")


def test_auto_goes_on_without_rdma(host):
    host.finds("warn", "gid", "--dev auto,dev=mlx5_0 ", "--dev", "auto,gid=4")
    host.set_state("1: DOWN", "3: Disabled")
    host.finds("warn", "port", "ethtool", "--dev", "auto")
    host.remove("sys/class/infiniband")
    host.set_memlock(65536, 65536)
    host.finds("note", "device", "modprobe mlx5_ib", "--dev", "auto")
    assert (host.advice, host.report["pinned_bytes"]) == ("auto", 0)


def test_missing_parts(host):
    host.remove("dev/infiniband/rdma_cm")
    host.finds("fail", "access", "mknod -m 0666 /dev/infiniband/rdma_cm c 10 58")
    host.remove("sys/class/misc/rdma_cm")
    host.finds("fail", "access", "modprobe rdma_ucm")
    assert host.advice == f"{GOOD},cm=tcp"
    host.remove("etc/libibverbs.d")
    host.finds("fail", "access", "ibverbs-providers", "--dev", host.advice)
    host.write({"etc/libibverbs.d/mlx5.driver": ""})
    host.remove("sys/class/infiniband_verbs")
    host.finds("fail", "access", "modprobe ib_uverbs", "--dev", host.advice)
    host.remove("sys/class/infiniband")
    host.finds("note", "device", "modprobe mlx5_ib")
    host.remove("sys/bus/pci/drivers")
    host.finds("fail", "device", "rdma link add rxe0 type rxe netdev ens1", "--dev", "verbs")
    assert host.advice == "shm"


def test_no_permission(host):
    (host.root / "dev/infiniband/uverbs0").chmod(0o400)
    said = run(*unprivileged(), "rdmsg-doctor", "--root", host.root, status=1).stdout
    assert "$ sudo chmod 0666 /dev/infiniband/uverbs0\n" in said


def test_memlock(host):
    host.examine()
    pinned = host.report["pinned_bytes"]
    host.set_memlock(pinned, pinned)
    assert host.examine("--hugepages") == []
    host.finds("warn", "memlock", "prlimit")
    host.finds("fail", "memlock", "sudo prlimit --memlock=unlimited --pid $$", "--registered=1k")
    host.set_memlock(65536, 1 << 30)
    host.finds("warn", "memlock", "ulimit -S -l 1048576")
    assert doctor.main(["--strict", "--root", str(host.root)]) == 1
    host.output.readouterr()
    host.set_memlock(65536, 65536)
    assert host.examine("--dev", "shm") == []
    host.write({"proc/self/status": "CapEff:\t4000\nCpus_allowed_list:\t7"})
    assert host.examine() == []
    host.write({"proc/self/uid_map": "0 1000 1"})
    host.finds("fail", "memlock", "prlimit")


def test_memory_and_hugepages(host):
    host.set_pages(512, 0)
    host.finds("warn", "hugepages", "sudo rdmsg-hugepages setup --dev verbs --workers=2 --node 1",
               "--hugepages", "--workers=2")
    host.set_pages(0, 8)
    host.finds("note", "hugepages", "--user 1000")
    host.finds("fail", "hugepages", "setup", "--hugepages")
    host.set_pages(0, 512)
    host.write({"proc/meminfo": "MemAvailable: 50000 kB"})
    assert [each["check"] for each in host.examine()] == ["memory"]
    host.write({"sys/kernel/mm/hugepages/hugepages-2048kB/resv_hugepages": 500})
    host.finds("fail", "hugepages", "setup", "--hugepages")


@pytest.mark.parametrize("own, limit, cpuset", [
    ("0::/a/b", "a/memory.max", "a/b/cpuset.cpus.effective"),
    ("4:memory:/outside/a/b\n3:cpuset:/c\n0::/", "memory/a/memory.limit_in_bytes",
     "cpuset/c/cpuset.effective_cpus"),
])
def test_cgroups(host, own, limit, cpuset):
    host.write({"proc/self/cgroup": own, f"sys/fs/cgroup/{cpuset}": "6-7",
                "sys/fs/cgroup/a/b/memory.max": "max", "sys/fs/cgroup/memory/a/b/tasks": ""})
    host.finds("fail", "cpus", "--cpus 7", "--cpus=5")
    host.write({f"sys/fs/cgroup/{limit}": 64 * MIB})
    [finding] = host.examine()
    assert finding["level"] == "fail" and f"{limit} is 64 MiB" in finding["text"]


def test_a_mount_counts_only_if_the_user_may_write_it(host):
    host.write({"proc/self/mounts": "none /dev/hugepages hugetlbfs rw,pagesize=2M 0 0"})
    (host.root / "dev/hugepages").mkdir()
    for mode, usable in (0o755, True), (0o555, False):
        (host.root / "dev/hugepages").chmod(mode)
        said = run(*unprivileged(), "rdmsg-doctor", "--root", host.root).stdout
        assert ("--in-memory" not in said) == usable


def test_cpus(host):
    host.finds("fail", "cpus", "--cpus 7", "--cpus", "8")
    host.finds("warn", "cpus", "--cpus 6-7", "--cpus", "7", "--workers", "2")
    host.finds("note", "isolation", "--cpus 7", "--cpus", "4")
    host.write({"sys/devices/system/cpu/isolated": "2,6-7"})
    host.finds("warn", "numa", "--cpus 7", "--cpus", "2")
    host.write({"sys/devices/system/cpu/isolated": "2"})
    host.finds("note", "isolation", "isolcpus=2,4-5 ", "--cpus", "4,5")


def test_roce_on_a_nic(host):
    spec = "roce,port=3b:00.0,ip=198.18.0.1/24"
    host.set_gids([])
    host.finds("fail", "gid", "ip=198.18.0.1/24", "--dev", "roce")
    host.finds("fail", "device", "--status", "--dev", spec.replace("3b", "3c"))
    host.bind("ice")
    host.finds("fail", "device", "--bind vfio-pci 0000:3b:00.0", "--dev", spec)
    host.bind("vfio-pci")
    host.set_addresses("198.18.0.1")
    host.finds("fail", "gid", "ip=198.18.0.2/24", "--dev", spec)
    host.set_memlock(8 * MIB, 8 * MIB)
    host.set_pages(0, 0)
    assert [(each["level"], each["check"]) for each in host.examine("--dev", host.advice)] == [
        ("fail", "memlock"), ("fail", "hugepages")]


def test_a_connectx_keeps_roce_to_itself(host):
    fix = ("sudo devlink dev param set pci/0000:3b:00.0 name enable_roce value false cmode "
           "driverinit && sudo devlink dev reload pci/0000:3b:00.0")
    spec = "roce,ip=198.18.0.9/24"
    host.finds("fail", "device", fix, "--dev", f"{spec},port=3b:00.0")
    host.finds("note", "device", fix, "--dev", spec)
    host.link("sys/bus/pci/devices/0000:3c:00.0/driver", "sys/bus/pci/drivers/vfio-pci")
    assert host.examine("--dev", f"{spec},port=3c:00.0") == []
    host.remove(f"{PORT}/gids")
    assert host.examine("--dev", f"{spec},port=3b:00.0") == []


def test_every_network_driver_has_the_note_on_keys(host):
    host.ignored = set()
    host.set_pages(512, 512)
    for spec in "verbs", "mlx5", "roce,ip=198.18.0.9/24":
        assert any(f"{spec},psk_file=" in each["fix"] for each in host.examine("--dev", spec))
    assert host.examine("--dev", "shm") == []


def test_an_odd_name_stays_a_name(host):
    name = "a'b;$(c)\x1b[2J"
    host.write({f"sys/class/net/{name}/mtu": 1500})
    host.set_gids([(ADDRESS, V2)], interface=name)
    [finding] = host.examine()
    echoed = run("sh", "-c", 'sudo() { printf "%s\\n" "$5"; }; ' + finding["fix"]).stdout
    assert echoed == f"{name}\n"
    doctor.main(["--root", str(host.root)])
    assert "\x1b" not in host.output.readouterr().out


def test_a_key_is_made_and_mended_by_following_the_fixes(host, monkeypatch):
    monkeypatch.setattr(config, "measure", really_measure)
    monkeypatch.setenv("HOME", str(host.root))
    host.ignored = set()
    [note] = host.examine("--dev", "tcp")
    assert (note["level"], note["check"]) == ("note", "key")
    keyed = shlex.split(note["fix"])[2]
    [missing] = host.examine("--dev", keyed)
    run("sh", "-c", missing["fix"])
    host.finds("note", "key", ",encrypt=on", "--dev", f"{keyed},encrypt=off")
    (host.root / ".config/rdmsg/psk").chmod(0o644)
    host.finds("fail", "key", f"chmod 600 '{host.root}/.config/rdmsg/psk'", "--dev", keyed)
