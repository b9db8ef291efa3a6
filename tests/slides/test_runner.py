import pytest

import isostain as iso
from isostain.slides.runner import MOST_IN_A_BATCH, THREADS, run_tiles


def test_batches_keep_the_order_and_report_every_item():
    seen = []
    with iso.watch(lambda task, done, total: seen.append(done)):
        assert list(run_tiles(str, iter(range(5000)), 5000, "Counting")) == list(map(str, range(5000)))
    assert seen == list(range(5001))


def test_work_stays_a_bounded_way_ahead_and_stops_on_cancel():
    started = []

    def cancel(task, done, total):
        if done == 2000:
            raise iso.Cancelled

    with pytest.raises(iso.Cancelled), iso.watch(cancel):
        list(run_tiles(started.append, range(10**6), 10**6, "Counting"))
    assert 2000 <= len(started) <= 2000 + 3 * THREADS * MOST_IN_A_BATCH
