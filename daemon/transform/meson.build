transform_sources = files(
  'args.c',
  'chain.c',
  'columns.c',
  'exact_math.c',
  'format.c',
  'geometry.c',
  'kernels/scalar.c',
  'kernels/select.c',
  'ops/center_crop.c',
  'ops/convert.c',
  'ops/flip.c',
  'ops/normalize.c',
  'ops/random_crop.c',
  'ops/random_resized_crop.c',
  'ops/resize.c',
  'ops/table.c',
  'resampler.c',
  'taps.c',
  'transformer.c',
)

# Each instruction set gets its own library, so that no other code is built with its flags.
transform_kernels = []
transform_avx2_flags = ['-mavx2', '-mf16c']
if host_machine.cpu_family() == 'x86_64'
  foreach isa, flags : {
    'avx2': transform_avx2_flags,
    'avx512': ['-mavx512f', '-mavx512bw', '-mavx512vbmi', '-mavx512vnni'],
  }
    transform_kernels += static_library(
      'transform-' + isa,
      'kernels' / isa + '.c',
      c_args: flags,
      dependencies: stage,
    )
  endforeach
endif

transform_needs = [stage, order, jansson, libm]
transform = declare_dependency(
  link_with: static_library(
    'transform',
    transform_sources,
    link_whole: transform_kernels,
    dependencies: transform_needs,
  ),
  dependencies: transform_needs,
)
