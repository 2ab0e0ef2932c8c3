# SPDX-License-Identifier: BSD-3-Clause
"""Installs the checkout: from a git URL to packages, and from the same build to a prefix."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("programs", "sites")

from sites import HOST, PACKAGES, ROOT, Site, overlaid_system, unpacked_system  # noqa: E402


@pytest.fixture(scope="session")
def scratch():
    with tempfile.TemporaryDirectory(prefix="rdmsg-install-") as folder:
        yield Path(folder)


@pytest.fixture
def work(scratch):
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def git_url(scratch):
    """A new repository with the checkout's files as they are, committed or not."""
    repository = scratch / "rdmsg.git"
    plain = Site(GIT_CONFIG_GLOBAL=os.devnull)
    git = ["git", "-C", ROOT, f"--git-dir={repository}", f"--work-tree={ROOT}",
           "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    plain.run("git", "init", "--bare", "--initial-branch=main", repository)
    plain.run(*git, "add", "--all")
    plain.run(*git, "commit", "--message=Snapshot")
    return repository.as_uri()


@pytest.fixture(scope="session")
def quick_cflags(scratch):
    """Precompiles gcc's intrinsics, which DPDK includes, and which take half of a build's time."""
    header, variants = scratch / "intrinsics.h", scratch / "intrinsics.h.gch"
    header.write_text("#ifdef __x86_64__\n#include <x86intrin.h>\n#endif\n")
    variants.mkdir()
    machine = [flag for flag in HOST.flags("libdpdk") if flag.startswith("-m")]
    for name, flags in {"library": ["-fPIC"], "program": []}.items():
        HOST.build("cc", "-std=gnu11", "-g", "-pthread", "-D_GNU_SOURCE", "-D_FILE_OFFSET_BITS=64",
                   *machine, *flags, header, "-o", variants / name)
    return f"-include {header} -Wno-invalid-pch"


@pytest.fixture(scope="session")
def packages(scratch, git_url, quick_cflags):
    clone, sdk = scratch / "clone", "build/dpdk-sdk"
    HOST.run("git", "clone", git_url, clone)
    if (ROOT / sdk).exists():
        shutil.copytree(ROOT / sdk, clone / sdk)
    quick = Site(DEB_BUILD_OPTIONS=f"noopt parallel={len(os.sched_getaffinity(0)) + 1}",
                 DEB_CFLAGS_APPEND=quick_cflags)
    said = quick.build(clone / "usertools/build-deb", scratch / "deb")
    shutil.rmtree(clone)
    files = [Path(line) for line in said.splitlines() if line.endswith(".deb")]
    assert sorted(file.name.split("_")[0] for file in files) == sorted(PACKAGES), said
    return files


@pytest.fixture(scope="session")
def package_build(packages):
    folder, = packages[0].parent.glob("rdmsg-*/obj")
    return folder


@pytest.fixture(scope="session")
def from_packages(scratch, packages):
    changes = scratch / "system"
    changes.mkdir()
    with overlaid_system(changes) as system:
        if system is None:
            yield unpacked_system(packages, changes)
            return
        # Container images tell dpkg to leave the manual out.
        system.build("dpkg", "--path-include=*", "--install", *packages)
        yield system
        system.build("dpkg", "--purge", *PACKAGES)
        # In the overlay, a character device marks a removed file.
        assert not system.run("find", changes / "upper/usr", "-name", "*rdmsg*", "!", "-type", "c")


@pytest.fixture(scope="session")
def from_prefix(scratch, package_build):
    """Only links again. Nothing but the run path tells the loader where the libraries are."""
    prefix = scratch / "any prefix"
    HOST.build("meson", "configure", package_build, f"-Dprefix={prefix}", "-Dlibdir=lib64")
    HOST.build("meson", "install", "-C", package_build)
    return Site(prefix, PATH=f"{prefix}/bin:{os.environ['PATH']}",
                PKG_CONFIG_PATH=prefix / "lib64/pkgconfig")


@pytest.fixture(params=["from_packages", "from_prefix"])
def site(request):
    return request.getfixturevalue(request.param)
