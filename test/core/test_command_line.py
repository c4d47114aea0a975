import pytest
from typer.testing import CliRunner

from cspca import CspcaError
from cspca.cli import app


@pytest.mark.parametrize(
    "command", ["predict in -o out --model a --model b", "evaluate in --truth a --truth b -o out", "demo -o a -o b"]
)
def test_an_option_given_twice_is_refused(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CspcaError, match="is given 2 times"):
        CliRunner().invoke(app, command, catch_exceptions=False)
