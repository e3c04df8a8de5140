gds_sources = files('gds_reader.c')
gds_sources += have_cufile ? files('gds.c', 'libcufile.c') : files('gds_absent.c')
if have_cuda
  # A wheel leaves the build's folders behind, and pip's are in /tmp, where anyone could remake them.
  last_resort = get_option('remember_cudart') ? cudart_path : import('fs').name(cudart_path)
  gpu_import_library = static_library(
    'gpu_import',
    files('import.c', 'runtime.c'),
    gds_sources,
    c_args: '-DCUDART_PATH="@0@"'.format(last_resort),
    dependencies: [base, cuda, cufile, threads],
  )
else
  gpu_import_library = static_library(
    'gpu_import',
    'import_absent.c',
    gds_sources,
    dependencies: [base, threads],
  )
endif
gpu_import = declare_dependency(link_with: gpu_import_library, dependencies: base)
