transform_sources = files(
  'args.c',
  'blur.c',
  'chain.c',
  'color.c',
  'columns.c',
  'exact_math.c',
  'format.c',
  'geometry.c',
  'noise.c',
  'padding.c',
  'patch.c',
  'recorded.c',
  'resampler.c',
  'steps.c',
  'taps.c',
  'transformer.c',
  'kernels/blur_scalar.c',
  'kernels/color_scalar.c',
  'kernels/scalar.c',
  'kernels/select.c',
  'mix/blend_scalar.c',
  'mix/draw.c',
  'mix/parse.c',
  'mix/run.c',
  'ops/center_crop.c',
  'ops/color_jitter.c',
  'ops/convert.c',
  'ops/flip.c',
  'ops/gaussian_blur.c',
  'ops/grayscale.c',
  'ops/nested.c',
  'ops/normalize.c',
  'ops/pad.c',
  'ops/policies.c',
  'ops/random_affine.c',
  'ops/random_crop.c',
  'ops/random_erasing.c',
  'ops/random_resized_crop.c',
  'ops/random_tone.c',
  'ops/resize.c',
  'ops/resize_keep_ratio.c',
  'ops/table.c',
  'ops/timm_policies.c',
  'policy/box_blur.c',
  'policy/learned.c',
  'policy/operation.c',
  'warp/plan.c',
  'warp/scalar.c',
  'warp/warp.c',
)

# Effects use their AVX2 kernels with AVX-512 too, and their scalar ones on Arm.
transform_simd_sources = {
  'avx2': files(
    'kernels/avx2.c',
    'kernels/blur_avx2.c',
    'kernels/color_avx2.c',
    'mix/blend_avx2.c',
    'policy/box_blur_avx2.c',
    'warp/avx2.c',
  ),
  'avx512': files('kernels/avx512.c'),
  'neon': files('kernels/neon.c'),
}

transform_kernels = []
foreach isa, flags : simd_flags
  transform_kernels += static_library(
    'transform-' + isa,
    transform_simd_sources[isa],
    c_args: flags,
    dependencies: base,
  )
endforeach

transform_needs = [base, order, jansson, libm, threads]
transform = declare_dependency(
  link_with: static_library(
    'transform',
    transform_sources,
    link_whole: transform_kernels,
    dependencies: transform_needs,
  ),
  dependencies: transform_needs,
)
