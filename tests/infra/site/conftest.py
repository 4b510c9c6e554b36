import pytest

from securefedyj.cli import main


@pytest.fixture
def approve(capsys, monkeypatch):
    """Runs the command at one center. Gives what it printed, and its error."""
    monkeypatch.setattr("securefedyj.cli.unwind_on_termination", lambda: None)

    def approve(centers, name, *arguments):
        with pytest.raises(SystemExit) as ended:
            main(["center", "approve", *map(str, arguments), "--config", str(centers.config(name))])
        return capsys.readouterr().out, ended.value.code

    return approve
