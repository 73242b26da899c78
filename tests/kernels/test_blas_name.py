import numpy as np
import scipy.linalg  # noqa: F401 (It loads SciPy's own BLAS beside NumPy's.)
from threadpoolctl import threadpool_info

from benchfleet.kernels.matmul import libraries


def test_a_result_names_numpys_blas_and_not_scipys(monkeypatch):
    loaded, names = threadpool_info(), set()
    for order in (loaded, loaded[::-1]):
        monkeypatch.setattr(libraries, "threadpool_info", lambda order=order: order)
        names.add(libraries._blas_kernel())
    (name,) = names
    built_with = np.show_config("dicts")["Build Dependencies"]["blas"]
    assert built_with["version"] in name or built_with["name"] in name
