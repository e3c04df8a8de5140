# Simulated CUDA libraries, for tests only: see README.md. The driver's thread outlives dlclose().
simulator_options = {
  'include_directories': root_include,
  'dependencies': [cuda, threads],
  'link_args': ['-Wl,-z,nodelete', '-Wl,-Bsymbolic'],
}
simulated_driver = shared_library(
  'cuda',
  'driver/call.c',
  'driver/capture.c',
  'driver/context.c',
  'driver/copy.c',
  'driver/device.c',
  'driver/event.c',
  'driver/kernel.c',
  'driver/ledger.c',
  'driver/memory.c',
  'driver/object.c',
  'driver/pinned.c',
  'driver/queue.c',
  'driver/region.c',
  'driver/settings.c',
  'driver/stream.c',
  'errors.c',
  soversion: '1',
  kwargs: simulator_options,
)
simulated_runtime = shared_library(
  'cudart',
  'errors.c',
  'runtime.c',
  link_with: simulated_driver,
  soversion: cudart_path.split('.')[-1],
  kwargs: simulator_options,
)
