# SPDX-License-Identifier: BSD-3-Clause
# The files of doc/examples as release 0.1 had them. They must never be edited.
released_examples = []
foreach name : ['echo', 'shared_port', 'storage', 'tap']
    released_examples += executable(name, name + '.c', dependencies: rdmsg_dep)
endforeach
