# All that a stage may use. Stages know nothing of each other, sockets, rings or protobuf.
stage = declare_dependency(include_directories: '.', dependencies: common)
rootfs = declare_dependency(
  link_with: static_library('rootfs', files('notebook.c', 'rootfs.c'), dependencies: common),
)
npy = declare_dependency(
  link_with: static_library('npy', 'npy.c', 'numbers.c', dependencies: [stage, libm]),
)
simd = declare_dependency(link_with: static_library('simd', 'simd.c', dependencies: stage))

# Each instruction set's kernels get their own library, so that no other code is built with its flags.
simd_flags = {}
if host_machine.cpu_family() == 'x86_64'
  simd_flags = {
    'avx2': ['-mavx2', '-mbmi', '-mbmi2', '-mf16c', '-mmovbe'],
    'avx512': ['-mavx512f', '-mavx512bw', '-mavx512vbmi', '-mavx512vnni'],
  }
endif

# feedctl uses these too.
cgroup = declare_dependency(link_with: static_library('cgroup', 'cgroup.c', dependencies: stage))
topology_needs = [stage, threads, dependency('dl')]
topology = declare_dependency(
  link_with: static_library(
    'topology',
    files('gpu/topology.c', 'gpu/topology_nvml.c', 'gpu/topology_pci.c', 'gpu/topology_sysfs.c'),
    dependencies: topology_needs,
  ),
  dependencies: topology_needs,
)

subdir('order')
subdir('source')
subdir('storage')
subdir('decode')
subdir('transform')
subdir('gpu')

# What the supervisor and the engine share.
process_needs = [stage, proto, cgroup, dependency('libevent_core')]
process = declare_dependency(
  link_with: static_library(
    'process',
    files('alarm.c', 'log.c', 'peer.c'),
    dependencies: process_needs,
  ),
  dependencies: process_needs,
)

subdir('metrics')
subdir('node')
subdir('engine')
subdir('supervisor')

feedd_main = declare_dependency(
  link_whole: static_library('main', 'main.c', dependencies: [engine, supervisor]),
  dependencies: [engine, supervisor],
)
executable('feedd', dependencies: feedd_main, install: true)
