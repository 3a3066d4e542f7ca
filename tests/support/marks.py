import pytest


def each_of(values, argument="name", *, thorough):
    """A test for each value. Those in `thorough` are left to `make thorough`."""
    cases = [pytest.param(value, marks=pytest.mark.thorough if value in thorough else ()) for value in values]
    return pytest.mark.parametrize(argument, cases)
