# SPDX-License-Identifier: BSD-3-Clause
"""An installed rdmsg, as its users meet it."""

import json
import re
import subprocess

import pytest

from programs import check_echo, check_probe, eal_options
from sites import DEADLINE, HOST, ROOT, new_address

STRICT = ["-Wall", "-Wextra", "-Werror"]
APPS = [f"rdmsg-{main.parent.name}" for main in ROOT.glob("app/*/main.c")]
TOOLS = [tool.name for tool in ROOT.glob("usertools/rdmsg-*")]


def compile_program(site, work, module, static, *command):
    flags = site.flags(*["--static"] * static, module)
    libdir = site.run("pkg-config", "--variable=libdir", module).strip().replace("\\", "")
    # As clang does, and gcc outside Debian.
    site.build(*command, *STRICT, "-Wl,--no-as-needed", *flags, f"-Wl,-rpath,{libdir}",
               "-o", work / "program")
    return work / "program"


def echo_source(site):
    return site.prefix / "share/doc/rdmsg/examples/echo.c"


def manual(site, *page):
    return site.run("env", "MANWIDTH=200", "man", "--warnings", "-M", site.prefix / "share/man",
                    *page, stderr=subprocess.STDOUT)


def test_the_manual_has_its_index_and_the_upgrade_steps(site):
    folder = site.prefix / "share/doc/rdmsg"
    for page in "README.md", "CHANGELOG.md":
        assert "](doc/" not in site.run("cat", folder / page)


@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
def test_echo_works_beside_functions_with_every_internal_name(site, work, package_build, static):
    symbols = HOST.run("readelf", "--wide", "--syms", package_build / "librdmsg_objects.a")
    names = set(re.findall(r"GLOBAL +HIDDEN +\d+ (\w+)$", symbols, re.M))
    assert len(names) > 100
    namesakes = work / "namesakes.c"
    namesakes.write_text("".join(f"void {name}(void) {{ __builtin_trap(); }}\n" for name in names))
    program = compile_program(site, work, "rdmsg", static, "gcc", echo_source(site), namesakes)
    check_echo(site, program, static)


def test_a_program_without_dpdk_can_load_the_library(site):
    libdir = site.run("pkg-config", "--variable=libdir", "rdmsg").strip().replace("\\", "")
    load = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).rdmsg_poll.__name__)"
    assert site.run("/usr/bin/python3", "-c", load, f"{libdir}/librdmsg.so.0") == "rdmsg_poll\n"


def test_echo_works_as_cpp(site, work):
    # C++ alone warns of the fields that the example leaves zero.
    program = compile_program(site, work, "rdmsg", False, "g++", "-std=c++17",
                              "-Wno-missing-field-initializers", echo_source(site))
    check_echo(site, program, static=False)


@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
def test_cpp_gets_every_driver_and_node(site, work, static):
    program = compile_program(site, work, "rdmsg-node", static, "g++", "-std=c++11",
                              ROOT / "test/system/install/parent/probe.cpp")
    check_probe(site, program, static)


def test_perf_measures(site):
    result = json.loads(site.run("rdmsg-perf", "--test=rate", "--count=1000", "--warmup=0",
                                 "--verify", "--json"))
    assert (result["messages"], result["errors"]) == (1000, 0)


def test_compare_builds_and_runs_its_peers(site):
    result = json.loads(site.run("rdmsg-compare", "--cases=lat", "--rounds=1", "--seconds=0.01",
                                 "--json"))
    assert min(result["rdmsg"], result["peer"], result["others"]["iceoryx"]) > 0


def test_cat_carries_a_file(site, work):
    address, text = new_address(), (ROOT / "doc/guide.md").read_text()
    with open(work / "copy", "w") as copy, site.start(
            "rdmsg-cat", "--listen", address, stdout=copy, stderr=subprocess.PIPE) as listener:
        assert any("listening on" in line for line in listener.stderr)
        site.run("rdmsg-cat", "--connect", address, typing=text)
        assert listener.wait(DEADLINE) == 0
    assert (work / "copy").read_text() == text


@pytest.mark.parametrize("name", sorted(APPS + TOOLS))
def test_each_program_runs_and_its_page_has_every_option(site, name):
    options = set(re.findall(r"--[a-z][\w-]+", site.run(site.prefix / "bin" / name, "--help")))
    page = manual(site, "1", name)
    assert page.startswith(f"{name.upper()}(1)"), page
    assert options and options <= set(re.findall(r"--[a-z][\w-]+", page))


def test_the_library_has_a_page_for_each_function_and_option(site):
    pages = {name: manual(site, "3", name) for name in ("rdmsg", "rdmsg_pkt", "rdmsg_node")}
    for name, page in pages.items():
        assert page.startswith(f"{name.upper()}(3)"), page
        assert not re.search(r" \*\w+\*", page)
        header = site.run("cat", site.prefix / f"include/{name}.h")
        functions = re.findall(r"^RDMSG_API [^;(]*?(\w+)\(", header, re.M)
        assert functions and all(f"{function}(" in page for function in functions)
        files = site.run("man", "-M", site.prefix / "share/man", "-w", "3", *functions)
        assert all(f"/{name}.3" in file for file in files.splitlines())
    reference = manual(site, "7", "rdmsg")
    assert reference.startswith("RDMSG(7)"), reference
    terms = re.findall(r"^\| `(\w+)`", (ROOT / "doc/reference.md").read_text(), re.M)
    assert terms and set(terms) <= set(reference.split())


def test_a_tool_finds_the_app_that_it_runs(site):
    few, many = (site.run("rdmsg-hugepages", "size", f"--workers={n}") for n in (1, 8))
    assert few != many


def test_the_dissector_and_the_samples_are_there(site):
    for file in "usertools/rdmsg.lua", "config/rdmsg.service", "config/rdmsg-limits.conf":
        source = ROOT / file
        assert site.run("cat", site.prefix / "share/rdmsg" / source.name) == source.read_text()


def test_the_plugin_finds_its_library_in_a_prefix(from_prefix):
    libdir = from_prefix.prefix / "lib64"
    assert f"{libdir}/librdmsg.so.0" in from_prefix.run("ldd", libdir / "librte_net_rdmsg.so")


def test_testpmd_loads_the_packaged_plugin_by_name(from_packages):
    said = from_packages.run(
        "dpdk-testpmd", *eal_options(lcores="(0,1)"), "-d", "librte_net_rdmsg.so",
        "--vdev", f"net_rdmsg0,listen={new_address()}",
        "--", "--interactive", "--disable-device-start", "--total-num-mbufs=4096",
        typing="show port summary 0\nquit\n")
    assert re.search(r"net_rdmsg0 +net_rdmsg", said), said


def test_lintian_has_no_complaint(packages):
    HOST.build("lintian", "--allow-root", "--fail-on=error,warning", *packages)
