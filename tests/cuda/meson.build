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
if have_cufile
  shared_library(
    'cufile',
    'cufile/driver.c',
    'cufile/io.c',
    link_with: simulated_driver,
    soversion: '0',
    kwargs: simulator_options + {'dependencies': [cuda, cufile, threads]},
  )
endif

simulator = declare_dependency(
  link_with: [simulated_driver, simulated_runtime],
  include_directories: root_include,
  dependencies: [cuda, threads],
)
# Built here so that each sanitizer's variant has its own.
executable(
  'borrow_batches',
  '../system/support/programs/borrow_batches.c',
  dependencies: [simulator, client],
)

simulator_peer = executable('peer', 'selftest/peer.c', dependencies: simulator)
test(
  'cuda_simulator',
  executable(
    'test_simulator',
    '../unit/main.c',
    'selftest/fixture.c',
    'selftest/test_capture.c',
    'selftest/test_ipc.c',
    'selftest/test_memory.c',
    'selftest/test_process.c',
    'selftest/test_stream.c',
    c_args: '-DPEER_PATH="@0@"'.format(simulator_peer.full_path()),
    dependencies: [simulator, dependency('check')],
  ),
  depends: simulator_peer,
  env: {
    'LD_LIBRARY_PATH': meson.current_build_dir(),
    # Else each test's process sleeps for a second, because the driver's thread is alive at exit.
    'TSAN_OPTIONS': 'halt_on_error=1:atexit_sleep_ms=0',
  },
  suite: ['unit', 'threads'],
  timeout: 120,
)
