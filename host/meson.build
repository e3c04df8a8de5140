host_files = files(
  'cgroup.c',
  'gpu_sampler.c',
  'kernel_files.c',
  'node.c',
  'nvml.c',
  'topology.c',
  'topology_pci.c',
  'usage.c',
)
host_needs = [daemon_includes, common, proto, threads, dependency('dl')]
host = declare_dependency(
  link_with: static_library('host', host_files, dependencies: host_needs),
  dependencies: host_needs,
)
