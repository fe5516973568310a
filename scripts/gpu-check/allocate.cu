// A CUDA program without PyTorch: 256 MiB from cudaMalloc, 64 MiB from a pool, and pinned memory.
#include <unistd.h>

int main()
{
    void *plain, *pooled, *pinned;

    if (cudaMalloc(&plain, 256 << 20) || cudaMallocAsync(&pooled, 64 << 20, 0) ||
        cudaMallocHost(&pinned, 16 << 20) || cudaDeviceSynchronize())
        return 1;
    usleep(500000);
    return cudaFreeAsync(pooled, 0) || cudaFree(plain) || cudaFreeHost(pinned);
}
