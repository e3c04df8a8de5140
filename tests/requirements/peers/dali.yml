# NVIDIA's own wheel, which is newer than conda-forge's build.
channels: [conda-forge, nodefaults]
dependencies: [python=3.12, numpy, pip, pip: [nvidia-dali-cuda130==2.4.*]]
