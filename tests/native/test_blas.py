from threadpoolctl import threadpool_info, threadpool_limits

from ppl.native import single_threaded_blas


def threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_limit_lasts_until_the_last_of_overlapping_users_leaves():
    import scipy.linalg  # noqa: F401

    first, second = single_threaded_blas(), single_threaded_blas()
    with threadpool_limits(2, user_api="blas"):
        before = threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() <= {1}
        second.__exit__(None, None, None)
        assert threads() == before
