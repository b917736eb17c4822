import pytest

from OrganMotionLib.errors import InputError
from OrganMotionLib.formats.tables import number, read_table


def column(tmp_path, text, name):
    (path := tmp_path / "table.csv").write_text(text, encoding="utf-8")
    return [number(cell) for cell in read_table(path)[name]]


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y\nlobe,-70.5,1\n2,155,2\n3,5,3\n",
        "x,y,size\n-70.5,1,\n155,2,12\n5,3,9\n",
        "Visit;2;2024\ny;n;x\n1;;-70,5\n2;12;155\n3;14;5\n",
    ],
)
def test_a_first_row_with_fewer_numbers_than_the_rest_is_kept(tmp_path, text):
    assert column(tmp_path, text, "x") == [-70.5, 155, 5]


def test_three_decimals_are_decimals_between_commas(tmp_path):
    assert column(tmp_path, "x,y\n-70.125,1\n155,2\n", "x") == [-70.125, 155]
    with pytest.raises(InputError, match="thousands or decimals"):
        column(tmp_path, "x;y\n-70.125;1\n155;2\n", "x")


def test_clock_times_count_as_numbers(tmp_path):
    assert column(tmp_path, "time,x\n10:15:00.250,1\n10:15:00.500,2\n", "x") == [1, 2]
