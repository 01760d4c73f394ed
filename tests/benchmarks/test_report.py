import json

import pytest

from benchmarks.harness import read_records
from benchmarks.report import DEFAULT_PEERS, Results, sampling, to_answer, write_report
from benchmarks.samplers import covered


def run(model, tool, seconds, **changes):
    return {
        **dict(model=model, tool=tool, seed=1, source="models", status="ok", cores=2, chains=4),
        **dict(import_seconds=1.0, compile_seconds=3 * seconds, sampling_seconds=seconds),
        **dict(chain_seconds=seconds, gradients=1000, ess=400.0, passed=True),
        **dict(peak_mb=100.0, peak_with_compiler_mb=100.0),
        **changes,
    }


def test_the_lead_is_over_the_best_peer_with_default_settings():
    times = {"ppl": 1.0, "nutpie": 8.0, "cmdstan": 5.0, "nutpie-lowrank": 2.0}
    results = Results([run("m", tool, seconds) for tool, seconds in times.items()])
    assert results.lead("m", to_answer, DEFAULT_PEERS) == (pytest.approx(5), "cmdstan")


def test_a_wrong_posterior_of_ours_scores_nothing():
    results = Results([run("m", "ppl", 1.0, passed=False), run("m", "pymc", 9.0)])
    assert results.lead("m", sampling, DEFAULT_PEERS) == (0, "pymc")


def test_report_shows_losses_and_cut_runs_and_takes_the_last_record_of_a_run(tmp_path):
    records = [
        run("won", "ppl", 50.0),
        run("won", "ppl", 1.0, reduced=True),
        run("won", "nutpie", 8.0),
        run("lost", "ppl", 2.0),
        run("lost", "nutpie", 1.0),
        {"model": "lost", "tool": "pymc", "seed": 1, "source": "models", "status": "cut"},
    ]
    path = tmp_path / "results.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    assert len(read_records(path)) == 5

    text = write_report(path)
    assert "| lost | 0.5× (nutpie) |" in text
    assert "| **geometric mean: models.py** | **2×** (of 2) |" in text
    assert "do not help** | **0.5×** (of 1) |" in text
    assert "| cut |" in text
    assert (tmp_path / "chart.png").stat().st_size > 0


def test_nested_compile_events_count_once():
    assert covered([(0.0, 4.0), (1.0, 2.0), (3.0, 5.0), (7.0, 8.0)]) == 6
