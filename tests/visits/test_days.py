import pytest

import voxopf
from voxopf.visits.days import parse_dates, parse_days, since_the_first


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
