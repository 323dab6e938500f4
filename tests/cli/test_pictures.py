import pytest

from trackfit.cli.main import main


@pytest.mark.parametrize(
    "command",
    [
        "fit absent.csv --shapes line --plot",
        "evaluate absent absent --plot",
        "show absent.csv -o",
        "demo --detector absent -o",
    ],
)
def test_a_wrong_name_for_a_picture_is_refused_before_the_input_is_read(command, capsys):
    assert main([*command.split(), "picture.txt"]) == 1
    assert "picture.txt: the name of a picture must end in" in capsys.readouterr().err
