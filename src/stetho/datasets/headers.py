"""The ways in which people write a column's unit into its header."""


def with_units(names: list[str], units: list[str]) -> list[str]:
    """Each name with each unit, spelled as `tables.to_header` gives it.

    >>> with_units(["age"], ["y"])[:3]
    ['age_y', 'age(y)', 'age_(y)']
    """
    forms = "_{}", "({})", "_({})", "[{}]", "_[{}]", ",_{}", "_in_{}"
    return [name + form.format(unit) for name in names for unit in units for form in forms]
