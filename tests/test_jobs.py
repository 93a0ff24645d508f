import time

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from stetho.jobs import run_jobs


def blas_threads(_=None):
    np.ones((2, 2)) @ np.ones(2)
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_results_come_in_order_whichever_is_done_first():
    def late_first(number):
        time.sleep(0.02 * (number == 0))
        return number

    assert list(run_jobs(late_first, range(30), jobs=2)) == list(range(30))


def test_jobs_side_by_side_hold_numpy_to_one_thread_and_then_let_go():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        assert set.union(*run_jobs(blas_threads, range(4), jobs=2)) <= {1}
        assert blas_threads() == before
