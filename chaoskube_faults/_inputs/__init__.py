"""What users type and save: values with units, selectors, image names and documents."""


class Refused(Exception):
    """Bad input, or a guard said no. Nothing was touched."""
