"""Keeping BLAS on one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our matrices are small, and on a busy machine BLAS's threads spend many times longer waiting than working."""
    with _controller().limit(limits=1, user_api="blas"):
        yield
