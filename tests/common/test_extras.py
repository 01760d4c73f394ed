import re
import sys

import numpy as np
import pytest

import ppl as pm
from ppl.common import extras


@pytest.mark.parametrize("module", extras._SOURCES)
def test_advice_suits_every_shell_and_does_not_ask_an_index_for_this_project(module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError) as error:
        extras.import_extra(module, "This")
    commands = re.findall("`(.*?)`", str(error.value))
    assert len(commands) == 2
    for command in commands:
        assert re.fullmatch(r'pip install( \w+| "[\w.>=\[\]]+")+', command) and "ppl" not in command


def test_a_store_without_its_extra_is_refused_before_it_is_made(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "numcodecs", None)
    monkeypatch.delitem(sys.modules, "ppl.store.chunks", raising=False)
    with pytest.raises(ImportError, match=r'A store needs numcodecs.*"\.\[store\]"'):
        pm.save_trace(pm.Trace({"x": np.ones((1, 2))}), tmp_path / "fit")
    assert not list(tmp_path.iterdir())
