import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest

import context_lab as cl
from benchmarks import planted
from tests.chats import SUPPORT_MESSAGES, make_chat_trace

GRID = {"strategy": ["smart", "truncate"], "budget": [1000, 3000, 4500, 50_000]}


@pytest.fixture(scope="module")
def traces():
    return [
        planted.build_billed_trace(*planted.build_conversation(seed), None, seed)
        for seed in range(4)
    ]


@pytest.fixture(scope="module")
def grid_sweep(traces):
    return cl.sweep(traces, GRID)


def test_a_row_is_the_sum_of_its_replays(traces, grid_sweep):
    row = grid_sweep.table.set_index(["strategy", "budget"]).loc["truncate", 3000]
    replays = [cl.replay(trace, strategy="truncate", budget=3000) for trace in traces]
    assert row.tokens == sum(replay_result.tokens for replay_result in replays)
    assert row.cost == pytest.approx(sum(replay_result.cost for replay_result in replays))


def test_the_best_is_the_cheapest_that_fits_and_loses_nothing(grid_sweep):
    table = grid_sweep.table
    cheapest = table[(table.lost == 0) & (table.wont_fit == 0)].sort_values("cost").iloc[0]
    assert (grid_sweep.best.strategy, grid_sweep.best.budget) == (
        cheapest.strategy,
        cheapest.budget,
    )
    assert table[table.budget == 1000].wont_fit.min() > 0


def test_sweep_ranks_by_tokens_without_a_price():
    sweep_result = cl.sweep(
        make_chat_trace(SUPPORT_MESSAGES, model="unheard-of"),
        {"budget": [9000], "tool_limits": [{}, {"orders": 45}]},
    )
    assert sweep_result.table.cost.isna().all()
    assert (
        sweep_result.recommended.tokens
        == sweep_result.table[sweep_result.table.lost == 0].tokens.min()
    )


@pytest.mark.parametrize(
    "create_executor",
    [ThreadPoolExecutor, lambda count: ProcessPoolExecutor(count, get_context("spawn"))],
)
def test_any_executor_gives_the_same_table(traces, grid_sweep, create_executor):
    with create_executor(2) as executor:
        uncached_traces = [cl.Trace(trace.id, trace.windows) for trace in traces]
        assert cl.sweep(uncached_traces, GRID, executor).table.equals(grid_sweep.table)


def test_dask_gives_the_same_table_with_a_worker_killed(traces, grid_sweep):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
    )
    with cluster, distributed.Client(cluster) as client:
        pids, killed = client.run(os.getpid), []

        def kill_a_busy_worker():
            for _ in range(3000):
                if busy := [worker for worker, tasks in client.processing().items() if tasks]:
                    os.kill(pids[busy[0]], 9)
                    return killed.append(busy[0])
                time.sleep(0.005)
            return None

        killer = threading.Thread(target=kill_a_busy_worker)
        killer.start()
        table = cl.sweep(traces, GRID, client.get_executor()).table
        killer.join()
    assert killed and table.equals(grid_sweep.table)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"budgt": [1]}, "Did you mean budget"),
        ({"budget": []}, "no value"),
        ({"budget": range(1, 10**9)}, "more than 10,000"),
    ],
)
def test_invalid_grid_is_rejected(traces, grid, message):
    with pytest.raises(cl.BadInput, match=message):
        cl.sweep(traces, grid)


def test_the_recommended_config_sends_what_the_replay_predicted(corpus, server):
    """Import the runs, diagnose and sweep them, and then resend them through `managed`."""
    lab = cl.Lab("imported.duckdb")
    runs = lab.load(corpus / "transcripts/tau_airline.jsonl.gz")[::8]
    assert not cl.doctor(runs).serious
    sweep_result = cl.sweep(runs, {"strategy": ["smart", "truncate"], "budget": [5000, 7000]})
    assert sweep_result.recommended.compactions > 0
    client, rerun_lab = (
        cl.managed(server.openai(), config=sweep_result.best),
        cl.Lab("again.duckdb"),
    )
    with rerun_lab.record():
        for window in (window for run in runs for window in run):
            client.chat.completions.create(**window.request)
    assert (
        rerun_lab.sql("select sum(tokens) from steps").iloc[0, 0] == sweep_result.recommended.tokens
    )


def test_default_grid_excludes_explicit_settings(traces):
    table = cl.sweep(traces[0], budget=3000).table
    assert table.strategy.nunique() == len(table) == 6
