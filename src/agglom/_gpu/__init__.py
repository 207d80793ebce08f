"""Fused Triton kernels, which stand in for array-API steps on CUDA tensors."""
