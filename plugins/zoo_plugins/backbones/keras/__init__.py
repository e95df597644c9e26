"""Keras 1, 2 and 3 files as PyTorch modules, read with h5py alone. No code in a file is ever run."""
