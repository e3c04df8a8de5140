image_samples = static_library(
  'image_samples',
  'make_jpeg.c',
  'make_others.c',
  'samples.c',
  dependencies: [unit, decode, image_libraries],
)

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
  test('decode_' + name, program, suite: 'unit', timeout: 300)
endforeach
