if have_cuda
  # A wheel leaves the build's folders behind, and pip's are in /tmp, where anyone could remake them.
  last_resort = get_option('remember_cudart') ? cudart_path : import('fs').name(cudart_path)
  gpu_import_library = static_library(
    'gpu_import',
    files('import.c', 'runtime.c'),
    c_args: '-DCUDART_PATH="@0@"'.format(last_resort),
    dependencies: [stage, cuda, threads],
  )
else
  gpu_import_library = static_library('gpu_import', 'import_absent.c', dependencies: stage)
endif
gpu_import = declare_dependency(link_with: gpu_import_library, dependencies: stage)
