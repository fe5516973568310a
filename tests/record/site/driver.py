"""Stands in for the CUDA driver: loads the injection library, after the stand-in for CUPTI."""

import ctypes
import os


def start():
    cupti = ctypes.CDLL(os.environ["FAKE_CUPTI"])
    assert ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).InitializeInjection() == 1
    return cupti
