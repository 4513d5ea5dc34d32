import pandas as pd
import pytest

from streamtrack import StreamtrackError
from streamtrack.analysis.conditions import conditions_of
from streamtrack.analysis.wells import well_of_position

POSITIONS = ["B/2/0", "B/2/1", "B/10/0", "C/2/0"]
LIST = "well,Drug,dose\nB2,None,0\nB10,taxol,0.5\nC2,taxol,1\n"


def read(text, tmp_path, positions=POSITIONS):
    (tmp_path / "plate.csv").write_text(text, "utf-8")
    return conditions_of(positions, tmp_path / "plate.csv")


@pytest.mark.parametrize(
    "text",
    [
        LIST,
        "\ufeffWell map\n\nWell ID;Drug;dose\r\nb02; None ;0\r\n;;\r\nB10;taxol;0,5\r\nC02;taxol;1\r\nH12;x;1",
        "position\tDrug\tdose\nB/2/0\tNone\t0\nB/2/1\tNone\t0\nB/10/0\ttaxol\t0.5\nC/2/0\ttaxol\t1\n",
        'well,Drug,dose\nA1:B3,None,0\nB9 - B11,taxol,0.5\n"C2, C4",taxol,1\n',
        "well,position,Drug,dose\nB2,1,None,0\nB2,2,None,0\nB10,1,taxol,0.5\nC2,1,taxol,1\n",
        ",Drug,2.0,3.0,4.0,5.0,6.0,7.0,8.0,9.0,10.0\n,B,None,,,,,,,,taxol\n,C,taxol\n\n"
        ",dose\n,,2,3,4,5,6,7,8,9,10\n,B,0,,,,,,,,0.5\n,C,1,2,3\n",
        "row,column,Drug,dose\nB,2,None,0\n2,10,taxol,0.5\nC,2,taxol,1\n",
        "Drug,1,2,3,4,5,6,7,8,9,10\nA\nB,,None,,,,,,,,taxol\nC,,taxol\n\n"
        "dose,1,2,3,4,5,6,7,8,9,10\nB,,0,,,,,,,,0.5\nC,1,1\n",
    ],
)
def test_lists_and_layouts_give_the_same_conditions(text, tmp_path):
    table, unlisted = read(text, tmp_path)
    assert not unlisted
    assert table.to_dict("list") == {
        "position": POSITIONS,
        "well": ["B2", "B2", "B10", "C2"],
        "Drug": ["None", "None", "taxol", "taxol"],
        "dose": [0, 0, 0.5, 1],
    }


def test_a_layout_without_a_name_keeps_values_that_look_like_its_header(tmp_path):
    table, _ = read(",1,2\nA,1,2\nB,1,7\n", tmp_path, ["A1", "A2", "B2"])
    assert table["condition"].tolist() == [1, 2, 7]


def test_values_that_only_look_different_are_one_condition(tmp_path):
    table, _ = read("well,drug\nA1,é 5 µM\nA2,e\u0301  ５ μM.\n", tmp_path, ["A1", "A2"])
    assert table["drug"].tolist() == ["é 5 µM"] * 2


@pytest.mark.parametrize("thousand", ["1.000", "1 000", "1\u202f000", "1000"])
def test_beside_decimal_commas_a_thousand_is_a_thousand(thousand, tmp_path):
    table, _ = read(f"well;dose\nA1;0,5\nA2;{thousand}\nA3;1,125\n", tmp_path, ["A1", "A2", "A3"])
    assert table["dose"].tolist() == [0.5, 1000, 1.125]


def test_a_well_may_have_a_line_for_each_site(tmp_path):
    table, _ = read("well,site,drug\nB2,1,x\nB2,2,x\nC2,1,y\n", tmp_path, ["B2_s1", "B2_s2", "C2_s1"])
    assert table["drug"].tolist() == ["x", "x", "y"]


def test_plates_are_told_apart(tmp_path):
    table, _ = read("plate,well,drug\n1,A1,x\n2,A1,y\n", tmp_path, ["plate1_A01", "plate2_A01"])
    assert table[["well", "drug"]].to_numpy().tolist() == [["plate1 A01", "x"], ["plate2 A01", "y"]]


def test_the_file_can_put_positions_in_one_well(tmp_path):
    table, unlisted = read("position,well,drug\n1,left,x\n2,left,x\n", tmp_path, ["01", "02", "03"])
    assert table["well"].tolist() == ["left", "left", "03"]
    assert unlisted == ["03"]
    assert pd.isna(table["drug"][2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LIST + "B02,taxol,5\n", "gives B/2/0 two different conditions"),
        (LIST + "C3,Taxol,1\n", "both 'taxol' and 'Taxol' under Drug"),
        ("well,drug\nH1,x\n", "names none of the positions. It names H1"),
        ("drug,dose\nx,1\n", "needs a header with a column position or well"),
        (LIST + ",taxol,5\n", "Line 5 .* names no position or well"),
        (",1,2\nB,x,y\n\n,1,2\nB,3,4\n", "Line 5 .* top left corner"),
    ],
)
def test_an_unclear_file_is_refused(text, message, tmp_path):
    with pytest.raises(StreamtrackError, match=message):
        read(text, tmp_path, [*POSITIONS, "C/3/0"])


@pytest.mark.parametrize("name", ["B03", "b3", "B/3/fov0", "B3-Site_1", "P01_B03_s2", "B03f01", "WellB03"])
def test_a_well_is_found_in_a_name(name):
    assert well_of_position(name)[:2] == (1, 2)


@pytest.mark.parametrize("name", ["pos3", "s2", "xy02", "C2C12", "H2B_1", "MDOK-run03", "0"])
def test_other_names_hold_no_well(name):
    assert well_of_position(name) is None
