import pytest

from batonflow.engine.starts import parse_business_date
from batonflow.schemas.errors import BadInput


@pytest.mark.parametrize("typed", ["2027-01-04", " 20270104", "2027/1/4", "2027年1月4日", "4 Jan 2027"])
def test_a_business_date_is_read_like_any_other_date(typed):
    assert parse_business_date(typed) == "2027-01-04"


@pytest.mark.parametrize(
    ("typed", "cause"), [("04/01/2027", "ambiguous"), ("9999-12-31", "1900 to 2199"), ("2027-02-30", "exists")]
)
def test_a_bad_business_date_is_refused_with_its_cause(typed, cause):
    with pytest.raises(BadInput, match=f"business_date: .*{cause}"):
        parse_business_date(typed)
