if have_cuda
  gpu_import_library = static_library(
    'gpu_import',
    files('import.c', 'runtime.c'),
    c_args: '-DCUDART_PATH="@0@"'.format(cudart_path),
    dependencies: [stage, cuda, threads],
  )
else
  gpu_import_library = static_library('gpu_import', 'import_absent.c', dependencies: stage)
endif
gpu_import = declare_dependency(link_with: gpu_import_library, dependencies: stage)
