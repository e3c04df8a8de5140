check = dependency('check')
unit = declare_dependency(
  link_with: static_library('unit', 'main.c', dependencies: [check, common]),
  dependencies: [check, common],
)

can_emulate_avx512 = 'avx2' in simd_flags and cc.has_header('simde/x86/avx512.h')
# SIMDe's lanes wrap as the real ones do, and its vectors never cross a library's border.
emulated_avx512_flags = simd_flags.get('avx2', []) + ['-fwrapv', '-Wno-psabi']

subdir('client')
subdir('daemon')
subdir('decode')
subdir('transform')
if have_fetcher
  subdir('fetcher')
endif
