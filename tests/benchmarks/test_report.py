import re

import pytest

from benchmarks import records, report
from benchmarks.__main__ import BENCHMARKS, main
from benchmarks.records import Row

PAGE = records.DATA.with_suffix(".md").read_text("utf-8")


def row(model, tool, seconds, setting="default", **changes):
    figures = {"chains": 4, "compiling": 0, "ess": 1000, "verdict": "right"} | changes
    return Row("hard", model, tool, setting, seconds=seconds, **figures)


def ratios(rows, comparison):
    return {x.ours.model: pytest.approx(x.ratio) for x in report.leads(rows, comparison)}


def test_the_page_agrees_with_the_data_file():
    assert report.filled(PAGE, records.read(records.DATA)) == PAGE, "python -m benchmarks report"


def test_the_page_has_a_table_and_a_command_for_each_benchmark():
    for name in BENCHMARKS:
        assert f"<!-- {name} -->" in PAGE and f"python -m benchmarks {name}" in PAGE
    assert {x.benchmark for x in records.read(records.DATA)} <= set(BENCHMARKS)


def test_the_lead_is_over_the_quickest_rival_even_if_it_is_wrong():
    rows = [row("m", "ppl", 1), row("m", "nutpie", 8), row("m", "cmdstan", 5, verdict="wrong")]
    rows += [row("m", "nutpie", 2, "low rank"), row("m", "numpyro", None, verdict="failed")]
    assert ratios(rows, report.DEFAULTS) == {"m": 5}
    assert ratios(rows, report.BEST) == {"m": 2}


def test_two_chains_are_credited_with_four_for_one_compilation():
    two, four = row("m", "a", 1, compiling=6, chains=2), row("m", "b", 2, compiling=6, ess=2000)
    assert report.to_answer(two) == report.to_answer(four) == 250


@pytest.mark.parametrize("verdict", ["wrong", "unconverged", "unchecked", "failed"])
def test_a_run_of_ours_that_is_not_right_is_named_and_not_counted(verdict):
    rows = [row("bad", "ppl", 0.001, verdict=verdict), row("good", "ppl", 1)]
    rows += [row("bad", "nutpie", 3), row("good", "nutpie", 3)]
    assert ratios(rows, report.BEST) == {"good": 3}
    assert "| 1 of 2 |" in report.section("hard", rows, "")
    assert f"| hard | `bad` | none: {verdict} |" in report.section("least", rows, "")


def test_the_report_has_the_means_the_loss_and_a_chart(tmp_path):
    rows = [row(model, "ppl", 1) for model in "ab"]
    rows += [row("a", "nutpie", 0.5, note="cut"), row("b", "nutpie", 3200)]
    records.update(tmp_path / "trial.csv", rows)
    assert main(["report", "--data", str(tmp_path / "trial.csv")]) == 0
    page = (tmp_path / "trial.md").read_text("utf-8")
    assert "| PyMC's default | 40× | 1,600× | ≥ 0.50× (`a`) | 2 of 2 | 1, 0 |" in page
    assert (tmp_path / re.findall(r"!\[.*\]\((.*)\)", page)[0]).stat().st_size > 1000
