image_libraries = [
  dependency('libjpeg', version: '>=2.1'), # libjpeg-turbo
  dependency('spng'),
  dependency('libdeflate'),
  meson.get_compiler('c').find_library('gif', has_headers: 'gif_lib.h'),
  dependency('libwebp'),
  dependency('libwebpdemux'),
  dependency('libtiff-4', version: '>=4.5'),
]

subdir('audio')
subdir('baseline')

decode = declare_dependency(
  link_with: static_library(
    'decode',
    'bmp.c',
    'convert.c',
    'decode.c',
    'file_kind.c',
    'gif.c',
    'jpeg.c',
    'jpeg_copy.c',
    'mode.c',
    'orientation.c',
    'pillow.c',
    'pixels.c',
    'png.c',
    'png_filter.c',
    'pnm.c',
    'raw.c',
    'strip.c',
    'tiff.c',
    'tiff_format.c',
    'turn.c',
    'webp.c',
    audio_sources,
    baseline_sources,
    link_whole: baseline_loops,
    dependencies: [base, image_libraries, audio_libraries, dependency('libxxhash'), libm, threads],
  ),
  dependencies: base,
)
