# The package carries the daemon that it was built with.
foreach name, main : {'feedd': feedd_main, 'feedctl': feedctl_main}
  executable(
    name,
    dependencies: main,
    install: true,
    install_dir: python.get_install_dir() / 'feedd' / 'bin',
    install_tag: 'python-runtime',
  )
endforeach
