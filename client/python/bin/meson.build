# The package carries the daemon that it was built with.
programs = {'feedd': feedd_main, 'feedctl': feedctl_main}
if have_fetcher
  programs += {'feedd-fetch': fetcher_main}
endif
foreach name, main : programs
  executable(
    name,
    dependencies: main,
    install: true,
    install_dir: python.get_install_dir() / 'feedd' / 'bin',
    install_tag: 'python-runtime',
  )
endforeach

# The engine looks beside itself, as a trainer's own copy may be of another version.
if have_cuda
  install_data(
    cudart_path,
    follow_symlinks: true,
    install_dir: python.get_install_dir() / 'feedd' / 'bin',
    install_tag: 'python-runtime',
  )
endif
