transform_support = declare_dependency(
  link_with: static_library('transform_support', 'reference.c', 'support.c', dependencies: transform),
  dependencies: transform,
)

foreach name : ['parse', 'pixels', 'plan', 'warp']
  program = executable('test_' + name, 'test_' + name + '.c', dependencies: [unit, transform_support])
  test('transform_' + name, program, suite: name == 'plan' ? ['unit', 'arm'] : 'unit', timeout: 300)
endforeach

emulated_avx512 = []
if can_emulate_avx512
  emulated_avx512 = declare_dependency(
    compile_args: '-DHAVE_EMULATED_AVX512',
    link_with: static_library(
      'emulated_avx512',
      'emulated_avx512.c',
      c_args: emulated_avx512_flags,
      dependencies: base,
    ),
  )
endif

kernels = executable('kernels', 'kernels.c', dependencies: [transform_support, emulated_avx512])
test('transform_kernels', kernels, suite: ['unit', 'arm'], timeout: 300)
benchmark('transform_kernels', kernels, args: '--bench', timeout: 300)
