import shutil

import pytest

from tests.course.notebooks import write_notebook
from tests.course.test_grading import ALSO_RIGHT, RIGHT, read
from toolkit import ToolkitError
from toolkit.course.grading import grade
from toolkit.course.submissions import submissions_in


@pytest.mark.parametrize(
    ("path", "who"),
    [
        ("liwei_4821_990021_03_protocol_by_hand.ipynb", ("liwei", "4821")),
        ("liwei_LATE_4821_990021_03_protocol_by_hand-2.ipynb", ("liwei", "4821")),
        ("submissions (1)/li--wei_late_4821_990021_a.ipynb", ("li--wei", "4821")),
        ("李 伟_731_assignsubmission_file/03.ipynb", ("李 伟", "731")),
        ("Week 1/Li Wei_731_assignsubmission_file_/old/03.ipynb", ("Li Wei", "731")),
        ("Li_Wei_731_assignsubmission_file_12_345_x.ipynb", ("Li_Wei", "731")),
        ("li_2027_03_protocol_by_hand.ipynb", ("li_2027_03_protocol_by_hand", "")),
        ("li/hw_12_2027_final.ipynb", ("li", "")),
    ],
)
def test_the_student_is_read_from_the_name(tmp_path, path, who):
    write_notebook(tmp_path / path)
    with submissions_in(tmp_path) as [found]:
        assert found.who == who


def test_a_zipped_download_gives_one_row_a_student_with_the_id_and_the_maximum(tmp_path):
    folder = tmp_path / "download"
    write_notebook(folder / "liwei_11_9001_a.ipynb", RIGHT)
    write_notebook(folder / "liwei_LATE_11_9002_b-1.ipynb", "from mine import answer_call")
    (folder / "liwei_LATE_11_9003_mine-1.py").write_text(ALSO_RIGHT, encoding="utf-8")
    write_notebook(folder / "liwei_22_9004_a.ipynb", "from mine import answer_call")
    (folder / "onlypdf_33_9005_work.pdf").touch()
    grade(tmp_path / shutil.make_archive(str(folder), "zip", folder), tmp_path / "grades.csv")
    rows = read(tmp_path / "grades.csv")
    assert [[row[key] for key in ("student", "id", "total", "maximum")] for row in rows] == [
        ["liwei", "11", "2", "3"],
        ["liwei", "22", "0", "3"],
        ["onlypdf", "33", "0", "3"],
    ]
    assert "no notebook" in rows[2]["problems"]


def test_a_damaged_zip_file_is_refused(tmp_path):
    write_notebook(tmp_path / "in" / "a.ipynb", "x = 1" * 100)
    path = tmp_path / shutil.make_archive(str(tmp_path / "a"), "zip", tmp_path / "in")
    data = path.read_bytes()
    path.write_bytes(data[:45] + bytes(20) + data[65:])
    with pytest.raises(ToolkitError, match="cannot be unpacked"):
        grade(path, tmp_path / "grades.csv")
