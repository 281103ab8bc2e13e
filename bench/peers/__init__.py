"""The kernels, programs and models as the other compilers and runtimes run them."""
