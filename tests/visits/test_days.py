import pytest

import voxopf
from voxopf.visits.days import parse_dates, parse_days, since_the_first
from voxopf.visits.sessions import order_by_name
from voxopf.visits.subjects import from_manifest


@pytest.mark.parametrize(
    "cells",
    [
        ("2020-03-04", "2020-04-14"),
        ("2020/3/4", "2020-04-14T09:30:00Z"),
        ("20200304", "20200414"),
        ("04.03.2020", "14.04.2020"),
        ("3/4/2020 0:00", "4/14/2020 13:05"),
        ("3/4/20", "4/14/20"),
        ("4 Mar 2020", "14-Apr-20"),
        ("March 4th, 2020", "14 APRIL 2020"),
    ],
)
def test_dates_are_read_as_users_type_them(cells):
    assert since_the_first(parse_dates(cells, "list"), 2, "a") == [0, 41]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (("03/04/2020", "05/06/2021"), "not clear"),
        (("13/04/2020", "04/13/2021"), "not clear"),
        (("23-06-28", "24-06-14"), "not clear"),
        (("2020-02-30", "2020-03-01"), "not a date"),
        (("43894", "43935"), "not a date"),
        (("2020", "2021"), "not a date"),
    ],
)
def test_a_doubtful_date_is_refused(cells, cause):
    with pytest.raises(voxopf.VoxopfError, match=cause):
        parse_dates(cells, "list")


def test_days_are_numbers_as_spreadsheets_write_them():
    assert parse_days(["0", " 365.0", "730,5", "1,095"], "list") == [0, 365, 730.5, 1095]
    for cell in ("nan", "1y", "20200304"):
        with pytest.raises(voxopf.VoxopfError, match="not a number of days"):
            parse_days([cell], "list")
    with pytest.raises(voxopf.VoxopfError, match="may be thousands"):
        parse_days(["1.095"], "list")


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ((), ["ses-2", "ses-10"]),
        (("ses-10", "ses-2"), ["ses-2", "ses-10"]),
        (("ses-2", "ses-1"), ["ses-2", "ses-1"]),
        ((), ["ses-baseline", "ses-m12"]),
        ((), ["ses-20200115", "ses-20210603"]),
        (("ses-15012020", "ses-03062021"), ["ses-15012020", "ses-03062021"]),
    ],
)
def test_sessions_without_times_are_ordered_by_their_table_or_their_numbers(listed, expected):
    assert order_by_name(sorted(expected), listed) == expected


def test_sessions_that_are_named_by_doubtful_dates_have_no_order():
    assert order_by_name(["ses-03062021", "ses-15012020"], ()) is None


def test_each_subject_of_a_manifest_may_have_days_or_dates(tmp_path):
    lines = ["subject,image,days,date", "a,1.nii,0,", "a,2.nii,7,"]
    lines += ["b,3.nii,,2021-01-11", "b,4.nii,,2021-01-01"]
    (path := tmp_path / "visits.csv").write_text("\n".join(lines))
    _, later = from_manifest(path, {}, tmp_path / "out", None)
    assert [visit.paths.name for visit in later.visits] == ["4", "3"]
    assert since_the_first(later.days, 2, "b") == [0, 10]
