import pandas as pd
import pytest

from auxo.display import for_display, number
from auxo.visits import Selection, load_visits
from browser import view
from toy import LABEL, PERSON, toy


def test_the_report_in_a_browser_at_desktop_and_phone_width(tmp_path):
    visits = load_visits(
        pd.DataFrame({"id": [PERSON, *"abcde" * 2], "age": [None, *[1, 2] * 5]}), Selection()
    )
    toy(problems=[f"R-hat is high for {LABEL}. Run longer."]).record_visits(visits).save(tmp_path)
    for page in view(tmp_path / "report.html"):
        text = page["text"]
        assert (page["title"], page["scripts"], page["outside"], page["overflow"]) == ("Toy", 0, [], 0)
        assert page["images"] == [910]
        assert page["headings"] == ["Summary", "Rows used and excluded", "Diagnostics", "Methods"]
        assert (
            text.index("failed its diagnostics") < text.index(f"Group {LABEL} grows") < text.index("Traces")
        )
        assert text.count(LABEL) == 5
        assert "Excluded: missing age\t1" in text
        assert PERSON not in text


@pytest.mark.parametrize(
    ("value", "error", "shown"),
    [
        (1234.56, 0.41, "1234.56"),
        (12.3456, None, "12.3"),
        (0.00012345, None, "0.000123"),
        (-0.0001, 0.5, "0.00"),
        (98765.4, 250, "98765"),
        (3.0, 0.0, "3"),
        (float("nan"), None, ""),
    ],
)
def test_numbers_are_rounded_to_their_uncertainty(value, error, shown):
    assert number(value, error) == shown


def test_a_narrow_interval_far_from_zero_stays_readable():
    row = pd.DataFrame({"mean": [2012.341], "sd": [0.4], "lower": [2011.555], "rhat": [1.01049]})
    assert for_display(row).iloc[0].tolist() == ["2012.34", "0.40", "2011.56", "1.010"]
