# SPDX-License-Identifier: BSD-3-Clause
# In the build that ./run makes these are libFuzzer programs. In any other they replay their corpus.
with_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('c_args')
rig = files('peer.c', 'relink.c', 'rig.c', 'stub.c')
victim = files('block.c', 'victim.c', 'victim_world.c')
on_nodes = ['calls', 'frames', 'handshake', 'pieces', 'roce_device']
fuzz_targets = {
    'addresses': [],
    'calls': files('block.c', 'calls_player.c'),
    'cm_tcp': [],
    'frames': rig + files('keys.c'),
    'handshake': rig,
    'options': [],
    'pkt': [],
    'roce_cm': [],
    'roce_device': files('block.c', 'mend.c', 'side.c'),
    'roce_packet': files('mend.c'),
    'shm_ring': victim + files('shm_forger.c'),
    'tcp_stream': victim,
}
if openssl_dep.found()
    fuzz_targets += {'pieces': []}
endif

fuzz_harness = static_library('fuzz_harness', 'fuzz.c', with_libfuzzer ? [] : 'replay.c',
    dependencies: test_compile_dep,
)

foreach name, sources : fuzz_targets
    fuzzer = executable('fuzz-' + name, name + '.c', sources,
        link_whole: fuzz_harness,
        include_directories: include_directories('../../drivers'),
        dependencies: [ethernet_dep, name in on_nodes ? node_dep : test_dep,
            name == 'tcp_stream' ? sockets_dep : []],
        link_args: [with_libfuzzer ? '-fsanitize=fuzzer' : [],
            name == 'calls' ? '-Wl,--wrap=rdmsg_rx_burst' : []],
    )
    if not with_libfuzzer
        test(name, fuzzer, args: files('corpus' / name + '.txt'), suite: 'fuzz', timeout: 120)
    endif
endforeach
