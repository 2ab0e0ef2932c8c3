# SPDX-License-Identifier: BSD-3-Clause
# The tests run the apps with the fixtures of test/system/e2e.
test('top', python,
    args: ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider', '-p', 'rig',
        meson.current_source_dir()],
    env: {
        'RDMSG_BUILD': meson.project_build_root(),
        'PYTHONPATH': ':'.join([
            meson.current_source_dir(),
            meson.project_source_root() / 'test/system/e2e',
            meson.project_source_root() / 'usertools',
        ]),
    },
    depends: [rdmsg_cat, rdmsg_fwd, rdmsg_perf] + (has_net_rdmsg ? [net_rdmsg] : []),
    suite: 'e2e',
    timeout: 600,
)
