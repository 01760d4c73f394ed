import numpy as np
import pytest

from benchmarks import judge, posteriors, records
from benchmarks.__main__ import main
from benchmarks.models import reference
from benchmarks.runner import Job, Runner
from benchmarks.runs import Run, completed


def normals(seed, mean=0.0, sd=1.0, draws=1000):
    return {"x": np.random.default_rng(seed).normal(mean, sd, (4, draws, 3))}


@pytest.mark.parametrize(
    ("draws", "verdict"),
    [
        (normals(1), "right"),
        (normals(1, mean=[0, 0.2, 0]), "wrong"),
        (normals(1, sd=[1, 1, 1.25]), "wrong"),
        (normals(1, mean=30), "wrong"),
        (normals(1, draws=50), "unconverged"),
        (normals(1) | {"y": normals(2)["x"]}, "right in part"),
        ({"y": normals(2)["x"]}, "unchecked"),
    ],
)
def test_a_verdict_finds_a_planted_fault(draws, verdict):
    assert judge.verdict(draws, normals(0, draws=5000)) == verdict


def test_a_mode_that_is_missed_is_wrong():
    both = normals(0, mean=20 * (np.random.default_rng(5).random((4, 1000, 1)) < 0.3))
    assert judge.verdict(normals(1), both) == "wrong"


def test_a_cut_run_goes_on_at_the_pace_of_its_best_chain():
    draws = {"x": normals(1)["x"][:2]}
    run = completed(10, [np.full(600, 7), np.full(700, 7)], draws, tune=400, wanted=1000)
    assert (run.seconds, run.note) == (pytest.approx(20), "cut")
    assert run.ess == pytest.approx(5 * judge.least_ess({"x": draws["x"][:, :200]}))


def test_a_run_cut_in_warm_up_is_credited_with_ideal_draws():
    run = completed(10, [np.full(100, 39), np.full(90, 39)], {}, tune=400, wanted=1000)
    assert (run.seconds, run.ess, run.note) == (pytest.approx(20), 2000, "cut early")


def test_jobs_are_judged_and_recorded_past_a_failure_and_replaced_on_a_rerun(tmp_path):
    def canned(tool, seconds, draws, ess):
        run = Run(seconds, draws, ess)
        return Job("m", tool, lambda: lambda setting, seed: run, shares_process=True)

    def results():
        return {(x.model, x.tool): (x.seconds, x.verdict) for x in records.read(runner.data)}

    runner = Runner("hard", tmp_path / "data.csv", 120, tmp_path)
    coin = posteriors.ours("coin", reference.cases(None)["coin"])
    broken = Job("broken", "ppl", lambda: 1 / 0)
    jobs = [canned("ppl", 2, normals(1, mean=1), 4000), canned("peer", 9, normals(2), 4000)]
    assert not runner.run([broken, *jobs, coin])
    assert results().pop(("coin", "ppl"))[1] == "right"
    assert results()["broken", "ppl"] == (None, "failed") and results()["m", "ppl"] == (2, "wrong")
    assert runner.is_done(coin) and not runner.is_done(broken)

    assert runner.run([canned("ppl", 3, normals(1), 4000)])
    assert (results()["m", "ppl"], results()["m", "peer"]) == ((3, "right"), (9, "reference"))
    assert len(records.read(runner.data)) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("hard --models radon_slopes", "unknown model 'radon_slopes'; choose from clinic_rates"),
        ("hard --tools stan", "unknown tool 'stan'"),
        ("hard --posteriordb nowhere", "nowhere has no folder posterior_database"),
    ],
)
def test_bad_arguments_are_refused(arguments, message, capsys):
    with pytest.raises(SystemExit):
        main(arguments.split())
    assert message in capsys.readouterr().err
