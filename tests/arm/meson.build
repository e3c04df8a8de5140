# This folder is a $FEEDD_TEST_PROGRAMS: its feedd and feedctl are scripts that start the emulator.
here = meson.current_build_dir()
programs = {
  'feedd': executable(
    'emulated_feedd',
    'spawn.c',
    c_args: '-DLAUNCHER="@0@"'.format(here / 'feedd'),
    link_args: '-Wl,--wrap=posix_spawn',
    dependencies: feedd_main,
  ),
  'feedctl': feedctl,
}
foreach name, program : programs
  configure_file(
    input: 'launcher.in',
    output: name,
    configuration: {
      'EMULATOR': ' '.join(meson.get_external_property('emulator')),
      'PROGRAM': program.full_path(),
    },
  )
endforeach
