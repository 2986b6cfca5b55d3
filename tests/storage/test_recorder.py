"""When the background thread ingests the journal."""

import pytest

from context_lab.storage import recorder


def list_ingest_times(lab, monkeypatch, call_times):
    """Run the batching policy on a simulated clock, with one call at each of `call_times`."""
    ingest_times, batch_start, now = [], None, 0.0
    monkeypatch.setattr(recorder.time, "monotonic", lambda: now)
    while now < call_times[-1] + 60:
        now += recorder.BATCH_CHECK_INTERVAL_SECONDS
        if now in call_times:
            lab._recorder._last_call_time = now
            batch_start = batch_start or now
        if batch_start and lab._recorder._is_batch_due(batch_start):
            ingest_times.append(now)
            lab._recorder._last_ingest_time, batch_start = now, None
    return ingest_times


def test_an_isolated_call_is_ingested_after_one_idle_second(lab, monkeypatch):
    assert list_ingest_times(lab, monkeypatch, [1, 100]) == [2, 101]


@pytest.mark.parametrize("interval", [0.25, 1.5, 4])
def test_frequent_calls_share_an_ingest_within_twenty_seconds(lab, monkeypatch, interval):
    call_times = [interval * index for index in range(1, int(200 / interval))]
    ingest_times = list_ingest_times(lab, monkeypatch, call_times)
    assert len(ingest_times) <= 12
    for call_time in call_times:
        assert any(0 <= ingest_time - call_time <= 20 for ingest_time in ingest_times)
