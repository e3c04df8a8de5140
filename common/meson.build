root_include = include_directories('..')
common = declare_dependency(
  link_with: static_library(
    'common',
    files('awake.c', 'error.c', 'io.c', 'list.c', 'old_glibc.c', 'parquet_names.c'),
    files('patterns.c', 'text.c', 'url_secret.c'),
    include_directories: root_include,
  ),
  include_directories: root_include,
)

# Only CUDA's headers are needed to build. Its libraries are loaded at run time, if at all.
cuda_paths = []
if not get_option('cuda').disabled()
  found = run_command('python3', 'find_cuda.py', get_option('toolkit'), check: true).stdout()
  cuda_paths = found == '' ? [] : found.strip().split('\n')
endif
have_cuda = get_option('cuda').require(
  cuda_paths.length() >= 2,
  error_message: 'no CUDA 12 or later was found: set toolkit',
).allowed()
if have_cuda
  cudart_path = cuda_paths[1]
  cuda = declare_dependency(
    compile_args: cuda_paths[0] == '/usr/include' ? [] : '-isystem' + cuda_paths[0],
    dependencies: dependency('dl'),
  )
endif
have_cufile = have_cuda and cuda_paths.length() == 3
# Searched last, since that folder may hold another release's cuda.h.
cufile = declare_dependency(compile_args: have_cufile ? '-idirafter' + cuda_paths[2] : [])
summary('cuFile', have_cufile ? cuda_paths[2] : 'none, which leaves out handoff="gds"')
summary(
  'CUDA',
  have_cuda ? cuda_paths[0] : 'none, which leaves out device="cuda", pin_memory and check-gpu',
)
