baseline_check = static_library('baseline_check', 'baseline_check.c', dependencies: decode)

emulated_avx512_pixels = []
if can_emulate_avx512
  emulated_avx512_pixels = declare_dependency(
    compile_args: '-DHAVE_EMULATED_AVX512',
    link_with: static_library(
      'emulated_avx512_pixels',
      'emulated_avx512.c',
      c_args: emulated_avx512_flags,
      dependencies: base,
    ),
  )
endif

image_samples = static_library(
  'image_samples',
  'make_jpeg.c',
  'make_others.c',
  'samples.c',
  dependencies: [unit, decode, image_libraries],
)

baseline_test = executable(
  'test_baseline',
  'test_baseline.c',
  link_with: [image_samples, baseline_check],
  dependencies: [unit, decode, emulated_avx512_pixels],
)
test('decode_baseline', baseline_test, suite: ['unit', 'arm'], timeout: 300)

decode_tests = ['formats', 'jpeg']
# This one replaces malloc, and so does a sanitizer.
if '@0@'.format(get_option('b_sanitize')) in ['none', '[]']
  decode_tests += 'memory'
endif

foreach name : decode_tests
  program = executable(
    'test_' + name,
    'test_' + name + '.c',
    link_with: image_samples,
    dependencies: [unit, decode],
  )
  test('decode_' + name, program, suite: name == 'jpeg' ? ['unit', 'arm'] : 'unit', timeout: 300)
endforeach
