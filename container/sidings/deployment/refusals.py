"""Why an operator's request was not carried out."""


class Refused(Exception):
    """The request was right, and could not be done: exit status 1."""


class StillBusy(Refused):
    """Running steps outlasted the node's patience."""


class WrongUsage(Exception):
    """The request names something that does not exist, or makes no sense: exit status 2."""
