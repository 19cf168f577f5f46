"""A program that tries FAISS on the GPU whose index is its argument, and fails if FAISS cannot run there.

FAISS aborts its process when it has no kernels for a GPU, or when the driver is too old for it. So this runs
in a child process. It imports neither torch nor the rest of vcl, which keeps it quick.
"""

import sys

import faiss
import numpy as np

_DIMENSIONS = 32


def main(gpu: int) -> None:
    """Checks that each of some orthogonal vectors finds itself, in half precision."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # An abort must not leave a core dump behind.
    if not hasattr(faiss, "StandardGpuResources"):
        sys.exit("the installed FAISS was built without GPU support")

    resources = faiss.StandardGpuResources()
    resources.noTempMemory()
    resources.setPinnedMemory(0)
    config = faiss.GpuIndexFlatConfig()
    config.device = gpu
    config.useFloat16 = True
    index = faiss.GpuIndexFlatIP(resources, _DIMENSIONS, config)
    vectors = np.eye(_DIMENSIONS, dtype=np.float32)
    index.add(vectors)
    _, ids = index.search(vectors, 2)
    if not np.array_equal(ids[:, 0], np.arange(_DIMENSIONS)):
        sys.exit("a trial search gave wrong answers")


if __name__ == "__main__":
    main(int(sys.argv[1]))
