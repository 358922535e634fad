"""Gives a PyTorch with no CUDA a device "cuda", whose memory the stand-in takes for its own."""

import ctypes
from types import SimpleNamespace

import safetensors.torch
import sm4d_native
import torch

controls = ctypes.CDLL(sm4d_native.__file__)
controls.StandInAdopt.argtypes = ctypes.c_void_p, ctypes.c_size_t
controls.StandInCopies.restype = ctypes.c_size_t
NO_FAULT, ERROR, BAD_UPLOADS = 0, 1, 4


def install(patch=setattr):
    real_empty, real_load = torch.empty, safetensors.torch.load_file

    def empty(*sizes, device=None, **options):
        is_cuda = device is not None and torch.device(device).type == "cuda"
        tensor = real_empty(*sizes, device="cpu" if is_cuda else device, **options)
        if is_cuda and tensor.nbytes:
            controls.StandInAdopt(tensor.data_ptr(), tensor.nbytes)
        return tensor

    stream = SimpleNamespace(device=torch.device("cuda", 0), cuda_stream=0)
    patch(torch, "empty", empty)
    patch(torch.cuda, "current_stream", lambda device: stream)
    patch(torch.cuda, "synchronize", lambda: None)
    patch(safetensors.torch, "load_file", lambda path, device="cpu": real_load(path))
