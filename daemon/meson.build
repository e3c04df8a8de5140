# Each instruction set's kernels get their own library, so that no other code is built with its flags.
simd_flags = {}
if host_machine.cpu_family() == 'x86_64'
  simd_flags = {
    'avx2': ['-mavx2', '-mbmi', '-mbmi2', '-mf16c', '-mmovbe'],
    'avx512': ['-mavx512f', '-mavx512bw', '-mavx512vbmi', '-mavx512vnni'],
  }
elif host_machine.cpu_family() == 'aarch64' and host_machine.endian() == 'little'
  simd_flags = {'neon': []}
endif

# From the bottom layer up. docs/architecture.md says what each may use.
subdir('base')
subdir('order')
subdir('decode')
subdir('transform')
subdir('store')
subdir('cache')
subdir('source')
subdir('field')
subdir('gpu')
subdir('metrics')
subdir('engine')
subdir('supervisor')

feedd_main = declare_dependency(
  link_whole: static_library('main', 'main.c', dependencies: [engine, supervisor]),
  dependencies: [engine, supervisor],
)
executable('feedd', dependencies: feedd_main, install: true)
