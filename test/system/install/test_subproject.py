# SPDX-License-Identifier: BSD-3-Clause
"""rdmsg as a subproject of another, fetched from a git URL."""

import json
import shutil

import pytest

from programs import check_echo, check_probe
from sites import HOST, ROOT, Site


@pytest.fixture(scope="module")
def build(scratch, git_url, quick_cflags):
    parent = shutil.copytree(ROOT / "test/system/install/parent", scratch / "parent")
    for name in "echo.c", "example.h":
        shutil.copy(ROOT / "doc/examples" / name, parent)
    # The manual's own wrap.
    page = (ROOT / "doc/install.md").read_text()
    wrap = page[page.index("[wrap-git]"):].partition("```")[0]
    (parent / "subprojects").mkdir()
    (parent / "subprojects/rdmsg.wrap").write_text(wrap.replace("URL", git_url))

    # The second definition of that macro draws a warning from each of rdmsg's files.
    HOST.build("meson", "setup", parent / "build", parent, "--force-fallback-for=rdmsg",
               f"-Dc_args=-DALLOW_EXPERIMENTAL_API=2 {quick_cflags}", "-Dlibdir=lib",
               f"-Dprefix={parent}/prefix")
    assert '"ALLOW_EXPERIMENTAL_API" redefined' in HOST.build("ninja", "-C", parent / "build")
    return parent / "build"


def introspect(build, what):
    return json.loads(HOST.run("meson", "introspect", f"--{what}", build))


@pytest.mark.parametrize("form", ["shared", "static"])
def test_the_parent_links_either_form(build, form):
    check_echo(HOST, build / f"echo-{form}", form == "static")
    check_probe(HOST, build / f"probe-{form}", form == "static")


def test_the_parent_installs_the_library_with_its_program(build):
    prefix = build.parent / "prefix"
    HOST.build("meson", "install", "-C", build)
    check_echo(Site(LD_LIBRARY_PATH=prefix / "lib"), prefix / "bin/echo-default", static=False)
    assert [program.name for program in prefix.glob("bin/*")] == ["echo-default"]


def test_the_parent_gets_nothing_but_libraries(build):
    assert introspect(build, "tests") == []
    needed = {found["name"] for found in introspect(build, "dependencies")}
    assert "libdpdk" in needed and not needed & {"cmocka", "jansson"}
    for target in introspect(build, "targets"):
        if target["subproject"]:
            assert target["type"] != "executable"
        else:
            assert "-Werror" not in target["target_sources"][0]["parameters"]
