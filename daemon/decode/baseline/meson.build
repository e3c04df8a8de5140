baseline_sources = files(
  'baseline.c',
  'frame.c',
  'huffman.c',
  'planes.c',
  'seek_table.c',
)

# The loops over bits need no vectors, but lean on the scalar instructions that came with AVX2.
baseline_loops = [
  static_library(
    'baseline-bits',
    'crop.c',
    'lanes.c',
    'survey.c',
    'window.c',
    c_args: simd_flags.get('avx2', []) + '-ftree-vectorize',
    dependencies: base,
  ),
]
foreach isa, flags : simd_flags
  baseline_loops += static_library(
    'baseline-' + isa,
    isa + '.c',
    c_args: flags,
    dependencies: base,
  )
endforeach
