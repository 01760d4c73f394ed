"""Tables, Series and sequences are read by the states that they name."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import ppl as pm

STATES = ["idle", "busy", "down"]
P = np.array([[0.6, 0.4, 0.0], [0.2, 0.7, 0.1], [0.5, 0.0, 0.5]])
TABLE = pd.DataFrame(P, STATES, STATES)
OTHER = ["down", "idle", "busy"]


@pytest.mark.parametrize(
    "table",
    [
        TABLE.loc[OTHER, STATES[::-1]],
        TABLE.loc[OTHER, OTHER].reset_index(drop=True),
        TABLE.loc[OTHER].convert_dtypes(),
        xr.DataArray(TABLE.loc[OTHER]),
        pl.DataFrame(TABLE.loc[OTHER, OTHER].to_dict("list")),
        [TABLE.iloc[0], TABLE.iloc[1][OTHER], TABLE.iloc[2][::-1]],
    ],
)
def test_tables_are_put_in_the_order_of_the_states(table):
    assert_allclose(pm.MarkovChain(table, states=STATES).P, P)


def test_columns_read_from_a_file_are_text():
    table = pd.DataFrame(P, [5, 6, 7], ["5", "6", "7"])[["7", "5", "6"]]
    chain = pm.MarkovChain(table)
    assert chain.states == [5, 6, 7]
    assert_allclose(chain.P, P)


def test_a_crosstab_may_lack_a_column_but_not_a_row():
    path = np.array([0, 2, 1, 2, 2, 1])
    chain = pm.MarkovChain(pd.crosstab(path[:-1], path[1:], normalize="index"))
    assert_allclose(chain.P, [[0, 0, 1], [0, 0, 1], [0, 2 / 3, 1 / 3]])
    path[-1] = 3
    for states in (None, [0, 1, 2]):
        with pytest.raises(ValueError, match="moves out of 3"):
            pm.MarkovChain(pd.crosstab(path[:-1], path[1:], normalize="index"), states)


def test_states_rename_a_table_wholly_or_not_at_all():
    assert_allclose(pm.MarkovChain(TABLE, states=["a", "b", "c"]).P, P)
    with pytest.raises(ValueError, match="'dwon'"):
        pm.MarkovChain(TABLE, states=["dwon", "idle", "busy"])
    with pytest.raises(ValueError, match="'idle' is repeated"):
        pm.MarkovChain(TABLE.rename(columns={"busy": "idle"}))


def test_starts_are_read_by_label():
    chain, start = pm.MarkovChain(TABLE), pd.Series([0.1, 0.2, 0.7], STATES)
    numbered = start.set_axis([4, 9, 2]), start.reset_index(drop=True)
    for given in (start[OTHER], xr.DataArray(start[OTHER]), *numbered):
        assert_allclose(chain.distribution(given, 1), start.to_numpy() @ P)
    for given in (start.rename({"busy": "bussy"}), start.rename(str.upper)):
        with pytest.raises(ValueError, match="not one of the states"):
            chain.mixing_time(start=given)


@pytest.mark.parametrize("wrap", [list, xr.DataArray, pl.Series])
def test_a_state_with_no_move_out_of_it_does_not_absorb(wrap, caplog):
    chain = pm.MarkovChain.fit(wrap(["idle", "busy", "busy", "idle", "down"]), [*STATES, "new"])
    assert_allclose(chain.P[2:], [[0.25, 0.5, 0.25, 0]] * 2)
    assert chain.closed_classes() == [STATES]
    assert "'down', 'new'" in caplog.text
