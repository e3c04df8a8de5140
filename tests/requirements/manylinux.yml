# The compiler and libraries of `./dev wheel`. conda-forge builds its libraries for glibc 2.17.
channels: [conda-forge, nodefaults]
dependencies:
  - gcc_impl_linux-64=13
  - sysroot_linux-64=2.28
  - python=3.10 # the oldest that the wheel admits
  - meson-python
  - python-build
  - ninja
  - numpy # to test the wheel on that Python

  - brotli
  - bzip2
  - expat
  - giflib=5
  - jansson
  - libdeflate
  - libevent=2.1
  - libjpeg-turbo=3
  - liblzma-devel
  - libnuma
  - libogg
  - libseccomp
  - libsndfile=1.2
  - libtiff=4
  - libwebp-base
  - lz4-c
  - mpg123
  - openssl=3
  - snappy
  - xxhash
  - zlib
  - zstd
  # Later builds need a newer libstdc++ than manylinux_2_28 promises, and libtiff links it.
  - lerc=4.0.0=h27087fc_0
  # Later builds link libpsl, and through it 33 MB of ICU.
  - libcurl=8.21.0=hcf29cc6_1
