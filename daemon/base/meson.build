# At -O2, GCC would leave the loops over a row's numbers scalar.
vector_flags = get_option('optimization') == '2' ? ['-O3'] : []

# Every layer may use this.
base_needs = [daemon_includes, common, libm, threads]
base = declare_dependency(
  link_with: static_library(
    'base',
    files('npy.c', 'numbers.c', 'parallel.c', 'simd.c'),
    c_args: vector_flags,
    dependencies: base_needs,
  ),
  dependencies: base_needs,
)

# The parts that speak the protocol or write to the log. The pure stages do without them.
process_needs = [base, proto, dependency('libevent_core')]
process = declare_dependency(
  link_with: static_library(
    'process',
    files('activity_log.c', 'alarm.c', 'log.c', 'peer.c'),
    dependencies: process_needs,
  ),
  dependencies: process_needs,
)
