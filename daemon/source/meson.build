source_needs = [stage, rootfs, jansson, threads, dependency('libxxhash'), dependency('libdeflate')]
source_needs += [npy, order, dependency('zlib'), dependency('libzstd'), dependency('liblzma')]
source_needs += meson.get_compiler('c').find_library('bz2')
source_needs += dependency('liblz4')
source_files = files(
  'arrays.c',
  'classes.c',
  'decompress.c',
  'fetch.c',
  'file.c',
  'folder_index.c',
  'gzip.c',
  'image_folder.c',
  'json_file.c',
  'mds.c',
  'mds_catalog.c',
  'mds_encoding.c',
  'members.c',
  'mixture.c',
  'paired_folders.c',
  'parallel.c',
  'patterns.c',
  'seek_store.c',
  'source.c',
  'split.c',
  'stage_pack.c',
  'tar.c',
  'tar_samples.c',
  'tar_zeros.c',
  'unpack.c',
  'webdataset.c',
  'names.c',
  'walk.c',
)
source_files += files(
  '../cache/disk/disk_cache.c',
  '../cache/disk/index.c',
  '../cache/disk/index_build.c',
  '../cache/disk/quota.c',
  '../cache/disk/unpack.c',
)
subdir('arrow')
subdir('manifest')
subdir('tokens')

# At -O2, GCC would leave the loops over a row's tokens scalar.
source_flags = get_option('optimization') == '2' ? ['-O3'] : []

source = declare_dependency(
  link_with: static_library(
    'source',
    source_files,
    c_args: source_flags,
    dependencies: source_needs,
  ),
  dependencies: source_needs,
)
